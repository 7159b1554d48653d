"""A trial, advanced from one evaluation to the next."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from fl_core.ground.errors import InputError
from fl_core.ground.state import nest, part
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.divergence import public_divergence
from fl_core.material.data.public import public_set
from fl_core.material.data.samples import Samples
from fl_core.material.data.split import split_data
from fl_core.material.models.network import Network
from fl_core.settings import Settings
from fl_core.training import checkpoint
from fl_core.training.adversary import Adversary
from fl_core.training.clients import Clients, LocalClients
from fl_core.training.evaluation import Score, evaluate, score_of_diverged
from fl_core.training.result import TrialResult
from fl_core.training.roles import roles_by_round
from fl_core.training.round import Diverged, Played, play_round
from fl_core.training.server import Server
from fl_core.training.tally import Tally


def build_network(settings: Settings, data: Dataset, device: torch.device) -> Network:
    if settings.augment and len(data.shape) != 3:
        raise InputError(f"augment = true needs images, but the samples have shape {data.shape}")
    return Network(settings.model, data.shape, data.classes, settings.seed, device)


class Trial:
    """`connect` turns the clients' shards into `Clients`; by default they live in this process."""

    def __init__(
        self,
        settings: Settings,
        data: Dataset,
        device: torch.device,
        connect: Callable[[dict[int, np.ndarray]], Clients] | None = None,
    ) -> None:
        started = time.perf_counter()
        settings.check()
        self.settings = settings
        self._network = build_network(settings, data, device)
        split = split_data(settings, data)
        public = public_set(settings, data, split.shards)
        self._train = Samples.sharing(data.x_train, data.y_train)
        self._test = Samples.sharing(data.x_test, data.y_test).to(device)
        self._validation = self._train.take(split.validation).to(device)
        self._shards = split.shards
        shards = dict(enumerate(split.shards))
        self._clients = connect(shards) if connect else LocalClients(settings, data, shards, self._network)
        self._server = Server(settings, self._network, public)
        self._adversary = Adversary(settings, self._train, split.shards, device)
        self._roles = roles_by_round(settings)
        self.round = 0
        self.result = TrialResult(settings.rounds, len(public.samples), self._network.device_name)
        if settings.defense.needs_public_data:
            divergence = public_divergence(public.samples.y.numpy(), data, split.shards)
            self.result.metrics.append({"round": 0, "name": "public.kl_divergence", "value": divergence})
        self.result.seconds = time.perf_counter() - started

    @property
    def finished(self) -> bool:
        return self.result.status != "running"

    def advance(self) -> None:
        """Train up to the next evaluation, and record it."""
        started = time.perf_counter()
        goal = self._next_evaluation()
        tally = self._new_tally()
        try:
            played = self._train_until(goal, tally)
            held_out = (self._test, self._validation)
            scores = [evaluate(self._network, self._server.parameters, part) for part in held_out if len(part)]
            self._record(tally, scores, self._diagnose(played))
            if self.round == self.settings.rounds:
                self.result.status = "completed"
        except Diverged:
            self._carry_divergence(goal, tally)
        self.result.seconds += time.perf_counter() - started

    def checkpoint(self) -> bytes:
        """Everything needed to go on from the last evaluation with the same bits."""
        state = (
            nest("server", self._server.export_state())
            | nest("adversary", self._adversary.memory)
            | nest("clients", self._clients.export_state())
        )
        return checkpoint.encode(self.result, state)

    def restore(self, content: bytes) -> None:
        result, state = checkpoint.decode(content, self._network.device)
        result.note_devices([self._network.device_name])
        self.result = result
        self._server.restore_state(part("server", state))
        self._adversary.memory = part("adversary", state)
        self._clients.restore_state(part("clients", state))
        self.round = result.rounds[-1]["round"] if result.rounds else 0
        self._roles = islice(roles_by_round(self.settings), self.round, None)

    def _train_until(self, goal: int, tally: Tally) -> Played:
        started = time.perf_counter()
        try:
            while True:
                self.round += 1
                played = play_round(self.settings, next(self._roles), self._clients, self._adversary, self._server)
                tally.add(played)
                self.result.detection.add(played.aggregate.weights, played.roles.byzantine)
                if self.round == goal:
                    return played
                del played  # or its stack would stay in memory through the next round
        finally:
            self.result.train_seconds += time.perf_counter() - started

    def _diagnose(self, played: Played) -> dict[str, float]:
        def true_gradient() -> Tensor:
            """Of the round's honest clients' mean loss, on all of their data."""
            parameters, device = played.context.probe.parameters, self._network.device
            honest = played.roles.senders[~played.roles.byzantine]
            shards = (self._train.take(self._shards[client]).to(device) for client in honest)
            return torch.stack([self._network.gradient(parameters, shard) for shard in shards]).mean(dim=0)

        context = replace(played.context, rng=stream(self.settings.seed, "diagnostics", self.round))
        return self.settings.defense.diagnose(played.received, context, true_gradient)

    def _carry_divergence(self, goal: int, tally: Tally) -> None:
        self.result.status, self.result.diverged_round = "diverged", self.round
        scores = [score_of_diverged(part) for part in (self._test, self._validation) if len(part)]
        self.round = goal
        self._record(tally, scores, {})
        while self.round < self.settings.rounds:
            self.round = self._next_evaluation()
            self._record(self._new_tally(), scores, {})

    def _record(self, tally: Tally, scores: list[Score], diagnostics: dict[str, float]) -> None:
        test, *validation = scores
        result, when = self.result, {"round": self.round}
        result.rounds.append(
            {
                **when,
                "test_accuracy": test.accuracy,
                "test_loss": test.loss,
                "worst_class_accuracy": test.worst_class_accuracy,
                "validation_accuracy": validation[0].accuracy if validation else None,
                "aggregation_error": tally.aggregation_error,
            }
        )
        result.choices += [when | row for row in tally.choice_rows()]
        result.clients += [when | row for row in tally.client_rows()]
        result.metrics += [
            {**when, "name": name, "value": value} for name, value in (tally.figures() | diagnostics).items()
        ]

    def _next_evaluation(self) -> int:
        return min(self.round + self.settings.eval_every, self.settings.rounds)

    def _new_tally(self) -> Tally:
        return Tally(self.settings.clients, self.settings.assumed_f)
