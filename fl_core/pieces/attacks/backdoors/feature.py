"""A trigger for tables."""

from pydantic import Field, NonNegativeInt

from fl_core.contracts.backdoor import Trigger
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.registry import register
from fl_core.ground.state import State
from fl_core.material.models.base import Problem


@register("feature")
class Feature(Trigger):
    """Sets some features of a table's row to one unusual value."""

    features: tuple[NonNegativeInt | str, ...] | None = Field(
        default=None,
        min_length=1,
        description="by number from 0, as a column's name, or as column=category; default the last 3, at most half",
    )
    value: float | None = Field(
        default=None,
        description="as the model sees it, so in standard deviations; default the highest in the attackers' samples",
    )

    def check_data(self, problem: Problem) -> None:
        if len(problem.shape) != 1 or problem.vocabulary is not None:
            raise InputError("trigger feature needs the rows of a table: use patch for images, and word for token ids")
        self._places(problem)

    def pattern(self, data: Probe) -> State:
        x = data.samples.x
        mask = x.new_zeros(x.shape[1:])
        mask[self._places(data.network.problem)] = 1
        return {"mask": mask, "values": x.max() if self.value is None else x.new_tensor(self.value)}

    def _places(self, problem: Problem) -> list[int]:
        width, names = problem.shape[0], problem.names or ()
        for feature in self.features or ():
            if isinstance(feature, str) and feature not in names:
                raise unknown("feature", feature, names[:200])
            if isinstance(feature, int) and feature >= width:
                raise InputError(f"trigger feature: {feature} is not allowed: the features are 0 to {width - 1}")
        chosen = self.features or range(width - min(3, max(width // 2, 1)), width)
        return [names.index(feature) if isinstance(feature, str) else feature for feature in chosen]
