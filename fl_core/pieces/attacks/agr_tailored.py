"""Shejwalkar and Houmansadr, "Manipulating the Byzantine", NDSS 2021."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import Attack, Forgery, View
from fl_core.contracts.defense import Aggregate, Defense, Rule
from fl_core.ground.registry import ByName, register
from fl_core.material.updates.geometry import distance
from fl_core.pieces.rules.bulyan import Bulyan
from fl_core.pieces.rules.krum import Krum
from fl_core.pieces.rules.mean import Mean

_START_TO_BE_CHOSEN, _START_TO_MOVE, _PRECISION = 3.0, 10.0, 1e-5


@register("agr_tailored")
class AgrTailored(Attack):
    """The honest mean less γ times a direction, with γ sought on a copy of the rule (Shejwalkar and Houmansadr, 2021).

    Against Krum, multi-Krum and Bulyan, γ is the largest at which the attackers are chosen. Against any other defence
    it is the one that moves the aggregate furthest from the honest mean. AGR stands for aggregation rule.
    """

    against: Annotated[Rule, ByName] | Literal["actual"] = Field(
        default="actual", description="the rule that it expects; actual: the defence in use"
    )
    direction: Literal["std", "unit", "sign"] = Field(
        default="std", description="the standard deviation, or the honest mean or its sign, at the deviation's length"
    )

    def check_target(self, defense: Defense, n: int, assumed_f: int) -> None:
        self._target(defense).check(n, assumed_f)

    def craft(self, view: View) -> Forgery:
        defense, mean, step = self._target(view.defense), view.honest.mean, self._step(view)
        server = view.as_server(view.state)
        server = replace(server, state=defense.prepare(view.n, server))
        seed = int(view.rng.integers(2**63))  # the copy draws the same numbers in each trial

        def outcomes(gamma: float) -> list[tuple[float, Aggregate]]:
            stack = view.received(mean - gamma * step)
            return defense.outcomes(stack, replace(server, rng=np.random.default_rng(seed)))

        def harm(gamma: float) -> float:
            return sum(share * distance(result.vector, mean) for share, result in outcomes(gamma))

        if isinstance(defense, Krum | Bulyan) and all(each.keeps_senders for each in defense.pre):
            gamma = _largest(lambda gamma: _chosen(outcomes(gamma)[0][1], view))
        else:
            gamma = _most_harmful(harm)
        return Forgery(mean - gamma * step, outcomes(gamma)[0][1].state, {"agr_tailored.gamma": gamma})

    def _target(self, defense: Defense | None) -> Defense:
        if isinstance(self.against, Rule):
            return self.against
        if defense is None:
            raise self.needs_trial()
        return Mean() if defense.omniscient else defense

    def _step(self, view: View) -> Tensor:
        """All three have one length, so that the search's fixed range suits updates of any size."""
        honest = view.honest
        if self.direction == "std":
            return honest.std
        direction = honest.mean.sign() if self.direction == "sign" else honest.mean
        return normalize(direction, dim=0, eps=1e-30) * honest.std.norm()


def _chosen(result: Aggregate, view: View) -> bool:
    """All of the attackers, or none but them. Equal rows share their weight, so a positive one proves too little."""
    weights = np.asarray(result.weights) / (view.counts if view.honest.weighted and view.counts is not None else 1)
    own = np.arange(view.n) >= view.n - view.f if view.byzantine is None else view.byzantine
    return bool(weights[own].sum() >= view.f * weights[~own].max() * (1 - 1e-6))


def _strides(start: float) -> Iterator[float]:
    while (start := start / 2) > _PRECISION:
        yield start


def _largest(succeeds: Callable[[float], bool]) -> float:
    gamma, best = _START_TO_BE_CHOSEN, 0.0
    for stride in _strides(gamma):
        best, gamma = (gamma, gamma + stride) if succeeds(gamma) else (best, gamma - stride)
    return best


def _most_harmful(harm: Callable[[float], float]) -> float:
    """The authors' walk, which rises after any gain on the trial before. We keep its best trial, not its last."""
    gamma, last, tried = _START_TO_MOVE, -1.0, {}
    for stride in _strides(gamma):
        found = tried[gamma] = harm(gamma)
        gamma, last = gamma + (stride if found > last else -stride), found
    return max(tried, key=tried.__getitem__)
