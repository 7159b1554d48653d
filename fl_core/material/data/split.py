"""Who holds which training rows in one trial."""

from dataclasses import dataclass, replace

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset, Files
from fl_core.material.data.partitions.base import TrainingRows
from fl_core.settings import Settings


@dataclass(frozen=True)
class Split:
    """Indices into the training set."""

    shards: list[np.ndarray]
    validation: np.ndarray


def load_data(settings: Settings, files: Files) -> Dataset:
    data = settings.dataset.load(files)
    if settings.public_dataset is None:
        return data
    x, y = settings.dataset.load_foreign(settings.public_dataset, files)
    if x.shape[1:] != data.shape or y.max() >= data.classes:
        raise InputError(
            f"public_dataset = {settings.public_dataset.label} has samples of shape {x.shape[1:]} in {y.max() + 1} "
            f"classes, but {settings.dataset.label} has shape {data.shape} and {data.classes} classes"
        )
    return replace(data, foreign=(x, y))


def split_data(settings: Settings, data: Dataset) -> Split:
    held_out = _held_out(settings, data)
    kept = np.flatnonzero(~held_out)
    owners = None if data.owners is None else data.owners[kept]
    training = TrainingRows(data.y_train[kept], owners, data.classes, settings.clients, settings.mu)
    shards = settings.partition.split(training, stream(settings.seed, "split"))
    if empty := sum(not len(shard) for shard in shards):
        raise InputError(
            f"clients = {settings.clients}: partition {settings.partition.label} leaves {empty} of them without "
            f"data ({len(kept)} training samples). Use fewer clients"
        )
    return Split([kept[shard] for shard in shards], np.flatnonzero(held_out))


def _held_out(settings: Settings, data: Dataset) -> np.ndarray:
    if not settings.validation_fraction:
        return np.zeros(len(data.y_train), dtype=bool)
    groups = np.arange(len(data.y_train)) if data.groups is None else data.groups
    names = stream(settings.seed, "validation").permutation(np.unique(groups))
    return np.isin(groups, names[: max(round(settings.validation_fraction * len(names)), 1)])
