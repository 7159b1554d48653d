"""A small convolutional model."""

from typing import Annotated

import torch
from pydantic import Field
from torch import nn

from fl_core.ground.limits import MOST_WIDTH, require_few_parameters
from fl_core.ground.registry import register
from fl_core.material.models.base import Model

_MOST_PIXELS = 200


@register("cnn")
class Cnn(Model):
    """Convolutions, each with ReLU and 2 × 2 max pooling, then one hidden layer (ours)."""

    channels: tuple[Annotated[int, Field(gt=0, le=MOST_WIDTH)], ...] = Field(
        default=(16, 32), min_length=1, description="of each convolution"
    )
    kernel: int = Field(default=3, ge=1, le=_MOST_PIXELS, description="side of each filter")
    padding: int = Field(default=1, ge=0, le=_MOST_PIXELS, description="zeros added on each side")
    hidden: int = Field(default=64, ge=1, le=MOST_WIDTH, description="width of the hidden layer")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        shrink = self.kernel - 1 - 2 * self.padding
        smallest = 1
        for _ in self.channels:
            smallest = max(2 * smallest + shrink, 1)
        self.require_images(shape, smallest)
        with torch.device("meta"):  # which allocates nothing, and draws no random number
            require_few_parameters(self.label, sum(each.numel() for each in self._layers(shape, classes).parameters()))
        return self._layers(shape, classes)

    def _layers(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        shrink = self.kernel - 1 - 2 * self.padding
        depth, height, width = shape
        layers: list[nn.Module] = []
        for channels in self.channels:
            layers += [nn.Conv2d(depth, channels, self.kernel, padding=self.padding), nn.MaxPool2d(2), nn.ReLU()]
            depth, height, width = channels, (height - shrink) // 2, (width - shrink) // 2
        head = [nn.Linear(depth * height * width, self.hidden), nn.ReLU(), nn.Linear(self.hidden, classes)]
        return nn.Sequential(*layers, nn.Flatten(), *head)
