"""Words that tables, figures and `status` share."""

import re
from collections.abc import Iterable, Sequence

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def one_line(text: str) -> str:
    """Without line breaks, terminal escapes or marks that reorder the text around them."""
    return _CONTROL.sub(" ", text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def at_most(limit: int, lines: Sequence[str]) -> list[str]:
    return [*lines[:limit], f"and {len(lines) - limit} more"] if len(lines) > limit else list(lines)


def assignments(keys: Iterable[str], labels: Iterable[str]) -> str:
    return ", ".join(f"{key}={label}" for key, label in zip(keys, labels, strict=True))
