"""Telling a lost process from a bug, and putting either into words."""

import re
import traceback

from ray.exceptions import RayError, RayTaskError


def is_loss(error: BaseException) -> bool:
    """Whether Ray raised this, here or in a client actor, so that another attempt may succeed."""
    cause = error.cause if isinstance(error, RayTaskError) else error
    # A bare RayError stands in for a client's own exception that could not be pickled.
    return isinstance(cause, RayError) and type(cause) is not RayError


def account_of(error: BaseException) -> str:
    """The traceback, from the process that raised it."""
    return _plain(str(error) if isinstance(error, RayTaskError) else "".join(traceback.format_exception(error)))


def cause_in(account: str) -> str:
    """The line of Ray's long account of a loss that says what happened."""
    lines = [line for line in _plain(account).splitlines() if not line.startswith("Failure #")]
    raised = [line for line in lines if re.match(r"[\w.]+Error\b", line)]
    return (raised[-1:] or lines or ["no reason was given"])[0].strip().removeprefix("ray.exceptions.")


def _plain(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text).strip()
