"""Gu et al., "BadNets: Identifying Vulnerabilities in the Machine Learning Model Supply Chain", 2017."""

from typing import Literal

from pydantic import Field
from torch import Tensor

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.ground.state import State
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


@register("patch")
class Patch(OnImages):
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

    def pattern(self, data: Probe) -> State:
        x = data.samples.x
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
