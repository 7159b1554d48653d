"""Partitions that deal out the training set in order of label."""

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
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
    among: int | None = Field(
        default=None, ge=1, description="deal to the first so many clients, and give later ones copies; default all"
    )

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        rows = rng.permutation(len(training.labels))
        common, own = np.split(rows, [round(self.share * len(rows))])
        hands = self.among or training.clients
        if hands > training.clients:
            raise InputError(f"among = {hands} is not allowed: it must be <= clients = {training.clients}")
        parts = np.array_split(common, hands), np.array_split(_by_label(own, training), hands)
        return [np.concatenate([part[client % hands] for part in parts]) for client in range(training.clients)]


def _by_label(rows: np.ndarray, training: TrainingRows) -> np.ndarray:
    return rows[np.argsort(training.labels[rows], kind="stable")]
