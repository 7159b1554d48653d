"""Xu, Huang, Song and Lan, "Byzantine-robust Federated Learning through Collaborative Malicious Gradient Filtering",
ICDCS 2022."""

import warnings

import numpy as np
import torch
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.defenses.arithmetic import clipped_mean, trainable
from fl_core.pieces.defenses.screened import Screened, no_step

_LEAST_BANDWIDTH = 1e-5  # where most clients' shares are equal, the estimate is 0


@register("signguard")
class SignGuard(Screened):
    """Keeps updates of a usual norm in the largest cluster by their shares of signs, and clips them (Xu et al., 2022).

    It cannot see a change that leaves those shares alone, as negating an update nearly does.
    """

    weighting = SELECTS_THEN_WEIGHS

    lower: float = Field(default=0.1, ge=0, lt=1, description="the least norm, in median norms")
    upper: float = Field(default=3, gt=1, description="the greatest norm, in median norms")
    window: float = Field(default=0.1, gt=0, le=1, description="the share of coordinates whose signs are counted")

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        rows = trainable(updates)
        width = max(int(self.window * rows.shape[1]), 1)
        window = rows.narrow(1, int(context.rng.integers(rows.shape[1] - width + 1)), width)
        counts = to_numpy(torch.stack([signs.sum(dim=1) for signs in (window > 0, window == 0, window < 0)], dim=1))
        alike = _largest_cluster(counts / np.maximum(counts.max(axis=0), 1))
        median = float(np.median(updates.norms))
        kept = np.flatnonzero(alike & (self.lower * median < updates.norms) & (updates.norms < self.upper * median))
        return clipped_mean(updates, kept, median) if len(kept) else no_step(updates, context)


def _largest_cluster(points: np.ndarray) -> np.ndarray:
    from sklearn.cluster import MeanShift, estimate_bandwidth  # slow to import

    order = np.lexsort(points.T)  # so that ties do not fall by slot
    bandwidth = max(estimate_bandwidth(points[order], quantile=0.5), _LEAST_BANDWIDTH)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Binning data failed")  # it then starts from every point, which is as good
        labels = MeanShift(bandwidth=bandwidth, bin_seeding=True, cluster_all=False).fit_predict(points[order])
    return (labels == np.bincount(labels[labels >= 0]).argmax())[np.argsort(order)]
