"""Steps that several of the published defences share."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.defense import Aggregate
from fl_core.material.updates import Layout, Updates
from fl_core.material.updates.geometry import about_centre, shrinkage

_ROUNDING = 1e-6


def trainable(updates: Updates) -> Tensor:
    """The rows without running statistics, which follow the data and no gradient."""
    return updates.rows[:, : updates.layout.trainable_size]


def clipped_mean(updates: Updates, chosen: np.ndarray, radius: float) -> Aggregate:
    weights = updates.weights_among(chosen)
    return Aggregate(updates.weighted_sum(weights * shrinkage(updates.norms, radius)), weights)


def with_noise(result: Aggregate, deviation: float, layout: Layout, rng: np.random.Generator) -> Aggregate:
    """Gaussian, in the trainable parameters."""
    noise = torch.from_numpy(rng.standard_normal(layout.trainable_size, dtype=np.float32)).to(result.vector)
    vector = result.vector.clone()
    vector[: len(noise)] += noise * deviation
    return replace(result, vector=vector)


def inner_products(rows: Tensor, origin: Tensor | None = None) -> np.ndarray:
    """Between the rows as seen from `origin`, in float64. They are 0 for a row that is not finite."""
    origin = torch.zeros_like(rows[0]) if origin is None else origin
    return about_centre(rows, origin, np.eye(len(rows), dtype=bool)).gram


def cosines(rows: Tensor, origin: Tensor | None = None) -> np.ndarray:
    """Between the rows as seen from `origin`. They are 0 for a row that lies there."""
    gram = inner_products(rows, origin)
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    return gram / np.outer(lengths, lengths)


def among_largest(rows: Tensor, share: float) -> Tensor:
    """A mask of each row's largest coordinates by size. Those that tie with the least of them are in it too."""
    sizes = rows.abs()
    below = rows.shape[1] - max(round(share * rows.shape[1]), 1)
    if rows.is_cpu:  # NumPy's selection is vectorised, and torch's is not
        return torch.from_numpy(sizes.numpy() >= np.partition(sizes.numpy(), below, axis=1)[:, below, None])
    return sizes >= sizes.kthvalue(below + 1, dim=1, keepdim=True).values


def outlier_scores(values: np.ndarray) -> np.ndarray:
    """Distances from the median, in population deviations; 0 where the values differ by rounding alone."""
    deviation = values.std()
    if deviation <= _ROUNDING * np.abs(values).max():
        return np.zeros(len(values))
    # Rounded, since two equal halves score exactly 1, which is the usual bound.
    return (np.abs(values - np.median(values)) / deviation).round(9)
