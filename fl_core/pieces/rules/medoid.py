"""Xie, Koyejo and Gupta, "Generalized Byzantine-tolerant SGD", 2018."""

from fl_core.contracts.defense import SELECTS_ONE, Aggregate, Context, Rule, mean_of
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("medoid")
class Medoid(Rule):
    """The update with the least sum of distances to the others (Xie et al., 2018); the GAA paper's GeoMed."""

    weighting = SELECTS_ONE

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        return mean_of(updates, updates.ranking(updates.distances()[:, updates.geometry.finite].sum(axis=1))[:1])
