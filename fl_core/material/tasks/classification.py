"""The default task."""

from typing import ClassVar

from torch import Tensor
from torch.nn.functional import cross_entropy

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset
from fl_core.material.tasks.base import Task

_FEW_CLASSES = 20  # each adds a row to every evaluation


@register("classification")
class Classification(Task):
    """One class for each sample, learned by cross-entropy.

    It records `macro_f1`, `auc` and, for up to 20 classes, `class_accuracy`.
    """

    has_classes: ClassVar[bool] = True

    def output_shape(self, data: Dataset) -> tuple[int, ...]:
        if data.classes < 2:
            other = "regression" if data.continuous else "next_token"
            raise InputError(
                f"task = {self.name} needs labels of at least two classes: for this data set task: {other}"
            )
        return (data.classes,)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(outputs, targets)

    def default_metrics(self, data: Dataset) -> tuple[str, ...]:
        return ("macro_f1", "auc", *["class_accuracy"] * (data.classes <= _FEW_CLASSES))
