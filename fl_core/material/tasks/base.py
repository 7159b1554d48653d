"""The contract of a task."""

from abc import abstractmethod
from typing import ClassVar

from torch import Tensor

from fl_core.ground.registry import Component
from fl_core.material.data.base import Dataset
from fl_core.material.data.samples import Samples

IGNORED = -100
"""Among whole-numbered targets, one that counts for nothing, such as padding."""


class Task(Component):
    """The loss, the predictions and the default metrics."""

    kind: ClassVar[str] = "task"
    has_classes: ClassVar[bool] = False
    """Each sample is of one class, and the model gives a logit for each. Many pieces need that."""
    continuous: ClassVar[bool] = False
    """The labels are read as quantities, so there is no accuracy."""

    @abstractmethod
    def output_shape(self, data: Dataset) -> tuple[int, ...]:
        """What the model must give for one sample. Raise `InputError` if the data does not suit the task."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The mean over a batch, as a differentiable scalar."""

    def predict(self, outputs: Tensor) -> Tensor:
        """The model's answers, in the shape of the targets."""
        return outputs.argmax(dim=-1)

    def targets(self, samples: Samples, padding: int | None) -> Tensor:
        """What the outputs are compared with."""
        return samples.y

    def default_metrics(self, data: Dataset) -> tuple[str, ...]:
        """The names of the metrics that every trial of this task records."""
        return ()
