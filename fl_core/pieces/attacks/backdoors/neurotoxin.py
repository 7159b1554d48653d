"""Zhang, Panda et al., "Neurotoxin: Durable Backdoors in Federated Learning", ICML 2022."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import View
from fl_core.contracts.backdoor import Delivery
from fl_core.contracts.poisoning import RoundStart
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.pieces.attacks.backdoors.backdoor import Backdoor, DeliveryOption


@register("masked")
class Masked(Delivery):
    """Avoids the coordinates that honest training moves most, which would undo the poison (Zhang et al., 2022)."""

    share: float = Field(default=0.05, gt=0, lt=1, description="of the coordinates, left at zero")
    ranking: Literal["gradient", "aggregate"] = Field(
        default="gradient", description="by a clean gradient on the attackers' samples, or by the last aggregate"
    )

    def plan(self, start: RoundStart) -> State:
        own = start.own_data
        busy = start.previous if self.ranking == "aggregate" else None
        if busy is None:
            busy = own.network.gradient(own.parameters, own.samples)
        trainable = busy[: own.network.layout.trainable_size]
        largest = trainable.abs().topk(round(self.share * len(trainable)), sorted=False).indices
        return {"avoided": torch.zeros_like(busy, dtype=torch.bool).index_fill_(0, largest, True)}

    def constrain(self, update: Tensor, plan: State, lr: float) -> Tensor:
        return update.masked_fill(plan["avoided"], 0)

    def send(self, rows: Tensor, plan: State, view: View) -> Tensor:
        """Again, since a client's momentum holds what earlier masks let through."""
        return rows.masked_fill(plan["avoided"], 0)


@register("neurotoxin")
class Neurotoxin(Backdoor):
    """A backdoor planted in the coordinates that honest clients seldom move, so that it lasts (Zhang et al., 2022)."""

    delivery: DeliveryOption = (Masked(),)
