"""The base of the published defences whose own arithmetic cannot take hostile numbers."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context, Rule, context_for
from fl_core.ground.errors import Infeasible
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import shrinkage

_LONGEST = float(np.finfo(np.float32).max) ** 0.5


class Screened(Rule):
    """Never sees a row whose squared norm is not a finite float32. Each such row counts as one of the f."""

    @abstractmethod
    def judge(self, updates: Updates, context: Context) -> Aggregate: ...

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        usable = np.flatnonzero(updates.norms < _LONGEST)
        if len(usable) == updates.n:
            return self.judge(updates, context)
        f = max(context.f - (updates.n - len(usable)), 0)
        if not len(usable) or not serves(self, len(usable), f):
            return no_step(updates, context)
        rest = updates.subset(usable)
        return spread(self.judge(rest, replace(context_for(rest, context), f=f)), usable, updates.n)


def serves(rule: Rule, n: int, f: int) -> bool:
    """Whether `combine` can take n rows."""
    try:
        rule.check_rows(n, f)
    except Infeasible:
        return False
    return True


def no_step(updates: Updates, context: Context) -> Aggregate:
    return Aggregate(torch.zeros_like(updates.row(0)), np.zeros(updates.n), context.state)


def spread(result: Aggregate, rows: np.ndarray, n: int) -> Aggregate:
    """A result on some of n rows, with a weight for each of the n."""
    return result if result.weights is None else replace(result, weights=np.bincount(rows, result.weights, n))


def clipped_mean(updates: Updates, chosen: np.ndarray, radius: float) -> Aggregate:
    weights = updates.weights_among(chosen)
    return Aggregate(updates.weighted_sum(weights * shrinkage(updates.norms, radius)), weights)


def trainable(updates: Updates) -> Tensor:
    """The rows without running statistics, which follow the data and no gradient."""
    return updates.rows[:, : updates.layout.trainable_size]
