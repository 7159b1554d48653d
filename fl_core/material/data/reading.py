"""What the readers of users' files share: unpacking, decoding, and the log of what they decided."""

import gzip
import logging
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fl_core.ground.decoding import decode
from fl_core.ground.errors import InputError
from fl_core.ground.options import Options

MAX_BYTES = 2**30
AS_A_QUANTITY = "If the label is a quantity, set task: regression"
_MOST_SCORES = 20  # More whole numbers than this are classes only if they are counted from 0 or 1.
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

    def classes(self, names: Sequence[object], labels: np.ndarray, values: np.ndarray | None) -> None:
        """`values` are the classes as numbers, in order, if that is what they are."""
        sizes = [f"{number} = {names[number]!r} ({rows:,})" for number, rows in enumerate(np.bincount(labels)[:200])]
        self.notes.append(f"classes (rows): {', '.join(sizes)}{', ...' * (len(names) > len(sizes))}")
        if values is not None:
            counted = values[0] in (0, 1) and values[-1] < 2 * len(values)
            if (values % 1).any() or (len(values) > _MOST_SCORES and not counted):
                self.warnings.append(
                    f"each of the label's {len(values):,} values, from {values[0]:g} to {values[-1]:g}, is taken "
                    f"as a class. {AS_A_QUANTITY}"
                )


def listing(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def refuse_idle(source: Options, reason: str, *options: str) -> None:
    """An option that does nothing for this file is a misunderstanding, and would give one result two ids."""
    if given := [option for option in options if option in source.changed()]:
        raise InputError(f"{given[0]} would have no effect, since {reason}")


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"unpacked, it is above the limit of {MAX_BYTES / 2**30:g} GiB: use a part of it, or save arrays as npz"
        )


def unpacked(path: Path) -> bytes:
    check_size(path.stat().st_size)
    if not (content := path.read_bytes()):
        raise InputError("the file is empty")
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(path) as archive:
            # Measured first, so that a small archive cannot fill the memory.
            check_size(archive.seek(MAX_BYTES + 1))
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the gzip archive is damaged or cut short ({error})") from None


def text_of(content: bytes, encoding: str | None, log: ReadingLog) -> str:
    """With `\\n` for every kind of line end."""
    for start, what in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"it is {what}: save it as plain text, such as CSV, which may be gzipped")
    try:
        text = content.decode(encoding).removeprefix("\ufeff") if encoding else _detected(content, log)
    except UnicodeDecodeError as error:
        row = content[: error.start].decode(encoding or "utf-8", errors="replace").count("\n") + 1
        raise InputError(
            f"row {row} is not valid {encoding or 'utf-8'} (byte {content[error.start]:#04x}): "
            "save the file as UTF-8, or set encoding (such as cp1252 or shift_jis)"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _detected(content: bytes, log: ReadingLog) -> str:
    try:
        decoded = decode(content)
    except InputError as error:
        raise InputError(f"{error}, or set encoding (such as cp1251 or shift_jis)") from None
    if decoded.guess:
        if _NOT_WESTERN.search(content):
            return content.decode("utf-8")  # fails, and says where
        log.warnings.append(f"{decoded.guess}. Set encoding if that is wrong")
    return decoded.text
