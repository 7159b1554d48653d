"""Clients as the data has them: hospitals, devices, authors."""

import numpy as np

from fl_core.data.partitions.base import Partition, Population
from fl_core.errors import InputError
from fl_core.registry import register


@register("column")
class ByColumn(Partition):
    """One client for each value of a table's `client_column`, in sorted order, whatever the seed."""

    def split(self, population: Population, rng: np.random.Generator) -> list[np.ndarray]:
        if population.owners is None:
            raise InputError(
                "partition = column needs a data set that says which client holds each row: "
                "write dataset: {name: table, client_column: NAME, ...}"
            )
        sizes = np.bincount(population.owners)
        if not sizes.all():
            raise InputError(
                f"partition = column: client {sizes.argmin()} has no training rows left. Lower validation_fraction"
            )
        if len(sizes) != population.clients:
            raise InputError(
                f"clients = {population.clients} is not allowed with partition = column: client_column has "
                f"{len(sizes)} different values in the training rows, so set clients: {len(sizes)}"
            )
        return np.split(np.argsort(population.owners, kind="stable"), np.cumsum(sizes)[:-1])
