"""Baruch, Baruch and Goldberg, "A Little Is Enough", NeurIPS 2019."""

from statistics import NormalDist

import torch
from pydantic import Field

from fl_core.contracts.attack import CraftedAttack, Forgery, View
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register


@register("alie", "a_little_is_enough")
class Alie(CraftedAttack):
    """The honest mean less z standard deviations, per coordinate (Baruch et al., 2019).

    The paper's z is weak when f is small: 0.21 at n = 12 and f = 2, and 0, which is no attack, at f = 1 and even n.
    """

    z: float | None = Field(default=None, description="default Φ⁻¹((n − s)/n), with s = ⌊n/2⌋ + 1 − f")

    def check(self, n: int, f: int) -> None:
        if self.z is None and f and _supporters(n, f) <= 0:
            raise Infeasible(f"alie has no default z where attackers are a majority (n = {n}, f = {f}): give z")

    def craft(self, view: View) -> Forgery:
        z = NormalDist().inv_cdf(1 - _supporters(view.n, view.f) / view.n) if self.z is None else self.z
        return Forgery(torch.add(view.honest.mean, view.honest.std, alpha=-z), metrics={"alie.z": z})


def _supporters(n: int, f: int) -> int:
    """The honest clients that the attackers need on their side for a majority."""
    return n // 2 + 1 - f
