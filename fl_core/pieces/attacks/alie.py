"""Baruch, Baruch and Goldberg, "A Little Is Enough", NeurIPS 2019; arXiv 1902.06156."""

from statistics import NormalDist
from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import register
from fl_core.pieces.attacks.shared import WithinSpread

ZOption = Annotated[
    float | Literal["auto"] | None,
    Field(description="deviations below the mean; auto is -1.5, as in ByzFL; none is the paper's formula in n and f"),
]
# Above the mean, the same z did more harm than below it, on digits and on Fashion-MNIST.
USUAL_Z = -1.5


@register("alie", "a_little_is_enough")
class Alie(WithinSpread, CraftedAttack):
    """The honest mean less z standard deviations, per coordinate (Baruch et al., 2019).

    The paper's z is Φ⁻¹((n − s)/n), with s = ⌊n/2⌋ + 1 − f. It is not the default, since it needs many attackers:
    it is 0.21 at n = 12 and f = 2, and 0 at f = 1.
    """

    z: ZOption = "auto"
    formula: Literal["arxiv", "neurips"] = Field(
        default="arxiv", description="naming one sets z to none; the NeurIPS version has Φ⁻¹((n − f − s)/(n − f))"
    )

    @model_validator(mode="after")
    def _no_idle_formula(self) -> Self:
        if self.model_fields_set == {"formula"}:
            self.model_fields_set.add("z")
            object.__setattr__(self, "z", None)
        if self.z is not None and self.formula != "arxiv":
            raise InputError("formula would have no effect with z given")
        return self

    def check(self, n: int, f: int) -> None:
        if self.z is None and f and not 0 < share_passed(n, f, self.formula) < 1:
            raise Infeasible(f"alie: the paper's formula has no z at n = {n} and f = {f}: give z")

    def craft(self, view: View) -> Forgery:
        z = z_for(self.z, view, self.formula)
        return Forgery(torch.add(view.honest.mean, view.honest.std, alpha=-z), metrics={"alie.z": z})


def share_passed(n: int, f: int, formula: str) -> float:
    """All but the honest clients that the attackers need on their side for a majority."""
    return 1 - (n // 2 + 1 - f) / (n if formula == "arxiv" else n - f)


def z_for(z: ZOption, view: View, formula: str) -> float:
    if z is None:
        return NormalDist().inv_cdf(share_passed(view.n, view.f, formula))
    return USUAL_Z if z == "auto" else z
