"""The two yardsticks: no defence, and a perfect one."""

from fl_core.contracts.defense import Aggregate, Context, Defense, Rule
from fl_core.ground.registry import register
from fl_core.material.updates import Updates


@register("mean", "average")
class Mean(Rule):
    """The plain average: no defence."""

    weighting = "Each update counts by its samples, as in FedAvg."

    def check_rows(self, n: int, f: int) -> None:
        """Any f will do, since it is ignored."""

    def combine(self, updates: Updates, context: Context) -> Aggregate:
        return Aggregate(updates.average, updates.weights)


@register("oracle")
class Oracle(Defense):
    """The mean of the honest updates. It is told who is honest, so it is a yardstick and not a defence."""

    weighting = "Each honest update counts by its samples."
    omniscient = True

    def apply(self, updates: Updates, context: Context) -> Aggregate:
        return Aggregate(updates.average)
