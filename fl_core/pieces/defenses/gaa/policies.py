"""What GAA observes in a round, and the policies that turn it into logits. All small tensors, in float64."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from fl_core.contracts.probe import Probe
from fl_core.ground.state import State
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import shrinkage, to_numpy

_TINY = 1e-12  # keeps the logarithm of a zero entry finite

_DECAYS = np.array([[0.0], [0.6], [0.95]])  # the last round, the last few, the long run
# For each decay the weights of agreement with the QV gradient, the parameters, the swing and the peers; then the bias.
_DIRECTION_PRIOR = (0.0, 0.0, 0.0, 1.0, 0.5, 1.5, 1.5, 2.0, 2.0, 8.0, 30.0, 18.0, -4.0)
_LIKENESS_PRIOR = (25.0, -1.0, -12.0)  # likeness, the logarithm of the relative norm, the bias
_LIKENESS_COLUMNS = 8000
_MOTION = {"recent": 0.4, "course": 0.02}  # the rates of two running means of the steps
_QV_PARTS = 10
_CLIP = 2  # in median norms


@dataclass(frozen=True)
class ReceivedRound:
    """A round as the server sees it. `updates` are all finite; row i is from the worker in `slots[i]`."""

    updates: Updates
    slots: np.ndarray
    workers: int
    probe: Probe
    qv: Samples
    rng: np.random.Generator
    previous: Tensor | None

    def by_worker(self, values: np.ndarray) -> np.ndarray:
        """Per-row values, in the workers' slots; zero for a worker that sent nothing usable."""
        placed = np.zeros((self.workers, *values.shape[1:]))
        placed[self.slots] = values
        return placed


@dataclass(frozen=True)
class Observation:
    features: np.ndarray
    scales: np.ndarray
    """What each row is multiplied by before it is weighed."""
    history: State
    """Handed back in the next round."""


class Policy(Protocol):
    def initial(self, workers: int) -> Tensor: ...

    def observe(self, current: ReceivedRound, history: State) -> Observation: ...

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        """`alpha` is the last round's weights."""


class PaperPolicy:
    """A linear layer over 3n + 2 inputs. It starts uniform, and in effect learns a reputation for each slot."""

    def initial(self, workers: int) -> Tensor:
        return torch.zeros(workers, 3 * workers + 3, dtype=torch.float64)  # the last column is the bias

    def observe(self, current: ReceivedRound, history: State) -> Observation:
        return Observation(current.by_worker(_summaries(current.updates)), np.ones(current.updates.n), {})

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        inputs = torch.cat([features.T.flatten(), torch.stack([mean_parameter, loss]), alpha])
        return policy[:, :-1] @ inputs + policy[:, -1]


class AgreementPolicy:
    """One scorer for all workers (ours), so that what it learns survives a change of roles.

    A weight is the product of two logistic gates. Does this update look like a gradient of this model at all?
    Did this worker's earlier updates point the right way? The present update's direction is left out on purpose:
    picking the updates that happen to suit a few QV samples overfits them, and the QV loss then hides the harm.
    """

    def initial(self, workers: int) -> Tensor:
        return torch.tensor([*_DIRECTION_PRIOR, *_LIKENESS_PRIOR], dtype=torch.float64)

    def observe(self, current: ReceivedRound, history: State) -> Observation:
        updates = current.updates
        signs = to_numpy(history["signs"]).copy() if history else np.zeros((current.workers, len(_DECAYS), 4))
        past = signs[current.slots]
        swing, motion = _swing(current.previous, history)
        reference = _qv_direction(current)
        likeness = _likeness(updates, reference)
        likeness /= likeness.max() + _TINY
        reputation = np.tanh(past[:, 1].sum(axis=1) / 2)
        agreement = _agreement(current, reference, swing, likeness > 0.5, reputation)
        signs[current.slots] = _DECAYS * past + (1 - _DECAYS) * agreement[:, None]

        radius = float(np.median(updates.norms))
        excess = np.log((updates.norms + _TINY) / (radius + _TINY)).clip(0, 10)
        ones = np.ones(updates.n)
        # Squared, so that a long record counts much where it is consistent, and little where roles keep changing.
        record = past[:, 2] * np.abs(past[:, 2])
        features = np.column_stack([past[:, 0], past[:, 1], record, ones, likeness, excess, ones])
        scales = shrinkage(updates.norms, _CLIP * radius)
        return Observation(current.by_worker(features), scales, {"signs": torch.from_numpy(signs), **motion})

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        gates = (features * policy).split([len(_DIRECTION_PRIOR), len(_LIKENESS_PRIOR)], dim=1)
        return logsigmoid(gates[0].sum(dim=1)) + logsigmoid(gates[1].sum(dim=1))


def _qv_direction(current: ReceivedRound) -> Tensor:
    """The sum of unit gradients on parts of the QV set. In the plain gradient, one hard sample drowns the rest."""
    probe, parts = current.probe, min(len(current.qv), _QV_PARTS)
    samples = current.qv.take(current.rng.permutation(len(current.qv))[: len(current.qv) // parts * parts])
    rows = probe.parameters.new_empty((parts, len(probe.parameters)))
    probe.network.write_gradients(probe.parameters, samples, lambda _: current.rng, rows)
    gradients = Updates(rows)
    return gradients.weighted_sum(1 / (gradients.norms + _TINY))


def _swing(previous: Tensor | None, history: State) -> tuple[Tensor | None, State]:
    """How the last few steps have left the long-run course, and the running means behind that."""
    if previous is None:
        return None, {}
    count = history.get("steps", torch.tensor(0)) + 1
    recent, course = (
        torch.lerp(history.get(name, previous), previous, max(rate, 1 / int(count))) for name, rate in _MOTION.items()
    )
    settled = count * _MOTION["course"] >= 1  # before that, the loss may well curve downwards
    return course - recent if settled else None, {"steps": count, "recent": recent, "course": course}


def _agreement(
    current: ReceivedRound,
    reference: Tensor,
    swing: Tensor | None,
    plausible: np.ndarray,
    reputation: np.ndarray,
) -> np.ndarray:
    """`(n, 4)`: four signs that a row points the right way, each scaled to a root mean square of 1."""
    updates, parameters = current.updates, current.probe.parameters

    def scaled(values: np.ndarray) -> np.ndarray:
        values = values * plausible
        return values / (np.sqrt((values**2).sum() / max(plausible.sum(), 1)) + _TINY)

    with_qv = scaled(updates.cosines(reference))
    # While scaling the model up would lower the loss, true gradients oppose the parameters, with little noise.
    underconfident = float(reference @ parameters) < 0
    with_model = -scaled(updates.cosines(parameters)) if underconfident else np.zeros(updates.n)
    # The loss curves upwards, so a true gradient grows along the swing and pulls the model back. This needs no labels.
    with_swing = np.zeros(updates.n) if swing is None else scaled(updates.cosines(swing))
    # A negated gradient tells as much as a true one, so every peer votes, with the sign that it has earned.
    votes = (with_qv / 2 + with_model + with_swing + reputation) * plausible
    consensus = updates.weighted_sum(np.divide(votes, updates.norms, out=np.zeros(updates.n), where=plausible))
    with_peers = scaled(updates.cosines(consensus) * float(consensus.norm()) - votes)
    return np.column_stack([with_qv, with_model, with_swing, np.nan_to_num(with_peers)])


def _likeness(updates: Updates, reference: Tensor) -> np.ndarray:
    """The correlation of each row's magnitudes with the reference's, from 0 to 1. Signs play no part."""
    stride = max(updates.d // _LIKENESS_COLUMNS, 1) | 1
    sizes = torch.cat([updates.rows[:, ::stride], reference[None, ::stride]]).abs().double()
    unit = normalize(sizes - sizes.mean(dim=1, keepdim=True), dim=1, eps=1e-300)
    return to_numpy(unit[:-1] @ unit[-1]).clip(0, 1)


def _summaries(updates: Updates) -> np.ndarray:
    """Each row's mean log-magnitude, divided by 10, and its mean sign."""
    scratch = torch.empty_like(updates.row(0))  # one row at a time stays in the cache
    sums = [
        (torch.abs(row, out=scratch).add_(_TINY).log_().sum() / 10, torch.sign(row, out=scratch).sum())
        for row in updates.rows
    ]
    return to_numpy(torch.stack([value for pair in sums for value in pair])).reshape(-1, 2) / updates.d
