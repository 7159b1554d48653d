"""Cao, Zhang, Jia and Gong, "FLCert: Provably Secure Federated Learning against Poisoning Attacks", 2022."""

from dataclasses import replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import one_hot

from fl_core.contracts.client import Handout
from fl_core.contracts.defense import Aggregate, Context, Defense
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.ground.state import nest, part
from fl_core.ground.streams import stream
from fl_core.material.updates import Updates
from fl_core.material.updates.vectors import is_finite
from fl_core.pieces.defenses.committee.pooling import can_win, require_majority
from fl_core.pieces.defenses.committee.voters import Voters

_TO_LOGITS = 4.0


@register("flcert")
class FlCert(Defense):
    """Disjoint groups of clients each train a model by FedAvg, and the models vote (FLCert-D; Cao et al., 2022).

    It proves a floor under its accuracy. The groups are of equal size, where the paper's hash leaves that to chance.
    """

    needs_classes: ClassVar[bool] = True
    weighting = "Each group's mean weighs its clients by their samples, and every group has one vote."

    groups: int | None = Field(default=None, ge=1, description="default half of the clients, and at least 2f + 1")

    def check_population(self, clients: int, total_f: int) -> None:
        if self.groups and self.groups > clients:
            raise Infeasible(f"{self.name}: groups = {self.groups} is not allowed: it must be <= clients = {clients}")
        require_majority(self.name, self._count(clients, total_f), total_f, "groups")

    def hand_out(self, context: Context) -> Handout:
        assert context.clients
        count = self._count(context.clients, context.total_f or 0)
        models = context.state.get("models", context.probe.parameters.expand(count, -1))
        return Handout(models, _groups(context.clients, count).copy())

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        handout, step, state = context.handout, context.probe.server, dict(context.state)
        assert step and handout.models is not None and handout.model_of is not None
        state["models"], groups = handout.models.clone(), handout.model_of[updates.senders]
        for group in np.unique(groups):
            optimizer = replace(step, state=part(f"optimizer {group}", context.state))
            model, memory = optimizer.take(handout.models[group], updates.subset(groups == group).average)
            if is_finite(model):  # some models raise on NaN, which would end the run of all groups
                state["models"][group] = model
                state |= nest(f"optimizer {group}", memory)
        return Aggregate(torch.zeros_like(context.probe.parameters), state=state)

    def deployed_module(self, context: Context) -> nn.Module:
        handout = self.hand_out(context)
        assert handout.models is not None and handout.model_of is not None
        return Vote([context.probe.network.predictor_at(model) for model in handout.models], handout.model_of)

    def _count(self, clients: int, total_f: int) -> int:
        return self.groups or min(max(clients // 2, 2 * total_f + 1), clients)


class Vote(Voters):
    """Its logits are in proportion to the votes. `group_of` has each client's member."""

    def __init__(self, members: list[nn.Module], group_of: np.ndarray) -> None:
        super().__init__()
        self.members, self._group_of = nn.ModuleList(members), group_of

    def forward(self, x: Tensor) -> Tensor:
        return self.votes_to_answer(x).sum(dim=0) * (_TO_LOGITS / len(self.members))

    def possible_answers(self, x: Tensor, attackers: np.ndarray) -> Tensor:
        clean = np.setdiff1d(np.arange(len(self.members)), self._group_of[attackers])
        sure = self.votes_to_certify(x)[clean].sum(dim=0)
        return can_win(sure, sure + len(self.members) - len(clean))

    def votes(self, x: Tensor) -> Tensor:
        logits = torch.stack([member(x.clone()) for member in self.members])
        return one_hot(logits.argmax(dim=2), logits.shape[2])


@lru_cache(maxsize=8)
def _groups(clients: int, count: int) -> np.ndarray:
    return stream(0, "flcert's groups").permutation(clients) % count
