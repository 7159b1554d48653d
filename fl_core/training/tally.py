"""Sums over the rounds since the last evaluation, and the rows that they become."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fl_core.material.updates.geometry import distance
from fl_core.training.round import Played

Row = dict[str, Any]


class Tally:
    def __init__(self, clients: int, assumed_f: int) -> None:
        self._assumed_f = assumed_f
        self._rounds = self._weighed_rounds = 0
        self._error: float | Tensor = 0.0
        self._byzantine, self._weights = np.zeros(clients), np.zeros(clients)
        self._turns: Counter[str] = Counter()
        self._probability: dict[tuple[str, str], float] = defaultdict(float)
        self._chosen: Counter[tuple[str, str]] = Counter()
        self._figures: dict[str, list[float]] = defaultdict(list)

    def add(self, played: Played) -> None:
        roles, aggregate = played.roles, played.aggregate
        self._rounds += 1
        self._error += _error_of(aggregate.vector, played.honest_mean)
        self._byzantine[roles.senders] += roles.byzantine
        self._figures["overrun_share"].append(float(roles.byzantine.sum() > self._assumed_f))
        if aggregate.weights is not None:
            self._weighed_rounds += 1
            self._weights[roles.senders] += aggregate.weights
        for player, move in (("server", aggregate), ("adversary", played.forgery)):
            if move is None:
                continue
            for name, value in move.metrics.items():
                self._figures[name].append(float(value))
            if choice := move.choice:
                self._turns[player] += 1
                self._chosen[player, choice.actions[choice.drawn]] += 1
                for action, probability in zip(choice.actions, choice.probabilities.tolist(), strict=True):
                    self._probability[player, action] += probability

    @property
    def aggregation_error(self) -> float | None:
        return float(self._error) / self._rounds if self._rounds else None

    def figures(self) -> dict[str, float]:
        return {name: float(np.mean(values)) for name, values in self._figures.items()}

    def choice_rows(self) -> list[Row]:
        return [
            {
                "player": player,
                "action": action,
                "probability": total / self._turns[player],
                "times_chosen": self._chosen[player, action],
            }
            for (player, action), total in self._probability.items()
        ]

    def client_rows(self) -> list[Row]:
        if not self._rounds:
            return []
        weighed = self._weighed_rounds == self._rounds
        return [
            {
                "client": client,
                "byzantine_share": float(self._byzantine[client] / self._rounds),
                "weight": float(self._weights[client] / self._rounds) if weighed else None,
            }
            for client in range(len(self._byzantine))
        ]


def _error_of(aggregate: Tensor, honest_mean: Tensor) -> float | Tensor:
    """On a GPU it stays there, so that the round need not wait for it."""
    if aggregate.is_cpu:
        return distance(aggregate, honest_mean)
    return torch.linalg.vector_norm(aggregate - honest_mean, dtype=torch.float64)
