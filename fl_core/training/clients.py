"""Clients, and the protocol through which a round reaches them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.probe import write_updates
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.batches import BatchOrder, augmented
from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network
from fl_core.settings import Settings

_MOST_DEVICE_BYTES = 10**9


@dataclass(frozen=True)
class Job:
    """One client's work in one round."""

    client: int
    row: int
    byzantine: bool


class Clients(Protocol):
    def request(self, parameters: Tensor, round: int, jobs: Sequence[Job]) -> None:
        """Start the jobs, which come in rising order of row. The server may do other work before it collects them."""

    def collect(self, stack: Tensor) -> None:
        """Write each requested job's update into its row of `stack`."""

    def export_state(self) -> State: ...

    def restore_state(self, state: State) -> None: ...


class LocalClients:
    """Clients that live in this process: all of a trial's, or those that share one actor."""

    def __init__(self, settings: Settings, data: Dataset, shards: dict[int, np.ndarray], network: Network) -> None:
        self._settings, self._network = settings, network
        self._train = Samples.sharing(data.x_train, data.y_train)
        if network.device.type == "cuda" and not settings.augment:  # augmentation is done on the CPU
            self._train, shards = _moved_if_small(self._train, shards, network.device)
        self._orders = {
            client: BatchOrder(shard, settings.batch_size, settings.seed, client) for client, shard in shards.items()
        }
        self._momentum: dict[str, Tensor] = {}

    def request(self, parameters: Tensor, round: int, jobs: Sequence[Job]) -> None:
        self._request = (parameters, round, jobs)

    def collect(self, stack: Tensor) -> None:
        jobs = self._request[2]
        in_place = jobs[-1].row == len(jobs) - 1
        rows = stack[: len(jobs)] if in_place else stack.new_empty((len(jobs), stack.shape[1]))
        self._compute(jobs, rows)
        if self._settings.client_momentum:
            self._apply_momenta(jobs, rows)
        if not in_place:
            stack[[job.row for job in jobs]] = rows

    def _compute(self, jobs: Sequence[Job], rows: Tensor) -> None:
        settings, (parameters, round, _) = self._settings, self._request
        # Made on demand: most models never draw, and a generator costs as much as a small gradient.
        rng_of = cache(lambda index: stream(settings.seed, "client", jobs[index].client, round))

        def batches(step: int) -> Samples:
            position = (round - 1) * settings.local_steps + step
            samples = self._train.take(np.concatenate([self._orders[job.client].indices(position) for job in jobs]))
            if settings.augment or any(job.byzantine for job in jobs):
                for index, batch in enumerate(samples.split(len(jobs))):
                    if jobs[index].byzantine:
                        batch.y.copy_(settings.attack.relabel(batch.y, self._network.classes))
                    if settings.augment:
                        batch.x.copy_(augmented(batch.x, rng_of(index)))
            return samples.to(self._network.device)

        write_updates(self._network, parameters, settings.lr_in(round), settings.local_steps, batches, rng_of, rows)

    def _apply_momenta(self, jobs: Sequence[Job], rows: Tensor) -> None:
        """False labels get a momentum of their own, or a client would go on sending them after it turns honest."""
        for job, row in zip(jobs, rows, strict=True):
            true, false = str(job.client), f"{job.client}/relabelled"
            earlier = self._momentum.pop(false, self._momentum.get(true))
            true_row = row
            if job.byzantine and self._settings.attack.relabels:
                self._momentum[false] = self._blend(row, earlier).clone()
                true_row = torch.empty_like(row)
                self._compute([replace(job, byzantine=False)], true_row[None])
            self._momentum[true] = self._blend(true_row, self._momentum.get(true)).clone()

    def _blend(self, row: Tensor, momentum: Tensor | None) -> Tensor:
        row *= 1 - self._settings.client_momentum
        return row if momentum is None else row.add_(momentum, alpha=self._settings.client_momentum)

    def export_state(self) -> State:
        return dict(self._momentum)

    def restore_state(self, state: State) -> None:
        own = [key for key in state if int(key.partition("/")[0]) in self._orders]
        self._momentum = {key: state[key].to(self._network.device) for key in own}


def _moved_if_small(
    train: Samples, shards: dict[int, np.ndarray], device: torch.device
) -> tuple[Samples, dict[int, np.ndarray]]:
    """Only these clients' samples, on the device, and their shards as indices into them."""
    owned = np.unique(np.concatenate(list(shards.values())))
    if len(owned) * train.x[0].nbytes > _MOST_DEVICE_BYTES:
        return train, shards
    return train.take(owned).to(device), {client: np.searchsorted(owned, shard) for client, shard in shards.items()}
