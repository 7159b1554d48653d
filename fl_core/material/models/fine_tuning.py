"""Training only part of a named model: frozen tensors, and LoRA adapters (Hu et al., ICLR 2022)."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fl_core.ground.errors import InputError
from fl_core.material.hub import MISSING_EXTRA
from fl_core.material.models.base import Model, Problem, corrections_of
from fl_core.material.models.weights import head_order


class FineTuned(Model):
    freeze: tuple[str, ...] = Field(default=(), description="parts that keep their weights, such as layer1 or bn*")
    train: tuple[str, ...] = Field(default=(), description="the only parts that learn, beside any adapters")
    lora: int | None = Field(default=None, ge=1, le=1024, description="the rank of LoRA adapters; default none")
    lora_alpha: float | None = Field(default=None, gt=0, description="adapters are scaled by this / rank; default rank")
    lora_targets: tuple[str, ...] = Field(
        default=(), description="the parts that get adapters; default all but the head"
    )
    resize: int | None = Field(default=None, ge=1, le=1024, description="images are scaled to this height and width")
    labels: tuple[str, ...] = Field(
        default=(), description="the data's classes in the order of a saved head's outputs; default matched by name"
    )

    @model_validator(mode="after")
    def _options_have_an_effect(self) -> Self:
        if self.lora is None and (self.lora_alpha or self.lora_targets):
            raise InputError("lora_alpha and lora_targets would have no effect: give lora, the adapters' rank")
        return self

    def match_labels(self, module: nn.Module, saved: Sequence[str], problem: Problem) -> list[str]:
        """Put the outputs of a head that was loaded whole into the data's order. Returns their `saved` names so."""
        classes = problem.class_names or tuple(map(str, range(problem.output_shape[-1])))
        if self.labels and sorted(self.labels) != sorted(classes):
            raise InputError(f"labels must name each of the data's classes once: {', '.join(classes)}")
        order = list(map(self.labels.index, classes)) if self.labels else head_order(saved, classes)
        if order != sorted(order):
            corrections_of(module).add("label_order")
            for name in head_of(module, problem):
                module.get_parameter(name).data = module.get_parameter(name).data[order]
        return [saved[output] for output in order] if saved else []

    def fine_tuned(
        self, module: nn.Module, problem: Problem, new_tensors: Collection[str], task_type: str | None = None
    ) -> nn.Module:
        """`new_tensors` are those that no pretrained weight fits. They and the head learn beside any adapters."""
        names = [name for name, _ in module.named_parameters()]
        frozen, chosen = self._matching("freeze", self.freeze, names), self._matching("train", self.train, names)
        aimed_at = self._matching("lora_targets", self.lora_targets, names)
        fitting_head = set(head_of(module, problem)) - {*new_tensors, *frozen, *aimed_at}
        if self.lora and not self.train and fitting_head:
            new_tensors = {*new_tensors, *fitting_head}
            corrections_of(module).add("lora_head")
        learning = (chosen if self.train else set(new_tensors if self.lora else names)) - frozen
        for name, parameter in module.named_parameters():
            parameter.requires_grad_(name in learning)
        if self.lora:
            adapted, corrections = aimed_at or set(names) - {*new_tensors, *frozen}, corrections_of(module)
            module = self._with_adapters(module, adapted - learning, learning, task_type)
            corrections_of(module).update(corrections)
        for layer in module.modules():
            own = list(layer.parameters(recurse=False))
            if getattr(layer, "track_running_stats", False) and own and not any(each.requires_grad for each in own):
                layer.register_forward_pre_hook(_keep_statistics)
        return module

    def take_images(self, module: nn.Module, channels: int) -> None:
        """A hook, so that the module stays the library's own, with the same names in its state dict."""
        module.register_forward_pre_hook(partial(_fitted_images, channels, self.resize))

    def _matching(self, option: str, parts: Sequence[str], names: list[str]) -> set[str]:
        found: set[str] = set()
        for part in parts:
            if not (held := {name for name in names if fnmatchcase(f".{name}.", f"*.{part}.*")}):
                layers = list(dict.fromkeys(".".join(name.split(".")[:-1][:2]) or name for name in names))
                raise InputError(f"model {self.name}: {option} = {part!r} names no part. It has {', '.join(layers)}")
            found |= held
        return found

    def _with_adapters(
        self, module: nn.Module, adapted: set[str], learning: set[str], task_type: str | None
    ) -> nn.Module:
        try:
            from peft import LoraConfig, get_peft_model
        except ImportError:
            raise InputError(f"model {self.name}: lora {MISSING_EXTRA}") from None
        layers = {name: layer for name, layer in module.named_modules() if f"{name}.weight" in adapted}
        if not (targets := [name for name, layer in layers.items() if _takes_adapters(layer)]):
            raise InputError(f"model {self.name}: lora_targets names no linear or convolution layer")
        config = LoraConfig(
            r=self.lora,
            lora_alpha=self.lora_alpha or self.lora,
            target_modules=targets,
            modules_to_save=sorted({name.rpartition(".")[0] for name in learning}) or None,
            fan_in_fan_out=any(map(_is_transposed, layers.values())),
            task_type=task_type,
        )
        try:
            module = get_peft_model(module, config)
        except (ValueError, TypeError) as error:
            raise InputError(f"model {self.name}: peft cannot add these adapters: {error}") from None
        for name, parameter in module.named_parameters():
            # peft trains its copy of any layer that looks like a head, even a frozen one.
            if ".modules_to_save.default." in name:
                original = name.removeprefix("base_model.model.").replace(".modules_to_save.default.", ".")
                parameter.requires_grad_(original in learning)
        return module


def head_of(module: nn.Module, problem: Problem) -> list[str]:
    """The tensors of the last layer that has one output for each class. A language model has no such head."""
    fitting = [
        [name for name, _ in layer.named_parameters(prefix)]
        for prefix, layer in module.named_modules()
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.shape[:1] == problem.output_shape
    ]
    return fitting[-1] if fitting else []


def _takes_adapters(layer: nn.Module) -> bool:
    return type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1) or _is_transposed(layer)


def _is_transposed(layer: nn.Module) -> bool:
    """The linear layer of GPT-2 and its kin."""
    return type(layer).__name__ == "Conv1D"


def _keep_statistics(layer: nn.Module, inputs: Any) -> None:
    """A frozen BatchNorm layer goes on normalising by its pretrained statistics."""
    layer.eval()


def _fitted_images(channels: int, size: int | None, module: nn.Module, inputs: tuple[Tensor, ...]) -> Any:
    if not inputs:
        return None
    images, *rest = inputs
    if size:
        images = interpolate(images, (size, size), mode="bilinear")
    return images.expand(-1, channels, -1, -1) if images.shape[1] == 1 else images, *rest
