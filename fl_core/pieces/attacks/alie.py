"""Baruch, Baruch and Goldberg, "A Little Is Enough", NeurIPS 2019; arXiv 1902.06156."""

from statistics import NormalDist
from typing import Literal, Self

import torch
from pydantic import Field, model_validator

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.errors import Infeasible, InputError
from fl_core.ground.registry import register


@register("alie", "a_little_is_enough")
class Alie(CraftedAttack):
    """The honest mean less z standard deviations, per coordinate (Baruch et al., 2019).

    The paper's z is weak when f is small: 0.21 at n = 12 and f = 2, and 0, which is no attack, at f = 1 and even n.
    """

    z: float | None = Field(default=None, description="default Φ⁻¹((n − s)/n), with s = ⌊n/2⌋ + 1 − f")
    formula: Literal["arxiv", "neurips"] = Field(
        default="arxiv", description="for the default z; the NeurIPS version has Φ⁻¹((n − f − s)/(n − f))"
    )

    @model_validator(mode="after")
    def _no_idle_formula(self) -> Self:
        if self.z is not None and self.formula != "arxiv":
            raise InputError("formula would have no effect with z given")
        return self

    def check(self, n: int, f: int) -> None:
        if self.z is None and f and _supporters(n, f) <= 0:
            raise Infeasible(f"alie has no default z where attackers are a majority (n = {n}, f = {f}): give z")
        if self.formula == "neurips" and f and n < 3:
            raise Infeasible(f"alie with formula = neurips needs n >= 3, but n = {n}")

    def craft(self, view: View) -> Forgery:
        crowd = view.n if self.formula == "arxiv" else view.n - view.f
        z = NormalDist().inv_cdf(1 - _supporters(view.n, view.f) / crowd) if self.z is None else self.z
        return Forgery(torch.add(view.honest.mean, view.honest.std, alpha=-z), metrics={"alie.z": z})


def _supporters(n: int, f: int) -> int:
    """The honest clients that the attackers need on their side for a majority."""
    return n // 2 + 1 - f
