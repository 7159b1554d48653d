"""An attack that aims at whatever defence is in use (ours)."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Literal

import numpy as np
from pydantic import Field

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.defense import Context, Defense
from fl_core.ground.registry import Component, register
from fl_core.material.updates.geometry import distance
from fl_core.pieces.attacks.alie import Alie
from fl_core.pieces.attacks.reverse import Reverse
from fl_core.pieces.rules.mean import Mean

_LADDERS = {"reverse": (0.1, 0.5, 1.5, 4.0, 12.0, 100.0), "alie": (-3.0, -1.5, -0.7, 0.7, 1.5, 3.0)}
_REFINEMENT = 1.4

_Candidate = tuple[str, float]


@register("tuned")
class Tuned(Attack):
    """In each round, the strength of reverse or ALIE that does most harm to a copy of the defence (ours).

    It tries a ladder of strengths, then a little more and less than the best.
    Against a mixture it takes the expected harm. A defence with server data is copied onto the attackers' own
    data, with a memory of its own. It never sees the server's random draw.
    """

    family: Literal["both", "reverse", "alie"] = Field(default="both", description="the attacks searched")
    harm: Literal["distance", "alignment"] = Field(
        default="distance", description="move the aggregate far from the honest mean, or turn it against that mean"
    )
    knows_public: bool = Field(default=False, description="the copy of the defence gets the real public set")

    @property
    def knows_public_data(self) -> bool:
        return self.knows_public

    def parts(self) -> Iterator[Component]:
        return chain(super().parts(), (Reverse(epsilon=1), Alie()))

    def craft(self, view: View) -> Forgery:
        if view.defense is None:
            raise self.needs_trial()
        defense = Mean() if view.defense.omniscient else view.defense
        server = view.as_server(view.state)
        server = replace(server, state=defense.prepare(view.n, server))
        seed = int(view.rng.integers(2**63))
        tried: dict[_Candidate, tuple[float, Forgery]] = {}

        def best_with(candidates: list[_Candidate]) -> _Candidate:
            for candidate in candidates:
                if candidate not in tried:  # the copy draws the same numbers each time, so harms can be compared
                    tried[candidate] = self._try(
                        candidate, view, defense, replace(server, rng=np.random.default_rng(seed))
                    )
            return max(tried, key=lambda candidate: tried[candidate][0])

        families = _LADDERS if self.family == "both" else [self.family]
        family, strength = best_with([(family, strength) for family in families for strength in _LADDERS[family]])
        best = best_with([(family, strength * _REFINEMENT), (family, strength / _REFINEMENT)])
        metrics = {
            "tuned.alie_share": float(family == "alie"),
            "tuned.z" if family == "alie" else "tuned.epsilon": best[1],
        }
        return replace(tried[best][1], metrics=metrics)

    def _try(self, candidate: _Candidate, view: View, defense: Defense, server: Context) -> tuple[float, Forgery]:
        family, strength = candidate
        rows = (Reverse(epsilon=strength) if family == "reverse" else Alie(z=strength)).apply(view).rows
        outcomes = defense.outcomes(view.received(rows), server)
        target = view.honest.mean
        harms = [
            share * (distance(result.vector, target) if self.harm == "distance" else -float(result.vector @ target))
            for share, result in outcomes
        ]
        return float(np.nan_to_num(sum(harms), nan=np.inf)), Forgery(rows, outcomes[0][1].state)
