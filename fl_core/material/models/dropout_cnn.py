"""The network of Ozdayi, Kantarcioglu and Gel (AAAI 2021) for Fashion-MNIST."""

from torch import nn

from fl_core.ground.registry import register
from fl_core.material.models.base import Model


@register("dropout_cnn")
class DropoutCnn(Model):
    """Two 3 × 3 convolutions of 32 and 64, one pooling, and 128 hidden units between dropouts (Ozdayi et al., 2021)."""

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        self.require_images(shape, 6)
        depth, height, width = shape
        return nn.Sequential(
            nn.Conv2d(depth, 32, 3),
            nn.ReLU(),
            nn.Conv2d(32, 64, 3),
            nn.MaxPool2d(2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Dropout(0.5),
            nn.Linear(64 * ((height - 4) // 2) * ((width - 4) // 2), 128),
            nn.ReLU(),
            nn.Dropout(0.5),
            nn.Linear(128, classes),
        )
