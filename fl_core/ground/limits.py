"""Sizes past which a trial would never end or never fit. They are refused as the settings are read."""

from fl_core.ground.errors import InputError

MOST_ROUNDS = 100_000_000
MOST_BATCH = 10_000_000
MOST_STEPS = 1_000_000
"""Of any loop inside one round."""
MOST_WIDTH = 10_000_000
MOST_PARAMETERS = 1_000_000_000


def require_few_parameters(model: str, count: int) -> None:
    if count > MOST_PARAMETERS:
        raise InputError(f"model {model} would have {count:,} parameters, and the limit is {MOST_PARAMETERS:,}")
