"""Defences that draw one rule from a pool in each round."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from fl_core.contracts.defense import Aggregate, Choice, Context
from fl_core.ground.registry import register
from fl_core.ground.state import with_part
from fl_core.material.updates import Updates
from fl_core.pieces.game.pool import PoolDefense, labels, member_context


class Mixture(PoolDefense):
    """Only the drawn rule's memory advances; the others are at most simulated."""

    @abstractmethod
    def strategy(self, context: Context) -> np.ndarray:
        """The probability of each member in this round."""

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        probabilities = self.strategy(context)
        drawn = int(context.rng.choice(len(probabilities), p=probabilities))
        rule = self.members[drawn]
        result = rule.apply(updates, member_context(rule, context))
        state = with_part(rule.label, result.state, context.state)
        return replace(result, state=state, choice=Choice(labels(self.members), probabilities, drawn))

    def outcomes(self, updates: Updates, context: Context) -> list[tuple[float, Aggregate]]:
        shares = dict.fromkeys(self.members, 0.0)
        for rule, probability in zip(self.members, self.strategy(context), strict=True):
            shares[rule] += float(probability)
        results = {rule: rule.apply(updates, member_context(rule, context)) for rule in shares if shares[rule]}
        return [(shares[rule], replace(result, state=context.state)) for rule, result in results.items()]


@register("uniform_mix")
class UniformMix(Mixture):
    """A rule drawn uniformly from the pool: the control that shows what RobustTailor's game adds (ours)."""

    def strategy(self, context: Context) -> np.ndarray:
        return np.full(len(self.members), 1 / len(self.members))
