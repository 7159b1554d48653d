"""torchvision's image classifiers, by name."""

from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from torch import nn

from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import register
from fl_core.material.files import Files, blaming
from fl_core.material.hub import find_files
from fl_core.material.models.base import Problem
from fl_core.material.models.fine_tuning import FineTuned
from fl_core.material.models.weights import read_weights

_SUFFIXES = (".safetensors", ".pth", ".pt", ".bin", ".ckpt", ".tar")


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
        module = self._models().get_model(self.architecture, num_classes=problem.output_shape[-1])
        with blaming(f"weights = {self.weights!r}"):
            new = self._load(module, next(problem.folder.iterdir()), problem) if problem.folder else []
        module = self.fine_tuned(module, problem, new)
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

    def _load(self, module: nn.Module, path: Path, problem: Problem) -> list[str]:
        """Returns the names of a new head's tensors. Any other that the file lacks would silently stay random."""
        own = module.state_dict()
        given, labels = read_weights(path, own)
        fitting = {name: value for name, value in given.items() if name in own and value.shape == own[name].shape}
        lacking = [name for name in own if name not in fitting and not name.endswith("num_batches_tracked")]
        if wrong := [name for name in lacking if name not in given or own[name].shape[:1] != problem.output_shape[-1:]]:
            raise InputError(
                f"these are not those of {self.architecture}: "
                f"{len(wrong)} of its tensors are missing or of another shape, such as {wrong[0]}"
            )
        if foreign := [name for name in given if name not in own and name.endswith((".weight", ".bias"))]:
            raise InputError(f"they hold {foreign[0]}, which {self.architecture} does not have")
        module.load_state_dict(fitting, strict=False)
        if not lacking and (self.labels or len(labels) == problem.output_shape[-1] > 1):
            self.match_labels(module, labels, problem)
        return lacking
