"""An attack that aims at whatever defence is in use (ours)."""

from collections.abc import Iterator
from functools import cache
from typing import Literal

from pydantic import Field

from fl_core.contracts.attack import Attack, Forgery, View, forge, in_trial
from fl_core.ground.registry import Component, register
from fl_core.pieces.attacks.alie import Alie
from fl_core.pieces.attacks.defense_copy import Attempt, DefenseCopy
from fl_core.pieces.attacks.reverse import Reverse

_LADDERS = {"reverse": (0.1, 0.5, 1.5, 4.0, 12.0, 100.0), "alie": (-3.0, -1.5, -0.7, 0.7, 1.5, 3.0)}
_REFINEMENT = 1.4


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
        yield from (self, Reverse(epsilon=1), Alie())

    def craft(self, view: View) -> Forgery:
        copy, mean = DefenseCopy(in_trial(self, view.defense), view), view.honest.mean
        attempt = copy.judge(None if self.harm == "distance" else lambda result: -float(result.vector @ mean))

        @cache
        def tried(family: str, strength: float) -> Attempt:
            return attempt(forge(Reverse(epsilon=strength) if family == "reverse" else Alie(z=strength), view).rows)

        families = _LADDERS if self.family == "both" else [self.family]
        rungs = [(family, strength) for family in families for strength in _LADDERS[family]]
        family, rung = max(rungs, key=lambda each: tried(*each).harm)
        strength = max(rung, rung * _REFINEMENT, rung / _REFINEMENT, key=lambda each: tried(family, each).harm)
        best, name = tried(family, strength), "tuned.z" if family == "alie" else "tuned.epsilon"
        return Forgery(best.rows, best.state, {"tuned.alie_share": float(family == "alie"), name: strength})
