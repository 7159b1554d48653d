"""The attackers' own copy of the defence, on which they try what they might send."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.defense import Aggregate, Defense
from fl_core.ground.state import State
from fl_core.material.updates.geometry import distance
from fl_core.pieces.rules.mean import Mean


@dataclass(frozen=True)
class Attempt:
    rows: Tensor
    harm: float
    state: State
    """The copy's memory, if these rows are sent."""


class DefenseCopy:
    """Its memory is `view.state`, and its data the best that `view` has. The mean stands in for the oracle."""

    def __init__(self, defense: Defense, view: View) -> None:
        self.defense, self._view = Mean() if defense.omniscient else defense, view
        context = view.as_server(view.state)
        self.context = replace(context, state=self.defense.prepare(view.n, context))

    def judge(self, harm: Callable[[Aggregate], float] | None = None) -> Callable[[Tensor], Attempt]:
        """Tries rows for their expected harm, by default the aggregate's distance from the honest mean.

        The copy draws the same numbers in each attempt, so that harms can be compared.
        """
        view, seed = self._view, int(self._view.rng.integers(2**63))
        harm_of = harm or (lambda result: distance(result.vector, view.honest.mean))

        def attempt(rows: Tensor) -> Attempt:
            outcomes = self.defense.outcomes(
                view.received(rows), replace(self.context, rng=np.random.default_rng(seed))
            )
            expected = sum(share * harm_of(result) for share, result in outcomes if share)
            return Attempt(rows, math.inf if math.isnan(expected) else expected, outcomes[0][1].state)

        return attempt
