"""What several attacks take from a round: its scale, honest updates to hide in, and noise."""

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.attack import View


class WithinSpread:
    """Marks an attack that moves by the honest updates' spread, and so is none where it sees only one."""


def usual_norm(view: View) -> float:
    return float(np.median(view.honest.norms))


def random_covers(view: View) -> Tensor:
    """Another honest update for each attacker, as far as they go."""
    return view.honest.rows[np.resize(view.rng.permutation(view.honest.n), view.f)]


def noise(view: View, *shape: int, mean: float = 0, std: float = 1) -> Tensor:
    like = view.honest.row(0)
    generator = torch.Generator(like.device).manual_seed(int(view.rng.integers(2**63)))
    return like.new_empty(shape).normal_(mean, std, generator=generator)
