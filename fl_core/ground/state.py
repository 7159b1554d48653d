"""What a piece remembers between rounds: named tensors, replaced and never changed in place."""

from collections.abc import Mapping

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
