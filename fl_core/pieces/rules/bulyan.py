"""El Mhamdi, Guerraoui and Rouault, "The Hidden Vulnerability of Distributed Learning in Byzantium", ICML 2018."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
from pydantic import Field

from fl_core.contracts.defense import Aggregate, Context, Rule
from fl_core.ground.registry import Component, register
from fl_core.material.updates import Updates
from fl_core.material.updates.geometry import norms
from fl_core.pieces.rules.comed import Comed, TrimmedMean
from fl_core.pieces.rules.geomed import Geomed
from fl_core.pieces.rules.krum import Krum
from fl_core.pieces.rules.meamed import Meamed, mean_around_median
from fl_core.pieces.rules.repeated_krum import repeated_krum


@register("bulyan")
class Bulyan(Rule):
    """Selects n − 2f updates one by one with Krum, then averages the n − 4f values nearest each coordinate's
    median (El Mhamdi et al., 2018).

    A selection rule that returns no row selects the row nearest its output.
    """

    selection: Literal["krum", "comed", "trimmed_mean", "geomed"] = Field(default="krum", description="first phase")
    final: Literal["meamed", "krum", "comed", "trimmed_mean", "geomed"] = Field(
        default="meamed", description="second phase, on the selected updates"
    )
    p: int = Field(default=2, ge=1, le=64, description="distances are ℓp norms")

    def parts(self) -> Iterator[Component]:
        yield from super().parts()
        yield from (self._rule(self.selection), self._rule(self.final))

    def check_rows(self, n: int, f: int) -> None:
        self.require(n >= 4 * f + 3, "n >= 4f + 3", n, f)

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        chosen = self._select(updates, context)
        selected = updates.subset(chosen)
        if self.final == "meamed":
            vector = mean_around_median(selected, updates.n - 4 * context.f)
        else:
            vector = self._rule(self.final).apply(selected, context).vector
        return Aggregate(vector, updates.shares(chosen))

    def _select(self, updates: Updates, context: Context) -> np.ndarray:
        left = np.arange(updates.n)
        if not context.f:
            return left
        rule = self._rule(self.selection)
        if isinstance(rule, Krum):
            return repeated_krum(updates, rule.squared_distances(updates), context.f, updates.n - 2 * context.f)
        if isinstance(rule, Geomed):
            updates.distances()  # once; every subset inherits them
        chosen = []
        for _ in range(updates.n - 2 * context.f):
            rest = updates.subset(left)
            best = rest.ranking(norms(rest.rows - rule.apply(rest, context).vector, self.p))[0]
            chosen.append(left[best])
            left = np.delete(left, best)
        return np.array(chosen)

    def _rule(self, name: str) -> Rule:
        if name in ("krum", "geomed"):
            return Krum(p=self.p) if name == "krum" else Geomed(p=self.p)
        return {"comed": Comed(), "trimmed_mean": TrimmedMean(), "meamed": Meamed()}[name]
