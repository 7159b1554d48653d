"""Partitions that deal out the training set in order of label."""

import numpy as np
from pydantic import Field

from fl_core.ground.registry import register
from fl_core.material.data.partitions.base import Partition, TrainingRows


@register("shards", "label_shards")
class Shards(Partition):
    """The data is sorted by label and cut into equal shards, of which each client gets a few (McMahan et al., 2017)."""

    per_client: int = Field(default=2, ge=1, description="shards of each client")

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        rows = _by_label(rng.permutation(len(training.labels)), training)
        shards = np.array_split(rows, training.clients * self.per_client)
        hands = rng.permutation(len(shards)).reshape(training.clients, -1)
        return [np.concatenate([shards[index] for index in hand]) for hand in hands]


@register("similarity")
class Similarity(Partition):
    """A share of each client's data is iid, and the rest is dealt out sorted by label (Karimireddy et al., 2020)."""

    share: float = Field(ge=0, le=1, description="the iid share")

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        rows = rng.permutation(len(training.labels))
        common, own = np.split(rows, [round(self.share * len(rows))])
        parts = (
            np.array_split(common, training.clients),
            np.array_split(_by_label(own, training), training.clients),
        )
        return [np.concatenate(pair) for pair in zip(*parts, strict=True)]


def _by_label(rows: np.ndarray, training: TrainingRows) -> np.ndarray:
    return rows[np.argsort(training.labels[rows], kind="stable")]
