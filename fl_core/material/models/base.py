"""The contract of a model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

from torch import nn

from fl_core.ground.errors import InputError
from fl_core.ground.registry import Component
from fl_core.material.data.base import Dataset
from fl_core.material.data.embedded import Raw
from fl_core.material.files import Files


@dataclass(frozen=True)
class Problem:
    """What a model is built for. Shapes are those of one sample."""

    shape: tuple[int, ...]
    """Of the inputs."""
    output_shape: tuple[int, ...]
    """`(classes,)`; `(1,)` for regression; `(length, vocabulary)` for next-token prediction."""
    vocabulary: int | None = None
    """Where the inputs are token ids, how many there are."""
    padding: int | None = None
    """The id that fills up a short sequence."""
    folder: Path | None = None
    """Holds copies of the model's `files`, for as long as `build_for` runs."""
    names: tuple[str, ...] | None = None
    """What each feature of a table stands for, or each token id."""
    raw_examples: Raw | None = None
    """Where the inputs are an encoder's vectors, a few of the samples behind them."""
    class_names: tuple[str, ...] | None = None
    """Each class's name in the user's files, by its number."""
    negative_targets: bool = False
    """Whether some of the quantities to predict are below zero."""
    padded_in_front: bool = False
    """Whether padding comes before a token in any sequence."""

    def with_facts(self, data: Dataset) -> Self:
        """With what takes a pass over the samples to find out."""
        padded = [x == data.padding for x in (data.x_train, data.x_test) if data.padding is not None]
        return replace(
            self,
            class_names=data.class_names,
            negative_targets=bool(data.y_train.min() < 0),
            padded_in_front=any((each[..., :-1] > each[..., 1:]).any() for each in padded),
        )


class Model(Component):
    """An architecture. Write `build`, or `build_for` if the model needs to know more."""

    kind: ClassVar[str] = "model"

    @classmethod
    def missing_methods(cls) -> set[str]:
        unwritten = cls.build is Model.build and cls.build_for is Model.build_for
        return super().missing_methods() | ({"build"} if unwritten else set())

    def build(self, shape: tuple[int, ...], classes: int) -> nn.Module:
        """A fresh module from `(batch, *shape)` inputs to `(batch, classes)` logits.

        Torch's generator is seeded around this call. Frozen parameters stay out of the updates.
        """
        return self.build_for(Problem(shape, (classes,)))

    def build_for(self, problem: Problem) -> nn.Module:
        """As `build`, with the vocabulary, the outputs' shape and the model's files at hand."""
        return self.build(problem.shape, problem.output_shape[-1])

    def files(self, files: Files) -> dict[str, Path]:
        """Pretrained weights and the like, by the names that they get in `Problem.folder`.

        They are found once, in the main process, and sent to every actor. Their content is part of the `run_id`.
        """
        return {}

    def reference_files(self, files: Files) -> dict[str, Path]:
        """As `files`, for those that only serve to check the data. They change no result, and so no `run_id`."""
        return {}

    def require_images(self, shape: tuple[int, ...], smallest: int) -> None:
        if len(shape) != 3 or min(shape[1:]) < smallest:
            raise InputError(
                f"model {self.name} needs images of at least {smallest} × {smallest} pixels, "
                f"but the samples have shape {shape}: use mlp or logreg"
            )


def corrections_of(module: nn.Module) -> set[str]:
    """The fixes that changed how this module was built. A built-in model adds to them."""
    return vars(module).setdefault("_tailorbench_corrections", set())


_PLAIN_LAYERS = (
    *(nn.Sequential, nn.Flatten, nn.Linear, nn.Conv2d, nn.MaxPool2d, nn.AvgPool2d),
    *(nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Dropout),
)


def is_plain(module: nn.Module) -> bool:
    """Whether it is made of known layers alone, so that it remembers nothing and draws only for dropout."""
    return not any(each._backward_hooks for each in module.parameters()) and all(
        type(layer) in _PLAIN_LAYERS
        and not (layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks or layer._backward_pre_hooks)
        and "forward" not in vars(layer)
        for layer in module.modules()
    )


def may_draw(module: nn.Module) -> bool:
    """Without draws, a plain module runs the same kernels in every call, and in either mode."""
    return not is_plain(module) or any(isinstance(layer, nn.Dropout) for layer in module.modules())


def is_dense(module: nn.Module, classes: int) -> bool:
    """Whether `module` is a plain Flatten, Linear, (ReLU, Linear)..., all trainable and with biases."""
    if type(module) is not nn.Sequential or len(module) < 2 or len(module) % 2:
        return False
    kinds = [nn.Flatten, *[nn.Linear, nn.ReLU] * (len(module) // 2)][:-1]
    return (
        [type(layer) for layer in module] == kinds
        and (module[0].start_dim, module[0].end_dim, module[-1].out_features) == (1, -1, classes)
        and sum(parameter.requires_grad for parameter in module.parameters()) == len(module)
        and is_plain(module)
    )


def weight_shapes(module: nn.Module) -> list[tuple[int, ...]]:
    return [tuple(layer.weight.shape) for layer in module.children() if isinstance(layer, nn.Linear)]
