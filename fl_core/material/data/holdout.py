"""Which rows are the test set, where the data does not say."""

import numpy as np

from fl_core.ground.errors import InputError


def by_class(labels: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """The same share of every class, with at least one of its rows on each side. A lone row is for training."""
    held_out = np.zeros(len(labels), dtype=bool)
    order = rng.permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    for rows in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
        held_out[rows[: np.clip(round(fraction * len(rows)), 1, len(rows) - 1)]] = True
    return held_out


def by_group(groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Whole groups, in random order, up to the point that is nearest to the share of rows."""
    sizes = np.bincount(groups)
    if len(sizes) < 2:
        raise InputError("group: every row is in one group, so none can be held out for the test set")
    order = rng.permutation(len(sizes))
    last = np.abs(np.cumsum(sizes[order])[:-1] - fraction * len(groups)).argmin()
    return np.isin(groups, order[: last + 1])
