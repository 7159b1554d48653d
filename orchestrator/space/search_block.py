"""The `search:` block of a search space."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, field_validator, model_validator

from fl_core.ground.errors import InputError
from fl_core.ground.options import Options, normal_key


class Range(Options):
    low: float = Field(description="the least value")
    high: float = Field(description="the greatest value")
    log: bool = Field(default=False, description="search on a logarithmic scale")
    integer: bool = Field(default=False, description="whole numbers only")

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if self.low >= self.high:
            raise InputError(f"low = {self.low:g} is not allowed: it must be below high = {self.high:g}")
        if self.log and self.low <= 0:
            raise InputError(f"low = {self.low:g} is not allowed: it must be above 0 where log is true")
        if self.integer and (self.low % 1 or self.high % 1):
            raise InputError(f"low = {self.low:g} and high = {self.high:g} must be whole where integer is true")
        return self


class Asha(Options):
    min_rounds: int = Field(ge=1, description="rounds that every trial gets")
    reduction: int = Field(default=3, ge=2, description="one trial in this many goes on past each rung")


class SearchBlock(Options):
    goal: Literal["minimize", "maximize"] = Field(
        description="of the metric's worst case. For an accuracy, minimize finds an attack and maximize tunes a defence"
    )
    metric: str = Field(
        default="validation_accuracy", min_length=1, description="the figure that is scored, never on test data"
    )
    over: dict[str, Any] = Field(min_length=1, description="a setting, to {low, high, log, integer} or a list")
    trials: int = Field(default=30, ge=1, le=100_000, description="candidates to try")
    asha: Asha | None = Field(default=None, description="stop poor candidates early: {min_rounds, reduction}")
    final_seeds: tuple[NonNegativeInt, ...] = Field(
        default=(100, 101, 102), min_length=1, description="fresh seeds on which the winner is run again"
    )
    sampler_seed: int = Field(default=0, ge=0, lt=2**31, description="seeds Optuna's sampler")

    @field_validator("over")
    @classmethod
    def _ranges_or_choices(cls, over: dict[str, Any]) -> dict[str, Range | list[Any]]:
        parsed: dict[str, Range | list[Any]] = {}
        for key, values in over.items():
            if not isinstance(values, dict | list) or not values:
                raise InputError(f"{key} = {values!r} is not allowed: give {{low: ..., high: ...}} or a list")
            try:
                parsed[normal_key(key)] = Range.parse(values) if isinstance(values, dict) else values
            except InputError as error:
                raise InputError(f"{key}: {error}") from None
        return parsed
