"""Clients that do what the defence tells them: with the model that it hands them, in its way, and with a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.client import Client, Loss
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples
from fl_core.material.models.dense import Dense
from fl_core.material.models.network import Network
from fl_core.settings import Settings
from fl_core.training.clients import LocalClients
from fl_core.training.work import Job, Reply


def local_clients(settings: Settings, data: Dataset, shards: dict[int, np.ndarray], network: Network) -> LocalClients:
    return (DirectedClients if settings.defense.directs_clients else LocalClients)(settings, data, shards, network)


class DirectedClients(LocalClients):
    def collect(self, stack: Tensor) -> list[Reply]:
        jobs, defense = self._work.jobs, self._settings.defense
        self._used = dict.fromkeys((job.client for job in jobs), 0)
        if self._work.handout.wants_updates:
            super().collect(stack)
        asked = defense.overrides("client_report")
        reports = [defense.client_report(self._client(job, "report")) if asked else None for job in jobs]
        return [
            Reply(self._used[job.client], None if report is None else _numbers(report))
            for job, report in zip(jobs, reports, strict=True)
        ]

    def _compute(self, jobs: Sequence[Job], rows: Tensor) -> None:
        defense = self._settings.defense
        if self._dense and not defense.overrides("client_update") and not any(map(self._is_altered, jobs)):
            return self._compute_together(self._dense, jobs, rows)
        for job, row in zip(jobs, rows, strict=True):
            self._used[job.client] = 0  # a poisoned update is computed a second time, for the true momentum
            update = defense.client_update(self._client(job, "update"))
            if not isinstance(update, Tensor) or update.shape != row.shape:
                raise TypeError(f"client_update of {defense.name} must return a tensor of shape {tuple(row.shape)}")
            row.copy_(update.detach())

    def _compute_together(self, dense: Dense, jobs: Sequence[Job], rows: Tensor) -> None:
        """Usual updates, each from the model that its client was handed. It changes no bit."""
        work, training, clients = self._work, self._training, [job.client for job in jobs]
        x, y = self._train.x.numpy(), self._train.y.numpy()
        for own, planned in self._planner.alike(clients, work.round):
            models = torch.stack([work.handout.parameters_of(client, training.parameters) for client in clients[own]])
            dense.write_updates(models.numpy(), training.lr, x, y, planned, rows.numpy()[own])
            self._used |= dict.fromkeys(clients[own], sum(batch.shape[1] for batch in planned))

    def _client(self, job: Job, purpose: str) -> Client:
        work, y = self._work, self._train.y
        labels = y.index_select(0, torch.tensor(self._shards[job.client], device=y.device)).cpu()
        return _Client(
            number=job.client,
            round=work.round,
            parameters=work.handout.parameters_of(job.client, self._training.parameters),
            instructions=work.handout.instructions,
            network=self._network,
            labels=self._settings.attack.relabel(labels, self._network.classes) if self._is_altered(job) else labels,
            rng=stream(self._settings.seed, f"client's {purpose}", job.client, work.round),
            _home=self,
            _job=job,
        )

    def samples_of(self, client: Client, job: Job, positions: np.ndarray | None) -> Samples:
        shard = self._shards[job.client]
        samples = self._train.take(shard if positions is None else shard[np.asarray(positions)])
        self._used[job.client] += len(samples)
        samples = samples.to(self._network.device)
        if not self._is_altered(job):
            return samples
        return self._settings.attack.poison(samples, self._attacking(job, client.parameters))

    def update_of(self, client: Client, job: Job, chances: np.ndarray | Tensor | None, loss: Loss | None) -> Tensor:
        ((_, planned),) = self._planner.alike([job.client], client.round)
        if chances is not None:
            weights = np.asarray(chances, float)
            planned = [
                client.rng.choice(self._shards[job.client], each.shape, p=weights / weights.sum()) for each in planned
            ]
        self._used[job.client] += sum(each.size for each in planned)
        network = self._network.with_loss(loss) if loss else self._network
        training, rows = (
            replace(self._training, network=network, parameters=client.parameters),
            client.parameters.new_empty((1, len(client.parameters))),
        )
        if self._is_altered(job):
            self._train_altered(training, job, planned, rows)
        else:
            self._train_together(training, [job], planned, rows)
        return rows[0]


@dataclass(frozen=True)
class _Client(Client):
    _home: DirectedClients
    _job: Job

    def samples(self, positions: np.ndarray | None = None) -> Samples:
        return self._home.samples_of(self, self._job, positions)

    def update(self, *, chances: np.ndarray | Tensor | None = None, loss: Loss | None = None) -> Tensor:
        return self._home.update_of(self, self._job, chances, loss)


def _numbers(report: Tensor) -> np.ndarray:
    return torch.as_tensor(report).detach().flatten().float().cpu().numpy()
