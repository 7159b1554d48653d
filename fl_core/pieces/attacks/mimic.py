"""Karimireddy, He and Jaggi, "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022."""

from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn.functional import normalize

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import register


@register("mimic")
class Mimic(CraftedAttack):
    """Copies one honest client, so that its data counts too much (Karimireddy et al., 2022).

    During the warm-up it tracks the direction in which the honest updates vary most, and copies the client that
    lies farthest along it; then it keeps that client. In a round where the target is not among the honest updates
    that it sees, it copies the farthest of those (for a fixed target, the first).
    """

    target: int | None = Field(default=None, ge=0, description="the client to copy; default learned")
    warmup: int = Field(default=100, ge=1, description="rounds of learning; the paper takes one epoch")

    @model_validator(mode="after")
    def _no_idle_options(self) -> Self:
        if self.target is not None and "warmup" in self.changed():
            raise InputError("warmup would have no effect with a fixed target")
        return self

    def check(self, n: int, f: int) -> None:
        if self.target is not None and self.target >= n:
            raise Infeasible(f"mimic needs target = {self.target} to be below n = {n}")

    def craft(self, view: View) -> Forgery:
        senders = np.arange(view.honest.n) if view.senders is None else view.senders
        if view.senders is None and (self.target or 0) >= view.honest.n:
            raise Infeasible(f"mimic needs target = {self.target} to be one of the {view.honest.n} honest rows")
        state = dict(view.state)
        if self.target is None and int(state.get("seen", 0)) < self.warmup:
            state = _learn(view)
            state["target"] = torch.tensor(senders[_farthest(view, state)])
        matches = np.flatnonzero(senders == (int(state["target"]) if self.target is None else self.target))
        row = matches[0] if len(matches) else _farthest(view, state) if state else 0
        return Forgery(view.honest.row(row), state, {"mimic.target": senders[row]})


def _learn(view: View) -> dict[str, Tensor]:
    """One step of streaming PCA (Oja's rule)."""
    rows, seen = view.honest.rows, int(view.state.get("seen", 0))
    if seen:
        centre, direction = torch.lerp(view.state["centre"], view.honest.mean, 1 / (seen + 1)), view.state["direction"]
    else:
        centre, direction = view.honest.mean, rows.new_tensor(view.rng.standard_normal(view.honest.d))
    centred = rows - centre
    # The pull is normalised so that the step does not depend on the updates' scale.
    pull = normalize((centred @ direction) @ centred, dim=0, eps=1e-30)
    direction = normalize(torch.lerp(direction, pull, 1 / (seen + 1)), dim=0)
    return {"centre": centre, "direction": direction, "seen": torch.tensor(seen + 1)}


def _farthest(view: View, state: dict[str, Tensor]) -> int:
    """A principal direction has no sign, so either end counts."""
    return int(((view.honest.rows - state["centre"]) @ state["direction"]).abs().argmax())
