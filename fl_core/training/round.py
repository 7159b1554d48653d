"""One round of federated training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.attack import Forgery
from fl_core.contracts.defense import Aggregate, Context
from fl_core.material.updates import Updates
from fl_core.material.updates.vectors import is_finite
from fl_core.settings import Settings
from fl_core.training.adversary import Adversary
from fl_core.training.cohorts import Cohort
from fl_core.training.server import Server
from fl_core.training.work import Clients, work_for


class Diverged(Exception):
    """The parameters or the loss are no longer finite. This is a result, not a failure."""


@dataclass(frozen=True)
class Played:
    cohort: Cohort
    honest_mean: Tensor | None
    """None in a round of attackers only."""
    forgery: Forgery | None
    received: Updates | None
    """None where the oracle is left with nothing."""
    context: Context
    aggregate: Aggregate


def play_round(settings: Settings, cohort: Cohort, clients: Clients, adversary: Adversary, server: Server) -> Played:
    instructions = adversary.prepare(cohort, server)
    clients.request(server.parameters, work_for(settings, cohort, instructions))
    context = server.prepare(cohort)
    stack = server.parameters.new_empty((len(cohort.senders), *server.parameters.shape))
    clients.collect(stack)

    honest, honest_mean, attackers = None, None, np.count_nonzero(cohort.byzantine)
    if attackers < len(cohort.senders):
        honest = server.stacked(stack, cohort.senders).subset(~cohort.byzantine)
        _require_finite(honest_mean := honest.average)
    forgery = adversary.forge(cohort, honest, stack, server) if attackers else None

    defense = settings.defense
    # Stacked anew, so that nothing the adversary has computed reaches the defence.
    received = honest if defense.omniscient else server.stacked(stack, cohort.senders, server.claims(cohort, forgery))
    aggregate = defense.apply(received, context) if received else Aggregate(torch.zeros_like(server.parameters))
    server.step(cohort.round, aggregate)
    _require_finite(server.parameters)
    return Played(cohort, honest_mean, forgery, received, context, aggregate)


def _require_finite(vector: Tensor) -> None:
    if not is_finite(vector):
        raise Diverged
