"""An attacker that searches in every round, against its own copy of the defence (ours)."""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Forgery, View, in_trial
from fl_core.ground.registry import register
from fl_core.ground.state import part, with_part
from fl_core.pieces.attacks.defense_copy import DefenseCopy
from fl_core.pieces.attacks.general.aimed import Aimed
from fl_core.pieces.attacks.general.ingredients import Ingredients, unit

# A plan has a row for each half of the attackers: which honest update it copies, the logarithm of a factor on the
# whole, and then the weights of that copy, the honest mean, its two spreads, and the harmful direction in two shapes.
_COPIED, _SCALE, _COVER, _MEAN, _HARM, _WIDTH = 0, 1, 2, 3, 6, 8
_LARGEST = 30.0
_STAND_IN_SAMPLES = 50


@register("optimizing")
class Optimizing(Aimed):
    """Tries several sets of updates on a copy of the defence in each round, and sends the most harmful (ours).

    Each half of the attackers mixes an honest update, the honest mean and spread, and the direction of the harm. It
    tries last round's mix, changes to it and a new one. The harm is a loss on the attackers' own samples after the
    server's step. The copy has a memory of its own, and those samples in place of the public set.
    """

    harm: Literal["accuracy", "class", "backdoor"] = Field(default="accuracy", description="what it aims at")
    trials: int = Field(default=4, ge=2, le=1000, description="sets of updates tried in a round")

    @property
    def plants(self) -> bool:
        return self.harm == "backdoor"

    @property
    def needs_victims(self) -> bool:
        return self.harm == "class"

    def craft(self, view: View) -> Forgery:
        found, rng = self.ingredients(view), view.rng
        samples = found.balanced(_STAND_IN_SAMPLES)
        stand_in = replace(found.own, samples=samples, donors=[np.arange(len(samples))])
        own = replace(view, state=part("defense", view.state), public=stand_in)
        copy, basis = DefenseCopy(in_trial(self, view.defense), own), self._basis(found)
        attempt = copy.judge(lambda result: self._harm_of(result.vector, found))
        plan = view.state["plan"].cpu().numpy() if "plan" in view.state else _new_plan(rng)
        best = attempt(_rows(plan, basis, view))
        for index in range(1, self.trials):
            other = _new_plan(rng) if (index + view.round) % 3 == 0 else _changed(plan, rng)
            if (tried := attempt(_rows(other, basis, view))).harm > best.harm:
                plan, best = other, tried
        return Forgery(best.rows, with_part("defense", best.state, view.state) | {"plan": torch.from_numpy(plan)})

    def _basis(self, found: Ingredients) -> Tensor:
        honest = found.honest
        name, sign = {"accuracy": ("gradient", -1), "class": ("relabeled", 1), "backdoor": ("backdoor", 1)}[self.harm]
        harmful = unit(found.direction(name)) * (sign * found.norm)
        spreads = honest.std, honest.std * honest.mean.sign()
        return torch.stack([honest.mean, *spreads, harmful, found.shaped(harmful, "signs")])

    def _harm_of(self, aggregate: Tensor, found: Ingredients) -> float:
        if self.harm != "backdoor":
            return found.own.loss_after(aggregate, found.victims if self.harm == "class" else found.batch)
        # A wrecked model has no backdoor, so the plain loss counts too.
        return -found.own.loss_after(aggregate, found.marked) - found.own.loss_after(aggregate, found.batch)


def _rows(plan: np.ndarray, basis: Tensor, view: View) -> Tensor:
    halves = plan[np.arange(view.f) * 2 // view.f]
    weights = basis.new_tensor(halves[:, _COVER:] * np.exp(halves[:, _SCALE, None]))
    covers = view.honest.rows[(halves[:, _COPIED] * view.honest.n).astype(int)]
    return weights[:, 1:] @ basis + weights[:, :1] * covers


def _new_plan(rng: np.random.Generator) -> np.ndarray:
    plan = np.zeros((2, _WIDTH))
    for half in plan:
        half[_COPIED], half[rng.choice([_COVER, _MEAN])] = rng.random(), rng.random() < 0.8
        pushed = rng.choice([_MEAN, _MEAN + 1, _MEAN + 2, _HARM, _HARM, _HARM + 1])
        half[pushed] += rng.lognormal(-0.5, 1) * (1 if pushed >= _HARM else -1)
        half[_SCALE] = rng.normal(0, 2) * (rng.random() < 0.2)
    return plan[[0, 0]] if rng.random() < 0.5 else plan


def _changed(plan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    step = np.zeros(_WIDTH)
    if rng.random() < 0.15:
        step[_COPIED] = rng.random()
    else:
        step[rng.integers(_SCALE, _WIDTH, 2)] = rng.normal(0, rng.choice([0.1, 0.3, 1]), 2)
    changed = plan + np.outer([[1, 1], [1, 1], [1, 0], [0, 1]][rng.integers(4)], step)
    changed[:, _COPIED] %= 1
    return changed.clip(-_LARGEST, _LARGEST)
