"""The usual figure of a language model."""

import math
from typing import ClassVar

from fl_core.contracts.metric import Evaluation, Metric, Value
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import register
from fl_core.material.tasks.base import Task

_LARGEST_EXPONENT = 700  # keeps a harmed model finite, and so ahead of a diverged one


@register("perplexity")
class Perplexity(Metric):
    """The exponential of the mean cross-entropy. A uniform guess among V tokens scores V."""

    higher_is_better: ClassVar[bool] = False

    def check(self, task: Task) -> None:
        if task.continuous:
            raise Infeasible(f"metric {self.name} needs a cross-entropy, but task = {task.name}")

    def measure(self, evaluation: Evaluation) -> Value:
        return math.exp(min(evaluation.loss, _LARGEST_EXPONENT))
