"""Clients as the data has them: hospitals, devices, authors."""

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.partitions.base import Partition, TrainingRows


@register("column")
class ByColumn(Partition):
    """One client for each value of `client_column`, or each user of a LEAF set, in sorted order, whatever the seed."""

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        if training.owners is None:
            raise InputError(
                "partition = column needs a data set that says which client holds each row: "
                "write dataset: {name: table, client_column: NAME, ...}, or use the data set leaf"
            )
        sizes = np.bincount(training.owners)
        if not sizes.all():
            raise InputError(
                f"partition = column: client {sizes.argmin()} has no training rows left. Lower validation_fraction"
            )
        if len(sizes) != training.clients:
            raise InputError(
                f"clients = {training.clients} is not allowed with partition = column: the training rows "
                f"belong to {len(sizes)} clients, so set clients: {len(sizes)}"
            )
        return np.split(np.argsort(training.owners, kind="stable"), np.cumsum(sizes)[:-1])
