"""Shejwalkar and Houmansadr, "Manipulating the Byzantine", NDSS 2021."""

from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.contracts.defense import Aggregate, Defense, Rule
from fl_core.ground.registry import ByName, register
from fl_core.pieces.attacks.defense_copy import DefenseCopy
from fl_core.pieces.attacks.min_max import Direction, perturbation
from fl_core.pieces.attacks.shared import WithinSpread
from fl_core.pieces.rules.bulyan import Bulyan
from fl_core.pieces.rules.krum import Krum

_START_TO_BE_CHOSEN, _START_TO_MOVE, _PRECISION = 3.0, 10.0, 1e-5


@register("agr_tailored")
class AgrTailored(WithinSpread, Attack):
    """The honest mean less γ times a direction, with γ sought on a copy of the rule (Shejwalkar and Houmansadr, 2021).

    Against Krum, multi-Krum and Bulyan, γ is the largest at which the attackers are chosen. Against any other defence
    it is the one that moves the aggregate furthest from the honest mean. AGR stands for aggregation rule.
    """

    against: Annotated[Rule, ByName] | Literal["actual"] = Field(
        default="actual", description="the rule that it expects; actual: the defence in use"
    )
    direction: Direction = "unit"

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        if isinstance(self.against, Rule):
            self.against.check(n, assumed_f)

    def craft(self, view: View) -> Forgery:
        copy = DefenseCopy(self.against if isinstance(self.against, Rule) else in_trial(self, view.defense), view)
        mean, step = view.honest.mean, perturbation(view.honest, self.direction)
        if self.direction != "std":  # all have one length, so that the search's range suits updates of any size
            step = normalize(step, dim=0, eps=1e-30) * view.honest.std.norm()
        selects = isinstance(copy.defense, Krum | Bulyan) and all(each.keeps_senders for each in copy.defense.pre)
        attempt = copy.judge(partial(_chosen, view=view) if selects else None)
        harm = cache(lambda gamma: attempt(mean - gamma * step).harm)
        if selects:
            gamma = max(filter(harm, _walk(_START_TO_BE_CHOSEN, lambda tried: harm(tried[-1]) > 0)), default=0.0)
        else:  # the authors rise after any gain on the trial before. We keep the best trial, and they the last.
            walk = _walk(_START_TO_MOVE, lambda tried: len(tried) == 1 or harm(tried[-1]) > harm(tried[-2]))
            gamma = max(walk, key=harm)
        sent = attempt(mean - gamma * step)
        return Forgery(sent.rows, sent.state, {"agr_tailored.gamma": gamma})


def _chosen(result: Aggregate, view: View) -> bool:
    """All of the attackers, or none but them. Equal rows share their weight, so a positive one proves too little."""
    weights = np.asarray(result.weights) / (view.counts if view.honest.weighted and view.counts is not None else 1)
    own = np.arange(view.n) >= view.n - view.f if view.byzantine is None else view.byzantine
    return bool(weights[own].sum() >= view.f * weights[~own].max() * (1 - 1e-6))


def _walk(gamma: float, rises: Callable[[list[float]], bool]) -> list[float]:
    """The values tried, up or down by a stride that halves."""
    tried, stride = [], gamma
    while (stride := stride / 2) > _PRECISION:
        tried.append(gamma)
        gamma += stride if rises(tried) else -stride
    return tried
