"""Two Exp3 players (Auer et al., 2002) facing each other, as in RobustTailor's Algorithms 2 and 5."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Bandit:
    """One player: its number of actions, its λ and its λ̃."""

    actions: int
    exploration: float
    rate: float

    @classmethod
    def lemma3(cls, actions: int, steps: int) -> "Bandit":
        """As the lemma prints them. `play` divides a rate by the actions, so the lemma's bound does not follow."""
        size = math.sqrt(math.log(actions) / (steps * actions))
        return cls(actions, size, size)


def play(
    loss: Callable[[int, int], float], server: Bandit, adversary: Bandit, steps: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each player's strategy, averaged over the steps. The server minimises `loss`, which must be finite."""
    # Plain lists, since a step on so few numbers costs less than one NumPy call.
    rule_logs, attack_logs = [0.0] * server.actions, [0.0] * adversary.actions
    rule_history, attack_history = [], []
    for rule_draw, attack_draw in rng.random((steps, 2)).tolist():
        p, q = _strategy(rule_logs, server), _strategy(attack_logs, adversary)
        rule, attack = _draw(p, rule_draw), _draw(q, attack_draw)
        value = loss(rule, attack)
        rule_logs[rule] -= server.rate * value / (p[rule] * server.actions)
        attack_logs[attack] += adversary.rate * value / (q[attack] * adversary.actions)
        rule_history.append(p)
        attack_history.append(q)
    return np.mean(rule_history, axis=0), np.mean(attack_history, axis=0)


def _strategy(log_weights: list[float], player: Bandit) -> list[float]:
    largest = max(log_weights)
    weights = [math.exp(value - largest) for value in log_weights]
    scale, floor = (1 - player.exploration) / sum(weights), player.exploration / player.actions
    return [scale * weight + floor for weight in weights]


def _draw(probabilities: list[float], uniform: float) -> int:
    for action, probability in enumerate(probabilities):
        uniform -= probability
        if uniform < 0:
            return action
    return probabilities.index(max(probabilities))  # the sum fell short of 1 by rounding
