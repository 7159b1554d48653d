"""A trial's whole state as bytes: a NumPy archive of tensors, with the rows so far as JSON. Nothing is pickled."""

import io
import json
from dataclasses import asdict

import numpy as np
import torch

from fl_core.ground.errors import InputError
from fl_core.ground.state import State
from fl_core.training.detection import Detection
from fl_core.training.result import TrialResult

CHECKPOINT_VERSION = 1


class DamagedCheckpoint(InputError):
    pass


def encode(result: TrialResult, state: State) -> bytes:
    header = {"version": CHECKPOINT_VERSION, "result": vars(result), "tensors": list(state)}
    text = np.frombuffer(json.dumps(header, default=asdict).encode(), dtype=np.uint8)
    buffer = io.BytesIO()
    np.savez(buffer, *(tensor.detach().cpu().numpy() for tensor in state.values()), header=text)
    return buffer.getvalue()


def decode(content: bytes, device: torch.device) -> tuple[TrialResult, State]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["version"] <= CHECKPOINT_VERSION:
                state = {name: torch.tensor(archive[f"arr_{index}"]) for index, name in enumerate(header["tensors"])}
                result = TrialResult(**{**header["result"], "detection": Detection(**header["result"]["detection"])})
    except Exception as error:  # zipfile answers a changed byte with errors of many kinds
        raise DamagedCheckpoint(f"it is not a whole checkpoint ({error})") from None
    if header["version"] > CHECKPOINT_VERSION:
        raise InputError(
            f"the checkpoint has format version {header['version']}, and this tailorbench reads up to "
            f"{CHECKPOINT_VERSION}: upgrade tailorbench"
        )
    return result, {name: tensor.to(device) for name, tensor in state.items()}
