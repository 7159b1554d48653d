"""Xie, Pethick, Ramezani-Kebrya and Cevher, "Mixed Nash for Robust Federated Learning", TMLR 2024."""

import math
from collections.abc import Callable

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.defense import Context
from fl_core.contracts.measurement import Measurement, Measurements
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.updates import Updates
from fl_core.pieces.attacks.reverse import PAPER_ATTACKS
from fl_core.pieces.defenses.mixture import Mixture
from fl_core.pieces.game.equilibrium import exploitability
from fl_core.pieces.game.payoff import Payoff
from fl_core.pieces.game.player import Attacks, Player


@register("robust_tailor")
class RobustTailor(Player, Mixture):
    """Draws its rule from a game against the expected attacks, simulated on public data (Xie et al., Algorithm 2).

    The simulation never looks at the received updates.
    """

    uses_public_data = True

    attacks: Attacks = PAPER_ATTACKS
    per_donor: bool = Field(default=False, description="draw each simulated batch from one donor's samples")
    diagnostics: bool = Field(default=True, description="record exploitability and the angles of Appendix B")

    def check(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)
        super().check(n, f)
        for attack in self.attacks:
            attack.check(n, f)

    def prepare(self, n: int, context: Context) -> State:
        if not self.simulates_in(context.round, context.state):
            return context.state
        rules, _ = self.solve(self._simulate(n, context), context.rng)
        return {**context.state, "strategy": torch.from_numpy(rules)}

    def strategy(self, context: Context) -> np.ndarray:
        return context.state["strategy"].cpu().numpy()

    def diagnose(self, updates: Updates, context: Context, true_gradient: Callable[[], Tensor]) -> Measurements:
        if not self.diagnostics:
            return {}
        payoff = self._simulate(updates.n, context)
        rules, attacks = self.solve(payoff, context.rng)
        estimate = payoff.view.honest.mean
        expected = torch.stack([share * result.vector for share, result in self.outcomes(updates, context)]).sum(0)
        return {
            "game.exploitability": Measurement(exploitability(payoff.matrix(), rules, attacks), higher_is_better=False),
            "game.theta1": _angle(estimate, true_gradient()),
            "game.theta2": _angle(estimate, expected),
        }

    def _simulate(self, n: int, context: Context) -> Payoff:
        honest = context.probe.simulated_updates(n - context.f, context.rng, per_donor=self.per_donor)
        stack = Updates(honest, layout=context.probe.network.layout)
        view = View(
            stack,
            n,
            context.f,
            context.f,
            context.rng,
            context.round,
            previous=context.previous,
            participants=context.senders,
            clients=context.clients,
        )
        return Payoff(self.members, self.attacks, view, context, normalised=self.loss == "normalised")


def _angle(first: Tensor, second: Tensor) -> float:
    """In radians; a right angle where either vector is zero."""
    cosine = torch.cosine_similarity(first.double(), second.double(), dim=0, eps=1e-150)
    return math.acos(float(cosine.clamp(-1, 1)))
