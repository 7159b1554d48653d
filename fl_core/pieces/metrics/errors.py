"""Figures of a regression, in the units of the user's labels."""

from typing import ClassVar

from torch import Tensor

from fl_core.contracts.metric import Evaluation, Metric, Value
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.material.tasks.base import Task


class _OfQuantities(Metric):
    def check(self, task: Task) -> None:
        if not task.continuous:
            raise Infeasible(f"metric {self.name} needs labels that are quantities, but task = {task.name}")


@register("rmse")
class RootMeanSquaredError(_OfQuantities):
    """The root of the mean squared error."""

    higher_is_better: ClassVar[bool] = False

    def measure(self, evaluation: Evaluation) -> Value:
        return float(_errors(evaluation).square().mean().sqrt()) * evaluation.target_scale


@register("mae")
class MeanAbsoluteError(_OfQuantities):
    """The mean absolute error."""

    higher_is_better: ClassVar[bool] = False

    def measure(self, evaluation: Evaluation) -> Value:
        return float(_errors(evaluation).abs().mean()) * evaluation.target_scale


@register("r2")
class RSquared(_OfQuantities):
    """The share of the labels' variance that the model explains. Always answering their mean scores 0."""

    def measure(self, evaluation: Evaluation) -> Value:
        variance = float(evaluation.targets.double().var(correction=0))
        return 1 - float(_errors(evaluation).square().mean()) / variance if variance else None


def _errors(evaluation: Evaluation) -> Tensor:
    return evaluation.predictions.double() - evaluation.targets.double()
