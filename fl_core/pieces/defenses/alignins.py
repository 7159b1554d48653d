"""Xu, Zhang and Hu, "Detecting Backdoor Attacks in Federated Learning via Direction Alignment Inspection",
CVPR 2025."""

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import SELECTS_THEN_WEIGHS, Aggregate, Context
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import to_numpy
from fl_core.pieces.defenses.arithmetic import among_largest, clipped_mean, outlier_scores, trainable
from fl_core.pieces.defenses.screened import Screened, no_step


@register("alignins")
class AlignIns(Screened):
    """Keeps updates with a usual angle to the model and a usual agreement in sign, and clips them (Xu et al., 2025)."""

    weighting = SELECTS_THEN_WEIGHS

    top: float = Field(default=0.3, gt=0, le=1, description="the share of largest coordinates whose signs are compared")
    cosine_bound: float = Field(default=1, gt=0, description="on a cosine's distance from the median, in deviations")
    sign_bound: float = Field(default=1, gt=0, description="the same for the share of signs that are the majority's")

    def check_rows(self, n: int, f: int) -> None:
        """Of two values, each is a whole deviation from their median."""
        self.require(n >= max(2 * f + 1, 3), "n >= 2f + 1 and n >= 3", n, f)

    def judge(self, updates: Updates, context: Context) -> Aggregate:
        rows = trainable(updates)
        angles = Updates(rows).cosines(context.parameters(self.name)[: rows.shape[1]])
        signs, largest = rows.sign(), among_largest(rows, self.top)
        agreeing = (signs == signs.sum(dim=0).sign_()) & largest
        agreement = to_numpy(agreeing.count_nonzero(dim=1)) / to_numpy(largest.count_nonzero(dim=1))
        usual = (outlier_scores(angles) < self.cosine_bound) & (outlier_scores(agreement) < self.sign_bound)
        if not usual.any():
            return no_step(updates, context)
        return clipped_mean(updates, np.flatnonzero(usual), float(np.median(updates.norms[usual])))
