"""How unlike the clients' data the public set is."""

import numpy as np

from fl_core.material.data.base import Dataset

_PRIOR = 0.5  # Jeffreys' pseudo-count, which keeps the figure finite when a class is missing


def public_divergence(public_labels: np.ndarray, data: Dataset, shards: list[np.ndarray]) -> float:
    """The mean over clients of KL(public ‖ client), in nats, between smoothed label frequencies.

    Labels alone give a lower bound on the divergence of the joint distributions: a shift in the inputs that
    keeps the classes' shares is not seen. A few public samples bias the estimate upward.
    """

    def frequencies(labels: np.ndarray) -> np.ndarray:
        counts = np.bincount(labels, minlength=data.classes) + _PRIOR
        return counts / counts.sum()

    public = frequencies(public_labels)
    return float(np.mean([public @ np.log(public / frequencies(data.y_train[shard])) for shard in shards]))
