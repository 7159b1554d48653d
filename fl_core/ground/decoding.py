"""From the bytes of a user's file to text."""

import codecs
import math
import re
from dataclasses import dataclass

from fl_core.ground.errors import InputError

_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]


@dataclass(frozen=True)
class Decoded:
    text: str
    guess: str | None = None
    """For a file that is not Unicode: the encoding that was taken, with a word as it came out."""


def decode(content: bytes) -> Decoded:
    """UTF-8, UTF-16, UTF-32 or Windows-1252. Any one-byte script passes for the last, so callers show `guess`."""
    from charset_normalizer import from_bytes

    # The library ranks readings by how much they look like prose, which tables and YAML do not. So it rejects
    # none for that, valid UTF-8 wins, and it is offered wide encodings only where a mark or zero bytes show one.
    head = content[:4096].rstrip(b"\0")
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or 8 * head.count(0) > len(head)
    readings = from_bytes(content, cp_isolation=_WIDE if wide else _NARROW, threshold=math.inf)
    reading = next((each for each in readings if "utf_8" in each.could_be_from_charset), readings.best())
    if reading is None:
        raise InputError("it is not text in UTF-8, UTF-16, UTF-32 or Windows-1252: save it as UTF-8")
    text = str(reading).removeprefix("\ufeff")
    if wide or "utf_8" in reading.could_be_from_charset or not (accent := re.search(r"[^\0-\x7f]\w{0,30}", text)):
        return Decoded(text)
    line = text.count("\n", 0, accent.start()) + 1
    word = re.split(r"\W", text[max(accent.start() - 30, 0) : accent.start()])[-1] + accent[0]
    return Decoded(text, f"it is not Unicode, so it is read as Windows-1252, in which line {line} has {word!r}")
