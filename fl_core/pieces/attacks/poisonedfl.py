"""Xie, Fang and Gong, "Model Poisoning Attacks to Federated Learning via Multi-Round Consistency", CVPR 2025."""

import math
from statistics import NormalDist

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View, in_trial
from fl_core.contracts.poisoning import Preparation, RoundStart
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.updates.geometry import norms

_DECAY, _LEAST_FACTOR = 0.7, 0.5
_QUANTILE = NormalDist().inv_cdf(0.99)


@register("poisonedfl")
class PoisonedFl(Attack):
    """Pushes each coordinate the same way in every round, so that small harms add up (Xie et al., 2025).

    It sees only the global models. Where they have not followed its signs for `period` rounds, it pushes less hard.
    """

    factor: float = Field(default=8, gt=0, description="c at first: its norm, as a multiple of the last global change")
    period: int = Field(default=50, ge=1, description="rounds between its tests of whether the model follows")

    def prepare(self, start: RoundStart) -> Preparation:
        model = start.own_data.parameters
        change = model - start.state.get("model", model)
        return Preparation({**start.state, "model": model, "change": change})

    def craft(self, view: View) -> Forgery:
        lr = in_trial(self, view.own_data).lr
        state = dict(view.state if "signs" in view.state else self._begun(view))
        if view.round - int(state["tested in"]) >= self.period:
            state |= _tested(state, view.round)
        change = state.pop("change")
        length = float(norms(change[None])[0])
        sizes = (change - length * _unit(state["sent"])).abs()  # what the honest clients did, as far as it can tell
        state["sent"] = float(state["factor"]) * length * state["signs"] * _unit(sizes)
        return Forgery(state["sent"] / -lr, state, {"poisonedfl.factor": float(state["factor"])})

    def _begun(self, view: View) -> State:
        """Its first test counts from its first attack, which a schedule may put off."""
        model = view.state["model"]
        return {
            **view.state,
            "signs": model.new_tensor(view.rng.choice([-1, 1], len(model))),
            "sent": torch.zeros_like(model),
            "factor": torch.tensor(self.factor, dtype=torch.float64),
            "tested at": model,
            "tested in": torch.tensor(view.round),
        }


def _tested(state: State, round: int) -> State:
    """The model follows if more coordinates moved with the signs than a coin would give in 99% of cases."""
    model, factor = state["model"], state["factor"]
    along = int(((model - state["tested at"]).sign() == state["signs"]).sum())
    follows = along >= (len(model) + _QUANTILE * math.sqrt(len(model))) / 2
    lowered = factor if follows or factor * _DECAY < _LEAST_FACTOR else factor * _DECAY
    return {"factor": lowered, "tested at": model, "tested in": torch.tensor(round)}


def _unit(vector: Tensor) -> Tensor:
    return vector / (float(norms(vector[None])[0]) or 1)
