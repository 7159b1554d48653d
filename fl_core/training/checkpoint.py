"""A trial's whole state as bytes: a NumPy archive of tensors, with the rows so far as JSON. Nothing is pickled."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from fl_core.contracts.metric import MetricInfo
from fl_core.ground.errors import InputError
from fl_core.ground.state import State, from_arrays, to_arrays
from fl_core.training.client_rows import ClientRows
from fl_core.training.detection import Detection
from fl_core.training.result import TrialResult

CHECKPOINT_VERSION = 3


class DamagedCheckpoint(InputError):
    pass


def encode(result: TrialResult, state: State) -> bytes:
    arrays, kinds = to_arrays(state)
    fields = result.__getstate__()
    clients = io.BytesIO()  # an archive of its own, since compressing the tensors would be slow and gain little
    np.savez_compressed(clients, **fields.pop("client_rows").to_arrays())
    header = {"version": CHECKPOINT_VERSION, "result": fields, "tensors": list(state), "kinds": kinds}
    text = json.dumps(header, default=asdict).encode()
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, header=np.frombuffer(text, np.uint8), clients=np.frombuffer(clients.getvalue(), np.uint8))
    return buffer.getvalue()


def decode(content: bytes, device: torch.device, relabel: Callable[[str], str] = str) -> tuple[TrialResult, State]:
    """Versions 1 and 2 name a pool's members by the defaults of their time, which `relabel` turns into today's."""
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["version"] <= CHECKPOINT_VERSION:
                read = _read_version_1 if header["version"] == 1 else _read_version_2
                fields, names, kinds = read(header, archive)
                fields["detection"] = Detection(**fields["detection"])
                if header["version"] < 3:
                    fields["choices"] = [row | {"action": relabel(row["action"])} for row in fields["choices"]]
                result = TrialResult(**fields)
                arrays = [archive[f"arr_{index}"] for index in range(len(names))]
    except Exception as error:  # zipfile answers a changed byte with errors of many kinds
        raise DamagedCheckpoint(f"it is not a whole checkpoint ({error})") from None
    if header["version"] > CHECKPOINT_VERSION:
        raise InputError(
            f"the checkpoint has format version {header['version']}, and this tailorbench reads up to "
            f"{CHECKPOINT_VERSION}: upgrade tailorbench"
        )
    return result, from_arrays(names, arrays, kinds, device)


def _read_version_2(header: dict[str, Any], archive: Any) -> tuple[dict[str, Any], list[str], list[str]]:
    with np.load(io.BytesIO(archive["clients"].tobytes()), allow_pickle=False) as clients:
        fields = header["result"] | {"client_rows": ClientRows.from_arrays(clients)}
    fields["metric_info"] = {name: MetricInfo(**info) for name, info in fields["metric_info"].items()}
    return fields, header["tensors"], header["kinds"]


def _read_version_1(header: dict[str, Any], archive: Any) -> tuple[dict[str, Any], list[str], list[str]]:
    """It holds the clients' rows in the header, the server's momentum beside the parameters, and only tensors."""
    fields = header["result"]
    fields["client_rows"] = ClientRows.from_rows(fields.pop("clients"))
    names = ["server/optimizer/velocity" if name == "server/velocity" else name for name in header["tensors"]]
    return fields, names, ["tensor"] * len(names)
