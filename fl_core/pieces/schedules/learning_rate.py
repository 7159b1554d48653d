"""How the learning rate changes over the rounds."""

import math

from pydantic import Field

from fl_core.contracts.schedule import LrSchedule
from fl_core.ground.registry import register


@register("constant")
class Constant(LrSchedule):
    """The same rate throughout."""

    def factor(self, done: int, rounds: int) -> float:
        return 1.0


@register("inverse_time")
class InverseTime(LrSchedule):
    """lr / (1 + t / scale)^power. Its sum diverges and its squares' sum does not, as RobustTailor's Appendix B asks."""

    scale: float = Field(default=1000, gt=0, description="rounds after which the rate has halved, at power 1")
    power: float = Field(default=1, gt=0.5, le=1, description="the range is the one that meets both conditions")

    def factor(self, done: int, rounds: int) -> float:
        return float((1 + done / self.scale) ** -self.power)


@register("step")
class StepDecay(LrSchedule):
    """The rate is multiplied by `decay` at fixed intervals."""

    every: int = Field(ge=1, description="rounds between changes")
    decay: float = Field(default=0.1, gt=0, le=1, description="the factor at each change")

    def factor(self, done: int, rounds: int) -> float:
        return self.decay ** (done // self.every)


@register("cosine")
class Cosine(LrSchedule):
    """Half a cosine wave, from lr toward 0 at the end of the run."""

    def factor(self, done: int, rounds: int) -> float:
        return (1 + math.cos(math.pi * done / rounds)) / 2
