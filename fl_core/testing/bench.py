"""The small model, the sizes and the comparisons that the checks share."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.measurement import Measurements, checked
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import Component
from fl_core.ground.state import State, from_arrays, to_arrays
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Problem
from fl_core.material.models.mlp import LogisticRegression
from fl_core.material.models.network import Network
from fl_core.material.tasks.classification import Classification

Spec = str | Mapping[str, Any]
Piece = TypeVar("Piece", bound=Component)

CPU = torch.device("cpu")
ROUNDS = 30
_SHAPE, _CLASSES = (9,), 3
D = (_SHAPE[0] + 1) * _CLASSES


def for_many_sizes(
    check: Callable[[int, int], None], holds: Callable[[int, int, np.random.Generator], None], least_f: int
) -> None:
    for size in served_sizes(check, least_f):
        holds(*size, np.random.default_rng(size))


def served_sizes(check: Callable[[int, int], None], least_f: int) -> list[tuple[int, int]]:
    def serves(n: int, f: int) -> bool:
        try:
            check(n, f)
        except Infeasible:
            return False
        return True

    sizes = [(n, f) for n in range(1, 16) for f in range(least_f, 4) if n > 2 * f and serves(n, f)]
    assert sizes, "it serves no n up to 15"
    return sizes


def random_rows(n: int, rng: np.random.Generator, d: int = D) -> Tensor:
    """Multiples of 2⁻¹², so that a shift or a rescaling rounds nothing."""
    return torch.from_numpy(np.round(rng.standard_normal((n, d)) * 4096) / 4096).float()


def same(first: Any, second: Any) -> bool:
    first, second = torch.as_tensor(first), torch.as_tensor(second)
    return first.shape == second.shape and bool(((first == second) | (first.isnan() & second.isnan())).all())


def same_state(first: State, second: State) -> bool:
    return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)


def restored(state: State, when: str) -> State:
    """As it would come back from a checkpoint."""
    assert isinstance(state, Mapping), (
        f"{when} its state is a {type(state).__name__}, not a mapping of names to tensors"
    )
    odd = [key for key in state if not isinstance(key, str)]
    assert not odd, f"{when} a checkpoint cannot hold the state entry {odd[0]!r}, since its name is not text"
    try:
        return from_arrays(list(state), *to_arrays(state), CPU)
    except TypeError as error:
        raise AssertionError(f"{when} {error}") from None


def twin_of(piece: Piece) -> Piece:
    """What a new process would make of the same options."""
    return type(piece).model_validate({key: _twin(getattr(piece, key)) for key in piece.model_fields_set})


def _twin(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_twin, value))
    return twin_of(value) if isinstance(value, Component) else deepcopy(value)


def require_figures(figures: Measurements, when: str) -> None:
    for name, figure in figures.items():
        try:
            checked(name, figure)
        except TypeError as error:
            raise AssertionError(f"{when} {error}") from None


@cache
def probe(shape: tuple[int, ...] = _SHAPE, classes: int = _CLASSES) -> Probe:
    rng = np.random.default_rng(0)
    samples = Samples.sharing(rng.standard_normal((30, *shape), dtype=np.float32), np.arange(30) % classes)
    network = Network(LogisticRegression(), Classification(), Problem(shape, (classes,)), samples.x[:2], 0, CPU)
    return Probe(network, network.initial, 0.1, samples, [np.arange(30)], batch_size=8)
