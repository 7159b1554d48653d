"""Inner products and distances between updates: fast where float32 is safe, careful where it is not."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fl_core.material.updates.vectors import in_numpy

_BLOCK_VALUES = 50_000  # a block of columns stays in the cache while it is widened and shifted
_CANCELLATION = 1e-2  # a squared distance below this share of the squared norms has lost two digits
_UNDERFLOW = 1e-25


@dataclass(frozen=True)
class Geometry:
    """All in float64. `gram` is taken about zero, or about a central point where `centred` is set."""

    gram: np.ndarray
    squared_distances: np.ndarray
    finite: np.ndarray
    centred: bool

    def subset(self, rows: np.ndarray) -> "Geometry":
        pairs = np.ix_(rows, rows)
        return Geometry(self.gram[pairs], self.squared_distances[pairs], self.finite[rows], self.centred)


def quick_gram(rows: Tensor) -> np.ndarray:
    """The inner products, in the rows' own precision."""
    if not rows.is_cpu:
        return to_numpy(rows @ rows.T)
    with np.errstate(all="ignore"):
        return (rows.numpy() @ rows.numpy().T).astype(np.float64)


def from_gram(gram: np.ndarray, twins: np.ndarray) -> Geometry | None:
    """The geometry behind a low-precision Gram matrix; None if it overflowed, underflowed or cancels."""
    norms = gram.diagonal()
    if not np.isfinite(gram).all() or norms.min() < _UNDERFLOW:
        return None
    scale = norms[:, None] + norms
    distances = scale - (gram + gram.T)
    if not ((distances >= _CANCELLATION * scale) | twins).all():
        return None
    distances[twins] = 0.0
    return Geometry(gram, distances, np.ones(len(gram), dtype=bool), centred=False)


@np.errstate(all="ignore")
def about_centre(rows: Tensor, centre: Tensor, twins: np.ndarray) -> Geometry:
    """The geometry of any rows. One that is not finite is infinitely far from every other."""
    origin, gram = centre.nan_to_num(0.0, 0.0, 0.0).double(), np.zeros((len(rows), len(rows)))
    width = max(_BLOCK_VALUES // len(rows), 256) if rows.is_cpu else _BLOCK_VALUES
    for block, offset in zip(rows.split(width, dim=1), origin.split(width), strict=True):
        gram += quick_gram(block.to(torch.float64, copy=True).sub_(offset))
    finite = np.isfinite(np.diag(gram))
    usable = np.outer(finite, finite)
    gram = np.where(usable, gram, 0.0)
    squared = np.add.outer(np.diag(gram), np.diag(gram)) - (gram + gram.T)
    distances = np.where(usable, np.where(twins, 0.0, np.maximum(squared, 0.0)), np.inf)
    np.fill_diagonal(distances, 0.0)
    return Geometry(gram, distances, finite, centred=True)


def norms(rows: Tensor, p: int = 2) -> np.ndarray:
    """The ℓp norm of each row, in float64 and without overflow. A row that is not finite has norm inf."""
    if p == 2:
        quick = to_numpy(torch.linalg.vector_norm(rows, dim=1))
        if np.isfinite(quick).all() and quick.min() > _UNDERFLOW**0.5:
            return quick
    parts = rows.split(1) if rows.is_cpu else [rows]  # one row stays in the cache through all of its passes
    result = np.concatenate([_scaled_norms(part, p) for part in parts])
    return np.where(np.isfinite(result), result, np.inf)


@np.errstate(all="ignore")
def distance(first: Tensor, second: Tensor) -> float:
    if in_numpy(first) and in_numpy(second):
        gap = first.numpy() - second.numpy()
        if _UNDERFLOW < (squared := float(np.dot(gap, gap))) < np.inf:
            return squared**0.5
    return float(norms((first - second)[None])[0])


def shrinkage(lengths: np.ndarray, radius: float) -> np.ndarray:
    """The factors that bring each length down to at most `radius`; 0 for an infinite one."""
    finite = np.isfinite(lengths)
    return np.divide(radius, lengths, out=finite.astype(float), where=finite & (lengths > radius))


def to_numpy(values: Tensor) -> np.ndarray:
    return values.numpy().astype(np.float64) if in_numpy(values) else values.cpu().double().numpy()


def _scaled_norms(rows: Tensor, p: int) -> np.ndarray:
    sizes = rows.abs()
    largest = sizes.amax(dim=1, keepdim=True)
    scale = largest.clamp_min(torch.finfo(rows.dtype).tiny)
    # The floor adds nothing that a sum could hold, and avoids subnormal powers, which are many times slower.
    powers = _power(sizes.div_(scale).clamp_min_(1e-36 ** (1 / p)), p)
    return to_numpy((scale * (largest != 0))[:, 0]) * to_numpy(powers.sum(dim=1)) ** (1 / p)


def _power(base: Tensor, exponent: int) -> Tensor:
    """By repeated squaring, which is many times faster than `pow`. It may overwrite `base`."""
    if exponent == 1:
        return base
    if exponent % 2:
        return _power(base * base, exponent // 2).mul_(base)
    return _power(base.mul_(base), exponent // 2)
