"""One round of federated training."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from fl_core.contracts.attack import Forgery
from fl_core.contracts.defense import Aggregate, Context
from fl_core.material.updates import Updates
from fl_core.settings import Settings
from fl_core.training.adversary import Adversary
from fl_core.training.clients import Clients
from fl_core.training.roles import Roles
from fl_core.training.server import Server


class Diverged(Exception):
    """The parameters or the loss are no longer finite. This is a result, not a failure."""


@dataclass(frozen=True)
class Played:
    roles: Roles
    honest_mean: Tensor
    forgery: Forgery | None
    received: Updates
    context: Context
    aggregate: Aggregate


def play_round(settings: Settings, roles: Roles, clients: Clients, adversary: Adversary, server: Server) -> Played:
    clients.request(server.parameters, roles.round, roles.jobs(settings))
    context = server.prepare(roles.round, roles.senders)
    stack = server.parameters.new_empty((len(roles.senders), len(server.parameters)))
    clients.collect(stack)

    honest = Updates(_rows(stack, ~roles.byzantine))
    _require_finite(honest.mean)
    forgery = None
    if roles.byzantine.any():
        forgery = adversary.forge(roles, honest, stack, context.probe, server.previous)
        forged = forgery.rows.expand(int(roles.byzantine.sum()), -1)
        for row, update in zip(np.flatnonzero(roles.byzantine), forged, strict=True):
            stack[row] = update

    received = honest if settings.defense.omniscient else Updates(stack)
    aggregate = settings.defense.apply(received, context)
    server.step(roles.round, aggregate)
    _require_finite(server.parameters)
    return Played(roles, honest.mean, forgery, received, context, aggregate)


def _rows(stack: Tensor, mask: np.ndarray) -> Tensor:
    """Without a copy in the usual case, where the chosen rows come first."""
    count = int(mask.sum())
    return stack[:count] if mask[:count].all() else stack[np.flatnonzero(mask)]


def _require_finite(vector: Tensor) -> None:
    if not math.isfinite(vector.sum()) and not vector.isfinite().all():  # the sum is the quick test
        raise Diverged
