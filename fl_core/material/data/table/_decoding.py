"""From a file on disk to text."""

import codecs
import gzip
import re
import zlib
from pathlib import Path

from fl_core.ground.errors import InputError
from fl_core.material.data.table._raw import MAX_BYTES, ReadingLog

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a spreadsheet or a zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\xfd7zXZ": "an xz archive",
    b"BZh9": "a bzip2 archive",
    b"\x28\xb5\x2f\xfd": "a zstd archive",
    b"ARROW1": "a Feather file",
}


def unpacked(path: Path) -> bytes:
    size = path.stat().st_size
    _check_size(size)
    if not size:
        raise InputError("the file is empty")
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(path) as archive:
            # Measured first, so that a small archive cannot fill the memory.
            _check_size(archive.seek(MAX_BYTES + 1))
        return gzip.decompress(content)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"the gzip archive is damaged or cut short ({error})") from None


def decoded(content: bytes, encoding: str | None, log: ReadingLog) -> str:
    for start, what in _OTHER_FORMATS.items():
        if content.startswith(start):
            raise InputError(f"it is {what}: save it as CSV, TSV (also gzipped) or Parquet")
    chosen = encoding or _marked_encoding(content) or "utf-8"
    try:
        return content.decode(chosen).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        row = content[: error.start].decode(chosen, errors="replace").count("\n") + 1
        problem = f"row {row} is not valid {chosen} (byte {content[error.start]:#04x})"
    if encoding is None and chosen == "utf-8" and _looks_western(content):
        log.warnings.append(f"{problem}, so it is read as Windows-1252. Set encoding if that is wrong")
        return content.decode("cp1252")
    raise InputError(f"{problem}: save the file as UTF-8, or set encoding (such as cp1252 or shift_jis)")


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"unpacked, it is above the limit of {MAX_BYTES / 2**30:g} GiB: "
            "use a sample of its rows, or save arrays as npz"
        )


def _marked_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte of every digit and delimiter.
    head = content[:4096]
    even, odd = head[::2].count(0), head[1::2].count(0)
    if abs(even - odd) > len(head) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _looks_western(content: bytes) -> bool:
    """Western text has lone accents. Runs of them are another script, and UTF-8 pairs are a mixed file."""
    return not re.search(rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|[\xc2\xc3][\x80-\xbf]|\xe2\x80", content)
