"""Fully connected models."""

from itertools import pairwise
from math import prod

from pydantic import Field, PositiveInt
from torch import nn

from fl_core.ground.limits import require_few_parameters
from fl_core.ground.registry import register
from fl_core.material.models.base import Model


@register("mlp")
class Mlp(Model):
    """A ReLU network; on MNIST the RobustTailor paper's 784-100-10."""

    hidden: tuple[PositiveInt, ...] = Field(default=(100,), description="width of each hidden layer")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        sizes = list(pairwise((prod(shape), *self.hidden, classes)))
        require_few_parameters(self.label, sum((inputs + 1) * outputs for inputs, outputs in sizes))
        layers: list[nn.Module] = [nn.Flatten()]
        for inputs, outputs in sizes:
            layers += [nn.Linear(inputs, outputs), nn.ReLU()]
        return nn.Sequential(*layers[:-1])


@register("logreg")
class LogisticRegression(Model):
    """Multinomial logistic regression; under `task: regression`, linear regression."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        return Mlp(hidden=()).build(shape, classes)
