"""Scoring a model on held-out samples."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fl_core.material.data.samples import Samples
from fl_core.material.models.network import Network
from fl_core.training.round import Diverged


@dataclass(frozen=True)
class Score:
    accuracy: float
    worst_class_accuracy: float
    loss: float | None


def evaluate(network: Network, parameters: Tensor, samples: Samples) -> Score:
    logits = network.logits(parameters, samples.x)
    loss = float(cross_entropy(logits, samples.y))
    if not math.isfinite(loss):
        raise Diverged
    return _score(logits.argmax(dim=1), samples.y, loss)


def score_of_diverged(samples: Samples) -> Score:
    """A model that has blown up counts as always answering class 0."""
    return _score(torch.zeros_like(samples.y), samples.y, None)


def _score(answers: Tensor, labels: Tensor, loss: float | None) -> Score:
    totals = torch.bincount(labels).cpu().numpy()
    right = torch.bincount(labels[answers == labels], minlength=len(totals)).cpu().numpy()
    return Score(float(right.sum() / totals.sum()), float((right[totals > 0] / totals[totals > 0]).min()), loss)
