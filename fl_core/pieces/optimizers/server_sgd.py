"""The server's plain step."""

from typing import ClassVar

import torch
from torch import Tensor

from fl_core.contracts.optimizers import Rates, ServerOptimizer
from fl_core.ground.registry import register
from fl_core.ground.state import State


@register("sgd")
class ServerSgd(ServerOptimizer):
    """A step of `server_lr` × `lr` along the aggregate, with `server_momentum` and then `weight_decay`."""

    takes_momentum: ClassVar[bool] = True

    def step(self, parameters: Tensor, update: Tensor, state: State, rates: Rates) -> tuple[Tensor, State]:
        direction = update
        if rates.momentum:
            direction = torch.lerp(update, state["velocity"] if state else torch.zeros_like(update), rates.momentum)
            state = {"velocity": direction}
        if rates.weight_decay:
            direction = torch.add(direction, parameters, alpha=rates.weight_decay)
        return torch.add(parameters, direction, alpha=-rates.lr * rates.server_lr), state
