"""He, Zhang, Ren and Sun, "Deep Residual Learning for Image Recognition", CVPR 2016."""

from functools import partial
from typing import Literal

from pydantic import Field
from torch import nn

from fl_core.ground.registry import register
from fl_core.material.models.base import Model


@register("resnet18")
class ResNet18(Model):
    """ResNet-18 for small images (a 3 × 3 stem, no first pooling), by default with GroupNorm."""

    norm: Literal["group", "batch"] = Field(default="group", description="GroupNorm, or the paper's BatchNorm")
    groups: Literal[1, 2, 4, 8, 16, 32, 64] = Field(default=2, description="of each GroupNorm")

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        from torchvision.models import resnet18  # slow to import, and seldom needed

        self.require_images(shape, 8)
        norm = partial(nn.GroupNorm, self.groups) if self.norm == "group" else nn.BatchNorm2d
        module = resnet18(num_classes=classes, norm_layer=norm)
        module.conv1, module.maxpool = nn.Conv2d(shape[0], 64, 3, padding=1, bias=False), nn.Identity()
        return module
