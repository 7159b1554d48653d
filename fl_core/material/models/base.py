"""The contract of a model."""

from abc import abstractmethod
from typing import ClassVar

from torch import nn

from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component


class Model(Component):
    """An architecture."""

    kind: ClassVar[str] = "model"

    @abstractmethod
    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A fresh module from `(batch, *shape)` inputs to `(batch, classes)` logits.

        Torch's generator is seeded around this call. Frozen parameters stay out of the updates.
        """

    def require_images(self, shape: tuple[int, ...], smallest: int) -> None:
        if len(shape) != 3 or min(shape[1:]) < smallest:
            raise InputError(
                f"model {self.name} needs images of at least {smallest} × {smallest} pixels, "
                f"but the samples have shape {shape}: use mlp or logreg"
            )


def has_hooks(module: nn.Module) -> bool:
    """A fast path would skip them."""
    return any(layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks for layer in module.modules())
