"""What a piece remembers between rounds: named tensors, replaced and never changed in place."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

State = Mapping[str, Tensor]


def nest(name: str, state: State) -> dict[str, Tensor]:
    """`state` with its keys moved under `name`, so that it can sit beside others."""
    return {f"{name}/{key}": value for key, value in state.items()}


def part(name: str, state: State) -> dict[str, Tensor]:
    """The inverse of `nest`."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}


def with_part(name: str, inner: State, state: State) -> dict[str, Tensor]:
    """`state` with what is under `name` replaced by `inner`."""
    return {key: value for key, value in state.items() if not key.startswith(f"{name}/")} | nest(name, inner)


def to_arrays(state: State) -> tuple[list[np.ndarray], list[str]]:
    """The values as a file can hold them, and what each was. Plain numbers and NumPy arrays are held too."""
    arrays, kinds = [], []
    for name, value in state.items():
        kind = _kind_of(value)
        try:
            array = value.detach().cpu().numpy() if kind == "tensor" else np.asarray(value)
        except (TypeError, ValueError):
            kind = ""
        if not kind or array.dtype.kind not in "biufc":
            found = f"{value.dtype} {type(value).__name__}" if hasattr(value, "dtype") else type(value).__name__
            raise TypeError(
                f"a checkpoint cannot hold the state entry {name!r}, a {found}: keep tensors, arrays or plain numbers"
            )
        arrays.append(array)
        kinds.append(kind)
    return arrays, kinds


def from_arrays(
    names: Sequence[str], arrays: Sequence[np.ndarray], kinds: Sequence[str], device: torch.device
) -> State:
    """The inverse of `to_arrays`."""

    def restored(array: np.ndarray, kind: str) -> Any:
        if kind == "tensor":
            return torch.tensor(array, device=device)
        return array.item() if kind == "number" else array[()] if kind == "scalar" else array.copy()

    return {name: restored(array, kind) for name, array, kind in zip(names, arrays, kinds, strict=True)}


def _kind_of(value: object) -> str:
    kinds = {"tensor": Tensor, "array": np.ndarray, "scalar": np.generic, "number": (int, float)}
    return next((kind for kind, types in kinds.items() if isinstance(value, types)), "")  # type: ignore[arg-type]
