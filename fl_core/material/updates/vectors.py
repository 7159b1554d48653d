"""Passes over whole vectors that every round makes. On the CPU, NumPy's calls cost a fraction of torch's."""

import math

import numpy as np
import torch
from torch import Tensor


def in_numpy(values: Tensor) -> bool:
    return values.is_cpu and values.dtype == torch.float32 and not values.requires_grad


@np.errstate(all="ignore")
def mean_row(rows: Tensor) -> Tensor:
    if not in_numpy(rows):
        return rows.mean(dim=0)
    total = np.ones(rows.shape[0], np.float32) @ rows.numpy()
    total /= rows.shape[0]
    return torch.from_numpy(total)


@np.errstate(all="ignore")
def mean_among(rows: Tensor, chosen: np.ndarray) -> Tensor:
    """Without copying the chosen rows together, which would cost several times as much."""
    if not in_numpy(rows):
        return rows[chosen].mean(dim=0)
    values = rows.numpy()
    total = values[chosen[0]].copy()
    for index in chosen[1:]:
        total += values[index]
    total /= len(chosen)
    return torch.from_numpy(total)


@np.errstate(all="ignore")
def is_finite(vector: Tensor) -> bool:
    quick = np.dot(values := vector.numpy(), values) if in_numpy(vector) else vector.sum()
    return math.isfinite(quick) or bool(vector.isfinite().all())


@np.errstate(all="ignore")
def products(rows: Tensor, vector: Tensor) -> np.ndarray:
    """Each row's inner product with `vector`."""
    return rows.numpy() @ vector.numpy() if in_numpy(rows) and in_numpy(vector) else (rows @ vector).cpu().numpy()


def clamped(vector: Tensor, floor: Tensor | None, ceiling: Tensor | None) -> Tensor:
    """NaN counts as the greatest value."""
    if not in_numpy(vector):
        vector = vector if floor is None else torch.maximum(vector, floor)
        return vector if ceiling is None else torch.fmin(vector, ceiling)
    values = vector.numpy() if floor is None else np.maximum(vector.numpy(), floor.numpy())
    if ceiling is not None:
        values = np.fmin(values, ceiling.numpy(), out=None if floor is None else values)
    return torch.from_numpy(values)
