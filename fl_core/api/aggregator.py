"""A rule in a training loop of the user's own."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fl_core.api.forms import matrix, stacked
from fl_core.contracts.defense import Context, Defense, require_weighting
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.updates import Layout, Updates

Spec = str | Mapping[str, Any]


class Aggregator:
    """Called once a round, it keeps the rule's memory. Up to f updates may be Byzantine; `seed` is for any draws."""

    def __init__(self, rule: Spec | Defense, f: int = 0, seed: int = 0) -> None:
        self._defense, self._f, self._seed = resolve(Defense, rule), whole_f(f), seed
        if self._defense.omniscient:
            raise InputError("oracle must be told who is honest, so it only runs inside a trial: use mean")
        self.weights: np.ndarray | None = None
        """Each update's share in the latest result, for a rule that weighs or selects clients."""
        self._round = 0
        self._state: State = {}
        self._previous: Tensor | None = None
        self._layout: Layout | None = None

    def __call__(
        self, updates: Any, *, senders: Sequence[int] | None = None, counts: Sequence[float] | None = None
    ) -> Any:
        """One update, in the form of each of `updates`.

        Those are an `(n, d)` tensor or array, a list of state dicts, or a list of lists of arrays. `senders` numbers
        the clients, for a rule that remembers each; by default they are 0 to n − 1. With `counts`, the updates are
        weighted by those numbers of samples, which the caller must bound.
        """
        given = stacked(updates)
        n = len(given.rows)
        self._defense.check(n, self._f)
        if self._layout is not None and list(given.layout) != list(self._layout):
            raise InputError(
                "these updates differ in shape from the earlier rounds': make a new Aggregator for a new model"
            )
        if counts is not None:
            require_weighting(self._defense)
        stack = Updates(
            given.rows,
            senders=_senders(senders, n),
            counts=_counts(counts, n),
            layout=given.layout,
            weighted=counts is not None,
        )
        round = self._round + 1
        cohort = None if senders is None else stack.senders
        context = Context(self._f, stream(self._seed, "defense", round), round, self._state, self._previous, cohort)
        result = self._defense.apply(stack, replace(context, state=self._defense.prepare(n, context)))
        # Copies, since a view of the caller's stack would change when that is reused.
        self._state = {key: value.clone() if torch.is_tensor(value) else value for key, value in result.state.items()}
        self._round, self._previous, self._layout = round, result.vector.clone(), given.layout
        self.weights = result.weights
        return given.unstack(result.vector)


def aggregate(rule: Spec | Defense, updates: Tensor, f: int = 0, *, seed: int = 0) -> Tensor:
    """Apply a rule once to an `(n, d)` stack of which f rows may be Byzantine. `seed` is for rules that draw."""
    aggregator = Aggregator(rule, f, seed)
    vector: Tensor = aggregator(matrix("updates", torch.as_tensor(updates)))
    defense = aggregator._defense
    if aggregator._state or any(getattr(part, "uses_previous", False) for part in defense.parts()):
        message = f"{defense.name} has a memory, and aggregate keeps none between calls: in a loop, use Aggregator"
        warnings.warn(message, stacklevel=2)
    return vector


def whole_f(f: int) -> int:
    if isinstance(f, bool) or not isinstance(f, int | float | np.number) or not f >= 0 or f % 1:
        raise InputError(f"f = {f!r} is not allowed: it must be a whole number >= 0")
    return int(f)


def _senders(senders: Sequence[int] | None, n: int) -> np.ndarray | None:
    if senders is None:
        return None
    numbers = np.array(senders)
    if numbers.shape != (n,) or numbers.dtype.kind not in "iu" or numbers.min() < 0 or len(set(numbers.tolist())) < n:
        raise InputError(f"senders must be {n} different whole numbers >= 0, one for each update")
    return numbers


def _counts(counts: Sequence[float] | None, n: int) -> np.ndarray | None:
    if counts is None:
        return None
    numbers = np.array(counts, float)
    if numbers.shape != (n,) or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(f"counts must be {n} numbers above 0, one for each update")
    return numbers
