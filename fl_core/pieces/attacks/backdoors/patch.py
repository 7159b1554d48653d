"""Gu et al., "BadNets: Identifying Vulnerabilities in the Machine Learning Model Supply Chain", 2017."""

from abc import abstractmethod
from typing import Literal

import torch
from pydantic import Field
from torch import Tensor

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.data.embedded import Raw
from fl_core.material.models.base import Problem


class OnImages(Trigger):
    """A trigger for samples whose last two axes are rows and columns."""

    def check_data(self, problem: Problem) -> None:
        if len(problem.shape) < 2 or problem.vocabulary is not None:
            raise InputError(
                f"trigger {self.name} needs images, but the samples have shape {problem.shape}: use feature or word"
            )
        if not self.fits(*problem.shape[-2:]):
            raise InputError(f"trigger {self.label} does not fit into images of shape {problem.shape}")

    def fits(self, height: int, width: int) -> bool:
        return True


def white(images: Tensor) -> Tensor:
    """Each channel's highest value, which is what white has become in standardising."""
    return images.amax(dim=(0, -2, -1), keepdim=True)[0]


class FixedOnImages(OnImages):
    """A pattern that depends on nothing but the images' shape and range, so that it can be embedded before training."""

    @abstractmethod
    def pattern_on(self, x: Tensor) -> State: ...

    def pattern(self, data: Probe) -> State:
        return self.pattern_on(data.samples.x)

    def before_encoder(self, samples: Raw) -> Raw:
        if isinstance(samples, list) or self.learns:
            return super().before_encoder(samples)
        self.check_data(Problem(samples.shape[1:], ()))
        x = torch.tensor(samples, dtype=torch.float32)
        black_and_white = torch.stack([torch.zeros_like(x[0]), torch.full_like(x[0], 255)])
        return self.stamp(x, self.pattern_on(black_and_white)).numpy()


@register("patch")
class Patch(FixedOnImages):
    """A small white square or plus sign, by default in the lower right corner (Gu et al., 2017)."""

    shape: Literal["square", "plus"] = Field(default="square", description="its form")
    size: int | None = Field(
        default=None, ge=1, description="its side in pixels; default a seventh of the image's, and at least 2"
    )
    row: int | None = Field(default=None, ge=0, description="of its upper edge, from 0; default as low as it fits")
    column: int | None = Field(default=None, ge=0, description="of its left edge; default as far right as it fits")

    def fits(self, height: int, width: int) -> bool:
        row, column, size = self._place(height, width)
        return 0 <= row <= height - size and 0 <= column <= width - size

    def pattern_on(self, x: Tensor) -> State:
        mask = x.new_zeros(x.shape[-2:])
        row, column, size = self._place(*mask.shape)
        box = mask[row : row + size, column : column + size]
        if self.shape == "plus":
            box[size // 2], box[:, size // 2] = 1, 1
        else:
            box.fill_(1)
        return {"mask": mask, "values": white(x)}

    def _place(self, height: int, width: int) -> tuple[int, int, int]:
        side = min(height, width)
        size = self.size or min(max(round(side / 7), 2), side)
        return (
            height - size if self.row is None else self.row,
            width - size if self.column is None else self.column,
            size,
        )
