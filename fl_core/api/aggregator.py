"""A rule in a training loop of the user's own."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fl_core.api.forms import matrix, stacked
from fl_core.contracts.defense import Context, Defense, require_weighting
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import resolve
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.updates import Segment, Updates

Spec = str | Mapping[str, Any]


class Aggregator:
    """Called once a round, it keeps the rule's memory. Up to f updates may be Byzantine; `seed` is for any draws."""

    def __init__(self, rule: Spec | Defense, f: int = 0, seed: int = 0) -> None:
        self._defense, self._f, self._seed = resolve(Defense, rule), whole_number("f", f), seed
        if self._defense.omniscient:
            raise InputError("oracle must be told who is honest, so it only runs inside a trial: use mean")
        self.weights: np.ndarray | None = None
        """Each update's share in the latest result, for a rule that weighs or selects clients."""
        self._round = self._clients = 0
        self._state: State = {}
        self._previous: Tensor | None = None
        self._layout: Sequence[Segment] = ()

    def __call__(
        self,
        updates: Any,
        *,
        senders: Sequence[int] | None = None,
        counts: Sequence[float] | None = None,
        missing: int = 0,
    ) -> Any:
        """One update, in the form that most of `updates` have.

        Those are an `(n, d)` tensor or array, a list of state dicts, or a list of lists of arrays. `senders` numbers
        the clients, for a rule that remembers each; by default they are 0 to n − 1. With `counts`, the updates are
        weighted by those numbers of samples, which the caller must bound. Up to f updates of another form count as
        Byzantine and are left out, as do the `missing` clients, which were asked and sent nothing usable.
        """
        given, n = stacked(updates, self._f, [segment.name for segment in self._layout]), len(updates)
        if self._layout and list(given.layout) != list(self._layout):
            raise InputError(
                "these updates differ in shape from the earlier rounds': make a new Aggregator for a new model"
            )
        remembers = any(getattr(part, "remembers_clients", False) for part in self._defense.parts())
        if remembers and senders is None and (missing or self._clients not in (0, n)):
            raise InputError(f"{self._defense.name} remembers each client, and the clients have changed: pass senders")
        if counts is not None:
            require_weighting(self._defense)
        kept = [client for client in range(n) if client not in given.malformed]
        f = self._f_among(len(kept), len(given.malformed) + whole_number("missing", missing))
        for reason in given.malformed.values():
            logging.getLogger("fl_core").warning("%s, so the former counts as Byzantine", reason)
        stack = Updates(
            given.rows,
            senders=_senders(senders, n)[kept],
            counts=None if counts is None else _counts(counts, n)[kept],
            layout=given.layout,
            weighted=counts is not None,
        )
        round = self._round + 1
        cohort = None if senders is None and len(kept) == n else stack.senders
        context = Context(f, stream(self._seed, "defense", round), round, self._state, self._previous, cohort)
        result = self._defense.apply(stack, replace(context, state=self._defense.prepare(stack.n, context)))
        # Copies, since a view of the caller's stack would change when that is reused.
        self._state = {key: value.clone() if torch.is_tensor(value) else value for key, value in result.state.items()}
        self._round, self._clients, self._previous, self._layout = round, n, result.vector.clone(), given.layout
        self.weights = None if result.weights is None else np.bincount(kept, result.weights, minlength=n)
        return given.unstack(result.vector)

    def _f_among(self, n: int, lost: int) -> int:
        """The lost clients may be honest ones that failed, so f falls only as far as the rule's limit demands."""
        self._defense.check(n + lost, self._f)
        least = self._f - lost if lost <= self._f else self._f  # beyond f, honest clients have surely failed
        for f in range(self._f, least - 1, -1):
            with suppress(Infeasible):
                self._defense.check(n, f)
                return f
        raise Infeasible(
            f"only {n} of {n + lost} updates are usable, too few for {self._defense.name} with f = {self._f}"
        )


def aggregate(rule: Spec | Defense, updates: Tensor, f: int = 0, *, seed: int = 0) -> Tensor:
    """Apply a rule once to an `(n, d)` stack of which f rows may be Byzantine. `seed` is for rules that draw."""
    aggregator = Aggregator(rule, f, seed)
    vector: Tensor = aggregator(matrix("updates", torch.as_tensor(updates)))
    defense = aggregator._defense
    if aggregator._state or any(getattr(part, "uses_previous", False) for part in defense.parts()):
        message = f"{defense.name} has a memory, and aggregate keeps none between calls: in a loop, use Aggregator"
        warnings.warn(message, stacklevel=2)
    return vector


def whole_number(name: str, value: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not value >= 0 or value % 1:
        raise InputError(f"{name} = {value!r} is not allowed: it must be a whole number >= 0")
    return int(value)


def _senders(senders: Sequence[int] | None, n: int) -> np.ndarray:
    numbers = np.arange(n) if senders is None else np.array(senders)
    if numbers.shape != (n,) or numbers.dtype.kind not in "iu" or numbers.min() < 0 or len(set(numbers.tolist())) < n:
        raise InputError(f"senders must be {n} different whole numbers >= 0, one for each update")
    return numbers


def _counts(counts: Sequence[float], n: int) -> np.ndarray:
    numbers = np.array(counts, float)
    if numbers.shape != (n,) or not (np.isfinite(numbers) & (numbers > 0)).all():
        raise InputError(f"counts must be {n} numbers above 0, one for each update")
    return numbers
