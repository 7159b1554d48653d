"""The "optimal" attacks of González et al., "ByzFL: Research Framework for Robust Federated Learning", 2025."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.updates.geometry import distance
from fl_core.pieces.rules.mean import Mean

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
        if view.defense is None:
            raise self.needs_trial()
        defense = Mean() if view.defense.omniscient else view.defense
        server = view.as_server(view.state)
        server = replace(server, state=defense.prepare(view.n, server))
        seed = int(view.rng.integers(2**63))

        def tried(tau: float) -> tuple[float, State]:
            context = replace(server, rng=np.random.default_rng(seed))
            outcomes = defense.outcomes(view.received(self._forged(view, tau)), context)
            harm = sum(share * distance(result.vector, view.honest.mean) for share, result in outcomes)
            return harm, outcomes[0][1].state

        tau, step, growing = 0.0, _FIRST_STEP, True
        most, state = tried(tau)
        for _ in range(self.trials - 1):
            harm, memory = tried(tau + step)
            if gained := harm > most:
                tau, most, state = tau + step, harm, memory
            growing = growing and gained
            step *= 2 if growing else _SHRINKING
        return Forgery(self._forged(view, tau), state, {"line_search.tau": tau})

    def _forged(self, view: View, tau: float) -> Tensor:
        honest = view.honest
        return honest.mean * -tau if self.family == "reverse" else torch.add(honest.mean, honest.std, alpha=tau)
