"""The base of the published defences whose own arithmetic cannot take hostile numbers."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np
import torch

from fl_core.contracts.defense import Aggregate, Context, Rule, context_for, serves
from fl_core.ground.errors import Infeasible
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates

LONGEST = float(np.finfo(np.float32).max) ** 0.5


class Screened(Rule):
    """Never sees a row whose squared norm is not a finite float32. Each such row counts as one of the f."""

    @abstractmethod
    def judge(self, updates: Updates, context: Context) -> Aggregate: ...

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        usable = np.flatnonzero(updates.norms < LONGEST)
        if len(usable) == updates.n:
            return self.judge(updates, context)
        f = max(context.f - (updates.n - len(usable)), 0)
        if not len(usable) or not serves(self.check_rows, len(usable), f):
            return no_step(updates, context)
        rest = updates.subset(usable)
        result = self.judge(rest, replace(context_for(rest, context), f=f))
        if result.weights is None:
            return result
        return replace(result, weights=np.bincount(usable, result.weights, updates.n))


def no_step(updates: Updates, context: Context) -> Aggregate:
    return Aggregate(torch.zeros_like(updates.row(0)), np.zeros(updates.n), context.state)


def require_a_sample_a_class(name: str, samples: Samples, classes: int) -> None:
    if len(samples) < classes:
        raise Infeasible(
            f"{name} needs every class in the public set, and would erase those that it lacks, but there are "
            f"{len(samples)} public samples for {classes} classes: raise public_size or public_fraction"
        )
