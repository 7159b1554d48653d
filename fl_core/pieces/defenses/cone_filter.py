"""A filter for updates that no labelled data could have produced: ours, on the central idea of BOBA."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import quick_gram, to_numpy

_RIDGE = 1e-4  # class gradients can be parallel, or zero


@register("cone_filter")
class ConeFilter(Rule):
    """Drops the f updates at the widest angle from all positive mixes of the public set's class gradients (ours).

    However skewed its labels, a client's gradient is near such a mix: that idea is BOBA's (Bao, Wu and He, 2024). An
    angle says nothing of size, so this is meant for a pool: alone, it lets a huge multiple of a true gradient through.
    """

    needs_classes = True
    weighting = SELECTS_THEN_WEIGHS
    uses_public_data = True

    samples: int = Field(default=200, ge=1, description="public samples used in a round, at most")

    def check_rows(self, n: int, f: int) -> None:
        self.require(n > f, "n > f", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        probe = context.probe
        samples = probe.at_most(self.samples, context.rng)
        labels = samples.y.cpu().numpy()
        by_class = (samples.take(np.flatnonzero(labels == label)) for label in np.unique(labels))
        edges = torch.stack([probe.network.gradient(probe.parameters, part) for part in by_class])
        return mean_of(updates, updates.ranking(-_cosines_with_cone(updates, edges))[: updates.n - context.f])


def _cosines_with_cone(updates: Updates, edges: Tensor) -> np.ndarray:
    """Each row's cosine with its projection on the cone of `edges`; NaN for a row that is zero or not finite."""
    from scipy.optimize import nnls  # slow to import, and only this rule needs it

    # The gradient of a class that the model is sure of would underflow when squared.
    largest = edges.abs().amax(dim=1, keepdim=True).clamp_min(torch.finfo(edges.dtype).tiny)
    edges = (edges / largest).nan_to_num_(0.0, 0.0, 0.0)
    gram = quick_gram(edges)
    lengths = np.sqrt(np.diag(gram)) + 1e-30
    root = np.linalg.cholesky(gram / np.outer(lengths, lengths) + _RIDGE * np.eye(len(edges)))
    with np.errstate(all="ignore"):
        cosines = to_numpy(updates.rows @ edges.T) / np.outer(updates.norms, lengths)
    result = np.full(updates.n, np.nan)
    for row in np.flatnonzero(np.isfinite(cosines).all(axis=1) & np.isfinite(updates.norms)):
        # In an orthonormal basis of their span, the unit edges are the rows of `root`.
        mix, _ = nnls(root.T, np.linalg.solve(root, cosines[row]))
        result[row] = np.linalg.norm(root.T @ mix)
    return result
