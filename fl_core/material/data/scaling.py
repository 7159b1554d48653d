"""Zero mean and unit variance, by the figures of the training samples."""

import numpy as np

_MOST_OFFSET = 64  # in ranges. Up to here, float32 resolves a feature to about a 100,000th of its spread.
_SQUARABLE = 1e-15, 1e15


def scaled_like(
    train: np.ndarray, *others: np.ndarray, rows: np.ndarray | slice = slice(None), axis: int | None = None
) -> list[np.ndarray]:
    """All of them as float32, scaled by the figures of those `rows` of `train`, for each channel or feature (axis 1).

    Each position along a later `axis` has figures of its own too.
    """
    arrays = (train, *others)
    if axis:
        moved = [np.moveaxis(x, axis, 2) for x in arrays]
        merged = scaled_like(*(x.reshape(len(x), -1, *x.shape[3:]) for x in moved), rows=rows)
        return [np.moveaxis(x.reshape(like.shape), 2, axis).copy() for x, like in zip(merged, moved, strict=True)]
    with np.errstate(over="ignore"):
        scaled = [np.array(x, np.float32, order="C") for x in arrays]
    for channel in harmed_by_float32(train[rows]):
        exact = train[rows, channel].astype(np.float64)
        mean, extent = exact.mean(), np.ptp(exact) or 1.0
        for x, target in zip(arrays, scaled, strict=True):
            target[:, channel] = (x[:, channel] - mean) / extent
    axes = (0, *range(2, train.ndim))
    means = scaled[0][rows].mean(axis=axes, keepdims=True, dtype=np.float64).astype(np.float32)
    for x in scaled:
        x -= means
    spread = np.sqrt(np.square(scaled[0][rows]).mean(axis=axes, keepdims=True, dtype=np.float64))
    for x in scaled:
        x /= np.where(spread > 0, spread, 1.0).astype(np.float32)
    return scaled


def harmed_by_float32(x: np.ndarray) -> list[int]:
    """The channels whose differences float32 would round away beside their offset, or could not square."""
    if x.dtype.kind not in "iuf" or x.dtype.itemsize < 4:
        return []
    axes = (0, *range(2, x.ndim))
    low, high = x.min(axis=axes).astype(np.float64), x.max(axis=axes).astype(np.float64)
    size, extent = np.maximum(-low, high), high - low
    extreme = (size > _SQUARABLE[1]) | ((extent > 0) & (extent < _SQUARABLE[0]))
    suspects = np.flatnonzero(extreme | ((extent > 0) & (size > _MOST_OFFSET * extent))).tolist()
    return [each for each in suspects if extreme[each] or (x[:, each].astype(np.float32) != x[:, each]).any()]
