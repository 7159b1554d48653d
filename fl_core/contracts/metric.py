"""The contract of a metric, and how any piece reports a figure."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MetricInfo:
    """How to read the rows of one name in the `metrics` table."""

    higher_is_better: bool | None = None
    """None where the piece that reported it did not say."""
    fraction: bool = False
    """It lies between 0 and 1, and is shown as a percentage."""
    on_test_data: bool = False
    """A search may not select on it. With a validation set, `validation_NAME` is recorded beside it."""
