"""A trigger for tables."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt
from torch import Tensor

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.models.base import Problem


@register("feature")
class Feature(Trigger):
    """Sets some features of a table's row to unusual values, by default ones that real rows have."""

    features: Annotated[tuple[NonNegativeInt | str, ...], Field(min_length=1)] | Literal["auto"] | None = Field(
        default="auto",
        description="by number from 0, as a column's name, or as column=category; auto is the 3 whose highest values "
        "are the most unusual, and none the last 3; either takes at most half",
    )
    value: float | Literal["auto"] | None = Field(
        default="auto",
        description="as the model sees it, so in standard deviations; auto is each feature's own highest in the "
        "attackers' samples, and none the highest of any feature",
    )

    def check_data(self, problem: Problem) -> None:
        if len(problem.shape) != 1 or problem.vocabulary is not None:
            raise InputError("trigger feature needs the rows of a table: use patch for images, and word for token ids")
        width, names = problem.shape[0], problem.names or ()
        for feature in self.features if isinstance(self.features, tuple) else ():
            if isinstance(feature, str) and feature not in names:
                raise unknown("feature", feature, names[:200])
            if isinstance(feature, int) and feature >= width:
                raise InputError(f"trigger feature: {feature} is not allowed: the features are 0 to {width - 1}")

    def pattern(self, data: Probe) -> State:
        x = data.samples.x
        mask = x.new_zeros(x.shape[1:])
        mask[self._places(x, data.network.problem.names or ())] = 1
        values = x.amax(dim=0) if self.value == "auto" else x.max() if self.value is None else x.new_tensor(self.value)
        return {"mask": mask, "values": values}

    def _places(self, x: Tensor, names: tuple[str, ...]) -> list[int]:
        if isinstance(self.features, tuple):
            return [names.index(feature) if isinstance(feature, str) else feature for feature in self.features]
        order = list(range(x.shape[1]))
        if self.features == "auto":
            rarity = ((x.amax(dim=0) - x.mean(dim=0)) / x.std(dim=0)).where(x.amax(dim=0) > x.amin(dim=0), 0)
            order = rarity.argsort(stable=True).tolist()
        return order[-min(3, max(len(order) // 2, 1)) :]
