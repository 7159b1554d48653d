"""From the bytes of a user's file to text."""

import math
import re
from dataclasses import dataclass

from fl_core.ground.errors import InputError


@dataclass(frozen=True)
class Decoded:
    text: str
    guess: str | None = None
    """For a file that is not Unicode: the encoding that was taken, with a word as it came out."""


def decode(content: bytes) -> Decoded:
    """Unicode or Windows-1252. Any one-byte script passes for the latter, so callers show `guess`."""
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they look like prose, which tables and YAML do not: valid UTF-8 wins.
    readings = from_bytes(content, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"], threshold=math.inf)
    reading = max(readings, key=lambda each: "utf_8" in each.could_be_from_charset, default=None)
    if reading is None or "\0" in (text := str(reading).removeprefix("\ufeff"))[:4]:
        raise InputError("it is not UTF-8, Windows-1252, or UTF-16 with a byte-order mark: save it as UTF-8")
    if reading.could_be_from_charset != ["cp1252"] or not (word := re.search(r"\w{0,30}[^\0-\x7f]\w{0,30}", text)):
        return Decoded(text)
    line = text.count("\n", 0, word.start()) + 1
    return Decoded(text, f"it is not Unicode, so it is read as Windows-1252, in which line {line} has {word[0]!r}")
