"""Predicting a quantity."""

from typing import ClassVar

from torch import Tensor
from torch.nn.functional import mse_loss

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset
from fl_core.material.tasks.base import Task


@register("regression")
class Regression(Task):
    """One number for each sample, learned by the mean squared error. It records `rmse`, `mae` and `r2`."""

    continuous: ClassVar[bool] = True

    def output_shape(self, data: Dataset) -> tuple[int, ...]:
        if not data.continuous:
            raise InputError(
                f"task = {self.name} needs labels that are quantities, but this data set's are classes: "
                "use a table, an npz file, or a Dataset with continuous=True"
            )
        return (1,)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return mse_loss(self.predict(outputs), targets)

    def predict(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0]

    def default_metrics(self, data: Dataset) -> tuple[str, ...]:
        return ("rmse", "mae", "r2")
