"""The loss matrix of one round (RobustTailor, equation 7), filled in only where a player looks."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from torch import Tensor

from fl_core.contracts.attack import Attack, View, forge
from fl_core.contracts.defense import Context, Rule
from fl_core.ground.state import part
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import distance
from fl_core.pieces.game.pool import member_context

_WORST = 1e50  # stands for an infinite loss: above any distance of float32 vectors, yet safe to add up


class Payoff:
    """`payoff(i, j)` is the distance from the honest mean of rule i's output under attack j.

    Each distinct rule meets each attack at most once, and no piece's memory advances.
    """

    def __init__(
        self, rules: Sequence[Rule], attacks: Sequence[Attack], view: View, server: Context, *, normalised: bool
    ) -> None:
        self.view = view
        self.shape = (len(rules), len(attacks))
        self._rules, self._attacks, self._normalised = rules, attacks, normalised
        self._server = server
        self._received: dict[int, Updates] = {}
        self._losses: dict[tuple[Rule, int], float] = {}

    def __call__(self, row: int, column: int) -> float:
        rule = self._rules[row]
        if (loss := self._losses.get((rule, column))) is None:
            result = rule.apply(self._under_attack(column), member_context(rule, self._server))
            self._losses[rule, column] = loss = self._loss(result.vector)
        return loss

    def matrix(self) -> np.ndarray:
        rows, columns = self.shape
        return np.array([[self(row, column) for column in range(columns)] for row in range(rows)])

    def _under_attack(self, column: int) -> Updates:
        if column not in self._received:
            attack, view = self._attacks[column], self.view
            if view.f:
                forged = forge(attack, replace(view, state=part(attack.label, view.state)) if view.state else view)
                self._received[column] = view.received(forged.rows)
            else:
                self._received[column] = view.imagined.sent_by(view.participants, view.counts)
        return self._received[column]

    def _loss(self, output: Tensor) -> float:
        loss = min(distance(output, self.view.imagined.mean), _WORST)
        return loss / (loss + self._spread) if self._normalised and loss else loss

    @cached_property
    def _spread(self) -> float:
        """The honest updates' root-mean-square distance from their mean."""
        return float(np.sqrt(self.view.imagined.geometry.squared_distances.mean() / 2))
