"""The "optimal" attacks of González et al., "ByzFL: Research Framework for Robust Federated Learning", 2025."""

from typing import Literal

import torch
from pydantic import Field

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.ground.registry import register
from fl_core.pieces.attacks.defense_copy import Attempt, DefenseCopy

_FIRST_STEP, _SHRINKING = 10.0, 0.8


@register("line_search")
class LineSearch(Attack):
    """−τ times the honest mean, or that mean plus τ deviations, with ByzFL's search for τ (González et al., 2025).

    From τ = 0 it takes each step that moves a copy of the defence farther from the honest mean. Steps double until
    one fails, and shrink from then on. It is here to repeat ByzFL's figures; `tuned` also tries the other side.
    """

    family: Literal["reverse", "alie"] = Field(default="reverse", description="the attack whose strength is sought")
    trials: int = Field(default=20, ge=1, le=100, description="strengths tried in a round")

    def craft(self, view: View) -> Forgery:
        attempt, mean = DefenseCopy(in_trial(self, view.defense), view).judge(), view.honest.mean

        def tried(tau: float) -> Attempt:
            return attempt(mean * -tau if self.family == "reverse" else torch.add(mean, view.honest.std, alpha=tau))

        tau, best, step, growing = 0.0, tried(0.0), _FIRST_STEP, True
        for _ in range(self.trials - 1):
            if (further := tried(tau + step)).harm > best.harm:
                tau, best = tau + step, further
            else:
                growing = False
            step *= 2 if growing else _SHRINKING
        return Forgery(best.rows, best.state, {"line_search.tau": tau})
