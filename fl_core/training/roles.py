"""Who takes part in each round, and in which role."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from fl_core.contracts.schedule import Population
from fl_core.ground.streams import stream
from fl_core.settings import Settings
from fl_core.training.clients import Job


@dataclass(frozen=True)
class Roles:
    """Row i of the round's stack comes from client `senders[i]`, who is Byzantine where `byzantine[i]`."""

    round: int
    senders: np.ndarray
    byzantine: np.ndarray

    def jobs(self, settings: Settings) -> list[Job]:
        """A Byzantine client computes only if the attack wants its update or its momentum must stay current."""
        everyone = settings.attack.uses_own_updates or settings.client_momentum > 0
        rows = enumerate(zip(self.senders.tolist(), self.byzantine.tolist(), strict=True))
        return [Job(client, row, byzantine) for row, (client, byzantine) in rows if everyone or not byzantine]


def roles_by_round(settings: Settings) -> Iterator[Roles]:
    n = settings.clients
    population = Population(n, settings.byzantine, settings.rounds, stream(settings.seed, "roles"))
    masks = repeat(np.zeros(n, bool)) if settings.attack.harmless else settings.schedule.roles(population)
    sampling = stream(settings.seed, "sampling")
    for round, mask in enumerate(masks, start=1):
        everyone = settings.round_size == n
        senders = np.arange(n) if everyone else np.sort(sampling.choice(n, settings.round_size, replace=False))
        yield Roles(round, senders, mask[senders])
