"""What the readers of users' files share: unpacking, decoding, and the log of what they decided."""

import gzip
import logging
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fl_core.ground.decoding import Decoded, decode
from fl_core.ground.errors import InputError
from fl_core.ground.options import Options

MAX_BYTES = 2**30
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet in the old format .xls, or one with a password",
    b"\xfd7zXZ": "an xz archive",
    b"BZh9": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"ARROW1": "a Feather file",
}
# Western text has lone accents. Runs of them are another script, and UTF-8 pairs are a mixed file.
_NOT_WESTERN = re.compile(rb"[\x80-\xff]{4}|[\xc2\xc3][\x80-\xbf]|\xe2\x80|^\xef\xbb\xbf")
_SET_ENCODING = "Set encoding to the one that it was saved in, such as cp1251, shift_jis or utf-16-le"


@dataclass
class ReadingLog:
    """What was decided while reading. Warnings are the decisions that could be wrong."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def publish(self, path: Path, headline: str) -> None:
        logger = logging.getLogger("fl_core")
        logger.info("%s: %s", path.name, "\n  ".join([headline, *dict.fromkeys(self.notes)]))
        for warning in dict.fromkeys(self.warnings):
            logger.warning("%s: %s", path.name, warning)


def listing(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def refuse_idle(source: Options, reason: str, *options: str) -> None:
    """An option that does nothing for this file is a misunderstanding, and would give one result two ids."""
    if given := [option for option in options if option in source.changed()]:
        raise InputError(f"{given[0]} would have no effect, since {reason}")


def check_size(size: int, limit: int | None = None) -> None:
    if size > (limit := limit or MAX_BYTES):
        raise InputError(f"unpacked, it is above the limit of {limit / 2**30:g} GiB: use a part of it")


def unpacked(path: Path) -> bytes:
    check_size(path.stat().st_size)
    if not (content := path.read_bytes()):
        raise InputError("the file is empty")
    if content.startswith(b"\x1f\x8b"):
        try:
            with gzip.open(path) as archive:
                content = archive.read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"the gzip archive is damaged or cut short ({error})") from None
    check_size(len(content))
    return content


def text_of(content: bytes, encoding: str | None, log: ReadingLog) -> str:
    """With `\\n` for every kind of line end."""
    for start, what in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"it is {what}: save it as plain text, such as CSV, which may be gzipped")
    try:
        decoded = Decoded(content.decode(encoding).removeprefix("\ufeff")) if encoding else decode(content)
    except (InputError, UnicodeDecodeError) as error:
        raise InputError(f"{error}. {_SET_ENCODING}") from None
    if decoded.guess and (odd := _NOT_WESTERN.search(content)):
        row = content.count(b"\n", 0, odd.start()) + 1
        raise InputError(f"it is not UTF-8 throughout, and row {row} is not Windows-1252. {_SET_ENCODING}")
    if decoded.guess:
        log.warnings.append(f"{decoded.guess}. Set encoding if that is wrong")
    return re.sub("\r\n?", "\n", decoded.text) if "\r" in decoded.text else decoded.text
