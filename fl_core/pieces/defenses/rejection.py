"""Fang, Cao, Jia and Gong, "Local Model Poisoning Attacks to Byzantine-Robust Federated Learning", USENIX 2020."""

from abc import abstractmethod
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import AS_ITS_RULES, Aggregate, Context, Rule, context_for, largest_f
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import ByName, register
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.pieces.rules.krum import Krum


class _Rejection(Rule):
    """On fewer rows the wrapped rule keeps f if it can, and else takes the largest f that it can serve."""

    weighting = AS_ITS_RULES
    uses_public_data = True

    rule: Annotated[Rule, ByName] = Field(default=Krum(), description="the wrapped rule")
    samples: int = Field(default=500, ge=1, description="public samples scored in a round, at most")

    @abstractmethod
    def badness(self, probe: Probe, update: Tensor, samples: Samples) -> float: ...

    def check_rows(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)
        self.rule.check(n, f)
        try:
            self.rule.check(n - f, self._inner_f(n - f, f))
        except Infeasible as error:
            raise Infeasible(f"after {self.name} has dropped f rows, {error}") from None

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        n, f = updates.n, context.f
        kept = np.arange(n)
        if f:
            samples = context.probe.at_most(self.samples, context.rng)
            updates.distances()  # once; every subset inherits them
            # The step with all clients is the same in each difference, so the rest alone decides the order.
            without = [
                self.badness(context.probe, self._on(updates, np.delete(kept, index), context).vector, samples)
                for index in range(n)
            ]
            kept = np.sort(updates.ranking(-np.array(without))[: n - f])
        result = self._on(updates, kept, context)
        metrics = {**result.metrics, f"{self.name}.inner_f": self._inner_f(len(kept), f)}
        return replace(result, weights=updates.shares(kept), metrics=metrics)

    def _on(self, updates: Updates, rows: np.ndarray, context: Context) -> Aggregate:
        kept = updates.subset(rows)
        return self.rule.apply(kept, replace(context_for(kept, context), f=self._inner_f(len(rows), context.f)))

    def _inner_f(self, n: int, f: int) -> int:
        return largest_f(self.rule, n, f) or 0


@register("err")
class ErrorRateRejection(_Rejection):
    """Drops the f clients without whom the public error rate is lowest, then applies a rule (Fang et al., 2020).

    One step seldom changes an error rate, so most scores tie; the least central updates are then dropped.
    """

    needs_classes = True

    def badness(self, probe: Probe, update: Tensor, samples: Samples) -> float:
        logits = probe.network.logits(probe.after(update), samples.x)
        return float(((logits.argmax(dim=1) != samples.y) | ~logits.isfinite().all(dim=1)).sum())


@register("lfr")
class LossRejection(_Rejection):
    """Drops the f clients without whom the public loss is lowest, then applies a rule (Fang et al., 2020)."""

    def badness(self, probe: Probe, update: Tensor, samples: Samples) -> float:
        return probe.loss_after(update, samples)
