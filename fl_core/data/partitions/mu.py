"""The RobustTailor paper's non-iid partition (Appendix G.2)."""

import numpy as np

from fl_core.data.partitions.base import Partition, Population
from fl_core.errors import InputError
from fl_core.registry import register


@register("mu")
class Mu(Partition):
    """A share `mu` of client i's data is from class i mod C, the rest from all classes (Xie et al., RobustTailor).

    At `mu` = 0 this is a shuffled equal partition. Otherwise clients draw independently and may overlap,
    since a class can be asked for more than it holds.
    """

    def split(self, population: Population, rng: np.random.Generator) -> list[np.ndarray]:
        total = len(population.labels)
        if population.mu == 0:
            return np.array_split(rng.permutation(total), population.clients)
        size = total // population.clients
        from_class = round(population.mu * size)
        shards = []
        for client in range(population.clients):
            label = client % population.classes
            members = np.flatnonzero(population.labels == label)
            if not len(members):
                raise InputError(f"mu = {population.mu} needs training samples of class {label}, and there are none")
            # Repeats start only once the whole class is used up.
            favoured = np.resize(rng.permutation(members), from_class)
            shards.append(np.concatenate([favoured, rng.choice(total, size - from_class, replace=False)]))
        return shards
