"""Shejwalkar and Houmansadr, "Manipulating the Byzantine", NDSS 2021. We solve for γ where the paper bisects."""

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from torch import Tensor

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.registry import register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import norms, to_numpy
from fl_core.pieces.attacks.shared import WithinSpread

Direction = Annotated[
    Literal["unit", "std", "sign"], Field(description="move against the honest mean, the deviation, or the mean's sign")
]


def perturbation(honest: Updates, direction: Direction) -> Tensor:
    return honest.std if direction == "std" else honest.mean.sign() if direction == "sign" else honest.mean


class _WithinTheCrowd(WithinSpread, CraftedAttack):
    direction: Direction = "unit"

    @abstractmethod
    def reach(self, between: np.ndarray, from_mean: np.ndarray, along: np.ndarray) -> float:
        """How far the forged update may move along a unit direction.

        At t its squared distance from honest row i is `from_mean[i] − 2·t·along[i] + t²`; `between` holds the
        honest rows' own squared distances.
        """

    def craft(self, view: View) -> Forgery:
        honest, against = view.honest, perturbation(view.honest, self.direction)
        length = norms(against[None])[0]
        if not 0 < length < np.inf:
            return Forgery(honest.mean)
        unit, offsets = against / -length, honest.rows - honest.mean
        reach = self.reach(honest.geometry.squared_distances, norms(offsets) ** 2, to_numpy(offsets @ unit))
        return Forgery(honest.mean + unit * reach, metrics={f"{self.name}.distance": reach})


@register("min_max")
class MinMax(_WithinTheCrowd):
    """As far from the honest mean as it can be while no honest update is farther from it than two are from each
    other (Shejwalkar and Houmansadr, 2021)."""

    def reach(self, between: np.ndarray, from_mean: np.ndarray, along: np.ndarray) -> float:
        return float((along + np.sqrt(np.maximum(along**2 + between.max() - from_mean, 0))).min())


@register("min_sum")
class MinSum(_WithinTheCrowd):
    """As far from the honest mean as it can be while its sum of squared distances to the honest updates is no
    greater than one of theirs (Shejwalkar and Houmansadr, 2021)."""

    bound: Literal["largest", "least"] = Field(
        default="largest", description="of the honest sums: the paper has the largest, the authors' code the least"
    )

    def reach(self, between: np.ndarray, from_mean: np.ndarray, along: np.ndarray) -> float:
        sums = between.sum(axis=1)
        return float(
            np.sqrt(max((sums.max() if self.bound == "largest" else sums.min()) - from_mean.sum(), 0) / len(from_mean))
        )
