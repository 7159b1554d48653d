"""torchvision's image classifiers, by name."""

from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from safetensors.torch import load_file
from torch import Tensor, nn

from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import register
from fl_core.material.data.base import Files
from fl_core.material.hub import find_files
from fl_core.material.models.base import Problem
from fl_core.material.models.fine_tuning import FineTuned

_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin")


@register("torchvision")
class Torchvision(FineTuned):
    """An image classifier of torchvision, BatchNorm and all, with a new last layer for the data set's classes.

    Grey images are repeated over its three channels.
    """

    architecture: str = Field(default="resnet18", description="its name in torchvision.models")
    weights: str | None = Field(
        default=None, description="torchvision's name for them, such as DEFAULT; a file; a folder; or a hub name"
    )

    def files(self, files: Files) -> dict[str, Path]:
        if self.weights is None:
            return {}
        published = self._models().get_model_weights(self.architecture)
        if self.weights in published.__members__:
            path = self._published(published[self.weights].url, files)
        elif self.weights.endswith(_SUFFIXES):
            path = files.find(self.weights)
        elif "/" in self.weights or any(place.is_dir() for place in files.places(self.weights)):
            path = find_files(self.weights, ["model.safetensors"], files)["model.safetensors"]
        else:
            raise unknown("weights", self.weights, [*published.__members__])
        return {"weights.safetensors" if path.suffix == ".safetensors" else "weights.pth": path}

    def build_for(self, problem: Problem) -> nn.Module:
        self.require_images(problem.shape, 1)
        classes = problem.output_shape[-1]
        module = self._models().get_model(self.architecture, num_classes=classes)
        new = self._load(module, next(problem.folder.iterdir()), classes) if problem.folder else []
        module = self.fine_tuned(module, new)
        self.take_images(module, 3)
        return module

    def _models(self) -> Any:
        from torchvision import models  # slow to import, and seldom needed

        if self.architecture not in (known := models.list_models(models)):
            raise unknown("architecture", self.architecture, known)
        return models

    def _published(self, url: str, files: Files) -> Path:
        path = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
        if path.exists():
            return path
        if not files.download:
            raise InputError(f"weights = {self.weights} of {self.architecture} are not in {path}. Pass --download")
        try:
            torch.hub.load_state_dict_from_url(url, check_hash=True, weights_only=True)
        except (OSError, RuntimeError) as error:
            raise InputError(f"weights = {self.weights} could not be downloaded from {url}: {error}") from None
        return path

    def _load(self, module: nn.Module, path: Path, classes: int) -> list[str]:
        """Returns the names of the head's tensors. Any other that the file lacks would silently stay random."""
        try:
            given = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        except Exception as error:  # Both readers answer a damaged file with errors of many kinds.
            cause = str(error).partition("\n")[0]
            raise InputError(f"weights = {self.weights!r} cannot be read as a state dict: {cause}") from None
        own, given = module.state_dict(), given if isinstance(given, dict) else {}
        fitting = {name: value for name, value in given.items() if _fits(value, own.get(name))}
        lacking = [name for name in own if name not in fitting and not name.endswith("num_batches_tracked")]
        if wrong := [name for name in lacking if name not in given or own[name].shape[:1] != (classes,)]:
            raise InputError(
                f"weights = {self.weights!r} are not those of {self.architecture}: "
                f"{len(wrong)} of its tensors are missing or of another shape, such as {wrong[0]}"
            )
        if foreign := [name for name in given if name not in own]:
            raise InputError(f"weights = {self.weights!r} hold {foreign[0]}, which {self.architecture} does not have")
        module.load_state_dict(fitting, strict=False)
        return lacking


def _fits(value: Any, own: Tensor | None) -> bool:
    return isinstance(value, Tensor) and own is not None and value.shape == own.shape
