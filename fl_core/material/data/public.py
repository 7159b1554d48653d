"""The samples that the server holds: RobustTailor's public set, which is also GAA's quasi-validation set."""

from dataclasses import dataclass

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples
from fl_core.settings import Settings


@dataclass(frozen=True)
class PublicSet:
    samples: Samples
    donors: list[np.ndarray]
    """For each client that gave any, its samples' positions in `samples`."""


def public_set(settings: Settings, data: Dataset, shards: list[np.ndarray]) -> PublicSet:
    """Copies of donors' samples. They do not depend on the attack, the schedule or the defence."""
    x, y = data.foreign or (data.x_train, data.y_train)
    honest = settings.clients - settings.byzantine
    if data.foreign:
        stocks = [np.arange(len(y))]
    else:
        stocks = shards[:honest] if settings.public_donors == "honest" else shards[honest:]
    rng = stream(settings.seed, "public")
    stocks = [rng.permutation(stock) for stock in stocks]
    if settings.public_classes is not None:
        if max(settings.public_classes) >= data.classes:
            raise InputError(
                f"public_classes = {list(settings.public_classes)} is not allowed: "
                f"the classes are 0 to {data.classes - 1}"
            )
        stocks = [stock[np.isin(y[stock], settings.public_classes)] for stock in stocks]
    counts = _counts(settings, np.array([len(stock) for stock in stocks]))
    rows = np.concatenate([stock[:count] for stock, count in zip(stocks, counts, strict=True)])
    donors = [own for own in np.split(np.arange(len(rows)), np.cumsum(counts)[:-1]) if len(own)]
    return PublicSet(Samples.sharing(x[rows], _poisoned(settings, y[rows], data.classes)), donors)


def _counts(settings: Settings, available: np.ndarray) -> np.ndarray:
    if not settings.has_public_data:
        return np.zeros_like(available)
    if available.sum() < (settings.public_size or 1):
        raise InputError(
            f"the public set needs {settings.public_size or 1} samples, but its donors hold {available.sum()}: "
            "lower public_size, or widen public_classes"
        )
    if settings.public_size is None:
        return np.minimum(np.maximum(np.rint(settings.public_fraction * available), 1), available).astype(int)
    # Donors give one sample each in turn.
    turns = np.concatenate([np.arange(count) for count in available])
    donors = np.repeat(np.arange(len(available)), available)
    return np.bincount(donors[np.argsort(turns, kind="stable")[: settings.public_size]], minlength=len(available))


def _poisoned(settings: Settings, labels: np.ndarray, classes: int) -> np.ndarray:
    if settings.public_poison == "none":
        return labels
    rng = stream(settings.seed, "poison")
    victims = rng.permutation(len(labels))[: round(settings.public_poison_share * len(labels))]
    flipped = settings.public_poison == "flip"
    labels[victims] = classes - 1 - labels[victims] if flipped else rng.integers(classes, size=len(victims))
    return labels
