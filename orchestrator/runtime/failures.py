"""Telling a lost process from a bug, and putting either into words that can be stored."""

import os
import re
import sys
import traceback

from ray.exceptions import RayError, RayTaskError

from orchestrator.runtime.blame import BY_THE_ATTACK, raised_by_attack
from orchestrator.runtime.ray_internals import is_rays_exit

_LONGEST = 20_000  # characters


class ClientFailure(Exception):
    """Holds the account of a client's exception, which itself may not survive Ray's pickling."""


def is_loss(error: BaseException) -> bool:
    """Whether Ray raised this, here or in a client actor, so that another attempt may succeed."""
    return is_rays_exit(error) or isinstance(error.cause if isinstance(error, RayTaskError) else error, RayError)


def never_ignore_sigterm() -> None:
    """For an actor. Ray's exit may be raised inside a finaliser, where Python would print it and carry on.

    Every driver gets a SIGTERM when Tune has stopped it, which is just when finalisers run.
    """

    def end_or_print(ignored: "sys.UnraisableHookArgs") -> None:
        if is_rays_exit(ignored.exc_value):
            os._exit(1)
        sys.__unraisablehook__(ignored)

    sys.unraisablehook = end_or_print


def account_of(error: BaseException) -> str:
    """The traceback, from the process that raised it."""
    if isinstance(error, RayTaskError) and isinstance(error.cause, ClientFailure):
        return str(error.cause)
    try:
        lines = traceback.format_exception(error)
    except Exception:
        lines = [*traceback.format_tb(error.__traceback__), f"{type(error).__name__}, which cannot be printed"]
    return storable(BY_THE_ATTACK * raised_by_attack(error) + _plain("".join(lines)))


def cause_in(account: str) -> str:
    """The line of Ray's long account of a loss that says what happened."""
    lines = [line for line in _plain(account).splitlines() if not line.startswith("Failure #")]
    raised = [line for line in lines if re.match(r"[\w.]+Error\b", line)]
    return (raised[-1:] or lines or ["no reason was given"])[0].strip().removeprefix("ray.exceptions.")


def storable(value: object) -> str:
    """Text that UTF-8 can hold, as a file name need not be, and without the middle if it is huge."""
    text = str(value).encode(errors="backslashreplace").decode()
    if len(text) <= _LONGEST:
        return text
    return f"{text[: _LONGEST * 3 // 4]} [...] {text[-_LONGEST // 5 :]}"


def _plain(text: str) -> str:
    return re.sub(r"\x1b\[[0-9;]*m", "", text).strip()
