"""The samples that the server holds: RobustTailor's public set, which is also GAA's quasi-validation set."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples


@dataclass(frozen=True)
class PublicSet:
    samples: Samples
    donors: list[np.ndarray]
    """For each client that gave any, its samples' positions in `samples`."""


def donated(
    data: Dataset,
    stocks: list[np.ndarray],
    *,
    fraction: float,
    size: int | None,
    classes: Sequence[int] | None,
    pooled: bool,
    seed: int,
) -> PublicSet:
    """Copies of `size` samples, or else of a `fraction`, from the donors' `stocks` of training rows.

    With `pooled` the fraction is of all stocks together. Otherwise it is of each, and every donor gives at least one.
    """
    x, y = data.foreign or (data.x_train, data.y_train)
    rng = stream(seed, "public")
    stocks = [rng.permutation(stock) for stock in ([np.arange(len(y))] if data.foreign else stocks)]
    if classes is not None:
        if max(classes) >= data.classes:
            raise InputError(
                f"public_classes = {list(classes)} is not allowed: the classes are 0 to {data.classes - 1}"
            )
        stocks = [stock[np.isin(y[stock], classes)] for stock in stocks]
    counts = _counts(np.array([len(stock) for stock in stocks]), fraction, size, pooled)
    rows = np.concatenate([stock[:count] for stock, count in zip(stocks, counts, strict=True)])
    donors = [own for own in np.split(np.arange(len(rows)), np.cumsum(counts)[:-1]) if len(own)]
    return PublicSet(Samples.sharing(x[rows], y[rows]), donors)


def mislabelled(public: PublicSet, classes: int, *, share: float, flip: bool, seed: int) -> PublicSet:
    """With a `share` of the labels flipped, or else drawn at random."""
    labels, rng = public.samples.y.numpy().copy(), stream(seed, "poison")
    victims = rng.permutation(len(labels))[: round(share * len(labels))]
    if share and not len(victims):
        raise Infeasible(
            f"public_poison hits no sample: public_poison_share = {share:.3g} of the {len(labels)} public samples "
            "rounds to 0. Raise that share, or the size of the public set"
        )
    if share and flip and (2 * labels == classes - 1).all():
        raise Infeasible(f"public_poison = flip changes no sample: all are of class {labels[0]}, which flips to itself")
    labels[victims] = classes - 1 - labels[victims] if flip else rng.integers(classes, size=len(victims))
    return PublicSet(Samples.sharing(public.samples.x.numpy(), labels), public.donors)


def _counts(available: np.ndarray, fraction: float, size: int | None, pooled: bool) -> np.ndarray:
    if size is None and not fraction:
        return np.zeros_like(available)
    if available.sum() < (size or 1):
        raise InputError(
            f"the public set needs {size or 1} samples, but its donors hold {available.sum()}: "
            "lower public_size, or widen public_classes"
        )
    if size is None and pooled:
        ends = available.cumsum()
        return np.diff(np.rint(max(fraction, 1 / ends[-1]) * ends), prepend=0).astype(int)
    if size is None:
        return np.minimum(np.maximum(np.rint(fraction * available), 1), available).astype(int)
    # Donors give one sample each in turn.
    turns = np.concatenate([np.arange(count) for count in available])
    donors = np.repeat(np.arange(len(available)), available)
    return np.bincount(donors[np.argsort(turns, kind="stable")[:size]], minlength=len(available))
