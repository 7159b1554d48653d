"""What GAA observes in a round, and the policies that turn it into logits. All small tensors, in float64."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

from fl_core.updates import Updates
from fl_core.updates.geometry import shrinkage, to_numpy

_TINY = 1e-12  # keeps the logarithm of a zero entry finite

_DECAYS = np.array([[0.0], [0.6], [0.98]])  # this round, the last few, the long run
# For each decay the weights of the two cosines; then the bias.
_DIRECTION_PRIOR = (0.5, 2.0, 1.0, 3.0, 0.0, 0.0, -2.0)
_LIKENESS_PRIOR = (25.0, -1.0, -12.0)  # likeness, the logarithm of the relative norm, the bias
_LIKENESS_COLUMNS = 8000
_CLIP = 2  # in median norms


@dataclass(frozen=True)
class Scene:
    """A round as the server sees it. `updates` are all finite; row i is from the worker in `slots[i]`."""

    updates: Updates
    slots: np.ndarray
    workers: int
    qv_gradient: Tensor
    parameters: Tensor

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
    history: np.ndarray
    """Handed back in the next round."""


class Policy(Protocol):
    def initial(self, workers: int) -> Tensor: ...

    def observe(self, scene: Scene, history: np.ndarray | None) -> Observation: ...

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        """`alpha` is the last round's weights."""


class PaperPolicy:
    """A linear layer over 3n + 2 inputs. It starts uniform, and in effect learns a reputation for each slot."""

    def initial(self, workers: int) -> Tensor:
        return torch.zeros(workers, 3 * workers + 3, dtype=torch.float64)  # the last column is the bias

    def observe(self, scene: Scene, history: np.ndarray | None) -> Observation:
        return Observation(scene.by_worker(_summaries(scene.updates)), np.ones(scene.updates.n), np.zeros(0))

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        inputs = torch.cat([features.T.flatten(), torch.stack([mean_parameter, loss]), alpha])
        return policy[:, :-1] @ inputs + policy[:, -1]


class AgreementPolicy:
    """One scorer for all workers (ours), so that what it learns survives a change of roles.

    A weight is the product of two logistic gates: does the update point the right way, and does it look like a
    gradient of this model at all? Gates saturate, so trusted workers share the weight evenly. A plain softmax
    would pick whichever update happens to suit the few QV samples, and overfit them.
    """

    def initial(self, workers: int) -> Tensor:
        return torch.tensor([*_DIRECTION_PRIOR, *_LIKENESS_PRIOR], dtype=torch.float64)

    def observe(self, scene: Scene, history: np.ndarray | None) -> Observation:
        updates = scene.updates
        # Until a model is overconfident, scaling it up lowers the loss, so true gradients oppose the parameters.
        cosines = np.column_stack([updates.cosines(scene.qv_gradient), -updates.cosines(scene.parameters)])
        cosines /= np.sqrt(np.mean(cosines**2, axis=0)) + _TINY
        history = np.zeros((scene.workers, len(_DECAYS), 2)) if history is None else history.copy()
        history[scene.slots] = _DECAYS * history[scene.slots] + (1 - _DECAYS) * cosines[:, None]

        radius = float(np.median(updates.norms))
        excess = np.log((updates.norms + _TINY) / (radius + _TINY)).clip(0, 10)
        likeness = _likeness(updates, scene.qv_gradient)
        ones = np.ones(updates.n)
        columns = [history[scene.slots].reshape(updates.n, -1), ones, likeness / (likeness.max() + _TINY), excess, ones]
        return Observation(scene.by_worker(np.column_stack(columns)), shrinkage(updates.norms, _CLIP * radius), history)

    def logits(self, policy: Tensor, features: Tensor, mean_parameter: Tensor, loss: Tensor, alpha: Tensor) -> Tensor:
        gates = (features * policy).split([len(_DIRECTION_PRIOR), len(_LIKENESS_PRIOR)], dim=1)
        return logsigmoid(gates[0].sum(dim=1)) + logsigmoid(gates[1].sum(dim=1))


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
