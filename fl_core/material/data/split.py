"""Who holds which training rows in one trial."""

from dataclasses import dataclass

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.streams import stream
from fl_core.material.data.base import Dataset
from fl_core.material.data.partitions.base import Partition, TrainingRows


@dataclass(frozen=True)
class Split:
    """Indices into the training set."""

    shards: list[np.ndarray]
    validation: np.ndarray


def split_rows(
    data: Dataset, partition: Partition, *, clients: int, mu: float, validation_fraction: float, seed: int
) -> Split:
    held_out = validation_rows(data, validation_fraction, seed)
    kept = np.flatnonzero(~held_out)
    owners = None if data.owners is None else data.owners[kept]
    shards = partition.split(TrainingRows(data.y_train[kept], owners, data.classes, clients, mu), stream(seed, "split"))
    if empty := sum(not len(shard) for shard in shards):
        raise InputError(
            f"clients = {clients}: partition {partition.label} leaves {empty} of them without "
            f"data ({len(kept)} training samples). Use fewer clients"
        )
    return Split([kept[shard] for shard in shards], np.flatnonzero(held_out))


def validation_rows(data: Dataset, fraction: float, seed: int) -> np.ndarray:
    """For each training row, whether it is held out."""
    if not fraction:
        return np.zeros(len(data.y_train), dtype=bool)
    groups = np.arange(len(data.y_train)) if data.groups is None else data.groups
    names = stream(seed, "validation").permutation(np.unique(groups))
    return np.isin(groups, names[: max(round(fraction * len(names)), 1)])
