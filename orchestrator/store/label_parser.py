"""From a label's text to a value: for what a user types, and for folders that stored nothing but labels."""

import re
from collections.abc import Iterator

from orchestrator.store.values import Piece, Value

_WORDS = {"none": None, "true": True, "false": False}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def parse_label(text: str) -> Value:
    """A bare name stays a string, since its text cannot say whether it is a piece."""
    text = text.strip()
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    if text.startswith("[") and text.endswith("]"):
        return tuple(parse_label(member) for member in _members(text[1:-1], ",") if member.strip())
    if call := re.fullmatch(r"([^(]*)\(([^=]+=.*)\)", text, re.DOTALL):
        # Only before an option's name, because a path may hold a comma.
        pairs = (member.partition("=") for member in _members(call[2], r",\s*[\w-]+\s*="))
        return Piece(call[1].strip(), {key.strip(): parse_label(option) for key, _, option in pairs})
    return _WORDS.get(text, text)


def _members(text: str, separator: str) -> Iterator[str]:
    """Split at the commas outside brackets at which `separator` matches."""
    depth = start = 0
    pattern = re.compile(separator)
    for position, character in enumerate(text):
        depth += (character in "([") - (character in ")]")
        if not depth and pattern.match(text, position):
            yield text[start:position]
            start = position + 1
    yield text[start:]
