"""Clients, and the protocol through which a round reaches them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fl_core.data.base import Dataset
from fl_core.data.batches import BatchOrder, augmented
from fl_core.data.samples import Samples
from fl_core.models.network import Network
from fl_core.probe import write_updates
from fl_core.settings import Settings
from fl_core.state import State
from fl_core.streams import stream


@dataclass(frozen=True)
class Job:
    """One client's work in one round."""

    client: int
    row: int
    byzantine: bool


class Clients(Protocol):
    def request(self, parameters: Tensor, round: int, jobs: Sequence[Job]) -> None:
        """Start the jobs. The server may do other work before it collects them."""

    def collect(self, stack: Tensor) -> None:
        """Write each requested job's update into its row of `stack`."""

    def export_state(self) -> State: ...

    def restore_state(self, state: State) -> None: ...


class LocalClients:
    """Clients that live in this process: all of a trial's, or those that share one actor."""

    def __init__(
        self, settings: Settings, data: Dataset, shards: dict[int, np.ndarray], network: Network
    ) -> None:
        self._settings, self._network = settings, network
        self._train = Samples.sharing(data.x_train, data.y_train)
        self._orders = {
            client: BatchOrder(shard, settings.batch_size, settings.seed, client)
            for client, shard in shards.items()
        }
        self._momentum: dict[str, Tensor] = {}

    def request(self, parameters: Tensor, round: int, jobs: Sequence[Job]) -> None:
        self._request = (parameters, round, jobs)

    def collect(self, stack: Tensor) -> None:
        settings, (parameters, round, jobs) = self._settings, self._request
        rngs = [stream(settings.seed, "client", job.client, round) for job in jobs]

        def batch(index: int, step: int) -> Samples:
            job = jobs[index]
            indices = self._orders[job.client].indices((round - 1) * settings.local_steps + step)
            samples = self._train.take(indices).to(self._network.device)
            if job.byzantine:
                samples = Samples(samples.x, settings.attack.relabel(samples.y, self._network.classes))
            return augmented(samples, rngs[index]) if settings.augment else samples

        rows = [stack[job.row] for job in jobs]
        write_updates(
            self._network, parameters, settings.lr_in(round), settings.local_steps, batch, rngs, rows
        )
        if settings.client_momentum:
            for job, row in zip(jobs, rows, strict=True):
                # A fresh tensor, so that an exported state is never changed afterwards.
                momentum = row * (1 - settings.client_momentum)
                if (previous := self._momentum.get(str(job.client))) is not None:
                    momentum.add_(previous, alpha=settings.client_momentum)
                self._momentum[str(job.client)] = momentum
                row.copy_(momentum)

    def export_state(self) -> State:
        return dict(self._momentum)

    def restore_state(self, state: State) -> None:
        device: torch.device = self._network.device
        self._momentum = {
            client: value.to(device) for client, value in state.items() if int(client) in self._orders
        }
