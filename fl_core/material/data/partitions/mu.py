"""The RobustTailor paper's non-iid partition (Appendix G.2)."""

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.partitions.base import Partition, TrainingRows


@register("mu")
class Mu(Partition):
    """A share `mu` of client i's data is from class i mod C, the rest from all classes (Xie et al., RobustTailor).

    At `mu` = 0 this is a shuffled equal partition. Otherwise clients draw independently and may overlap,
    since a class can be asked for more than it holds.
    """

    def split(self, training: TrainingRows, rng: np.random.Generator) -> list[np.ndarray]:
        total = len(training.labels)
        if training.mu == 0:
            return np.array_split(rng.permutation(total), training.clients)
        size = total // training.clients
        from_class = round(training.mu * size)
        shards = []
        for client in range(training.clients):
            label = client % training.classes
            members = np.flatnonzero(training.labels == label)
            if not len(members):
                raise InputError(f"mu = {training.mu} needs training samples of class {label}, and there are none")
            # Repeats start only once the whole class is used up.
            favoured = np.resize(rng.permutation(members), from_class)
            shards.append(np.concatenate([favoured, rng.choice(total, size - from_class, replace=False)]))
        return shards
