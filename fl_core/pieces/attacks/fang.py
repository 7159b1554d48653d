"""Fang, Cao, Jia and Gong, "Local Model Poisoning Attacks to Byzantine-Robust Federated Learning", USENIX 2020."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.pieces.attacks.defense_copy import DefenseCopy
from fl_core.pieces.rules.krum import Krum

_HALVINGS = 20
_STRETCH = 2  # the paper's b


@register("fang")
class Fang(CraftedAttack):
    """Pushes every coordinate against the honest mean's sign, as far as one rule lets it (Fang et al., 2020).

    Against Krum it halves λ in −λ·sign(g*) until Krum picks it. Against the trimmed mean or the median it sends
    random values just beyond the honest extremes. The paper states both on models; here they act on updates.
    """

    against: Literal["actual", "krum", "trimmed_mean", "comed", "median"] = Field(
        default="actual", description="the rule aimed at; actual: both forms are tried on a copy of the defence in use"
    )

    def check(self, n: int, f: int) -> None:
        if self.against == "krum" and n < 2 * f + 3:
            raise Infeasible(f"fang against krum needs n >= 2f + 3, but n = {n} and f = {f}")

    def craft(self, view: View) -> Tensor | Forgery:
        if self.against not in ("actual", "krum") or view.n < 2 * view.f + 3:
            return _beyond_the_extremes(view)
        if self.against == "krum" or view.defense is None:
            return _against_krum(view)
        signs = view.honest.mean.sign()
        attempt = DefenseCopy(view.defense, view).judge(lambda result: -float(result.vector @ signs))  # the paper's aim
        best = max(attempt(_against_krum(view).rows), attempt(_beyond_the_extremes(view)), key=lambda each: each.harm)
        return Forgery(best.rows, best.state)


def _against_krum(view: View) -> Forgery:
    honest, n, f = view.imagined, view.n, view.f
    nearest = np.sort(honest.distances(), axis=1)[:, 1 : n - f - 1].sum(axis=1).min()
    strength = float(nearest / (n - 2 * f - 1) + honest.norms.max()) / math.sqrt(honest.d)  # the paper's Theorem 1
    against = -honest.mean.sign()
    for _ in range(_HALVINGS):
        if Krum().ranking(honest.joined(against * strength, f), view.assumed_f)[0] >= honest.n:
            break
        strength /= 2
    return Forgery(against * strength, metrics={"fang.lambda": strength})


def _beyond_the_extremes(view: View) -> Tensor:
    honest = view.honest
    downward = honest.mean > 0
    edge = torch.where(downward, honest.rows.amin(dim=0), honest.rows.amax(dim=0))
    far = torch.where(downward == (edge > 0), edge / _STRETCH, edge * _STRETCH)
    return torch.lerp(edge, far, edge.new_tensor(view.rng.random((view.f, honest.d), dtype=np.float32)))
