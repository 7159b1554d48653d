"""The scale of a run, by which attacks measure what they send."""

import numpy as np

from fl_core.contracts.attack import View


class WithinSpread:
    """Marks an attack that moves by the honest updates' spread, and so is none where it sees only one."""


def usual_norm(view: View) -> float:
    return float(np.median(view.honest.norms))
