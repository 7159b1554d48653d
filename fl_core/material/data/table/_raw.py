"""A table as text cells, whatever file it came from."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np

from fl_core.ground.errors import InputError

MAX_BYTES = 2**30
MAX_CELLS = 100_000_000

_INVISIBLE = re.compile("[\x00\x1a\xad\u200b\u200e\u200f\ufeff]")
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹]+")


def tidy(cell: str) -> str:
    """Without the differences that a reader cannot see: padding, kinds of space, composed accents."""
    cell = _INVISIBLE.sub("", cell)
    if not cell.isascii():
        # On its own, NFKC would turn 10² into 102.
        cell = unicodedata.normalize("NFKC", _SUPERSCRIPTS.sub(r"^\g<0>", cell))
    return " ".join(cell.split())


def name_key(name: str) -> str:
    """`Patient ID`, `patient-id` and `patient_id` are one name."""
    return re.sub(r"[ _-]+", "_", tidy(name).casefold())


def listing(items: Sequence[object], most: int = 8) -> str:
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def check_cells(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"it has {rows * columns:,} cells or more, and the limit is {MAX_CELLS:,}: "
            "use a sample of its rows, or save arrays as npz"
        )


def no_such_column(option: str, name: str, names: Sequence[str]) -> InputError:
    by_key = {name_key(known): known for known in names}
    nearest = get_close_matches(name_key(name), by_key, n=1)
    hint = f" Did you mean {by_key[nearest[0]]!r}?" if nearest else ""
    return InputError(f"{option}: there is no column {name!r}.{hint} The columns are {listing(names, 60)}")


@dataclass
class ReadingLog:
    """What was decided while reading. Warnings are the decisions that could be wrong."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Column:
    """Each distinct cell is held, and examined, once: row i holds `values[codes[i]]`."""

    name: str
    values: list[str]
    codes: np.ndarray
    rows: np.ndarray
    """For each row, its number in the file."""

    def cite(self, culprits: Iterable[bool]) -> str:
        """The first cell whose value is marked in `culprits`, as `row 7, column 'age' holds 'x'`."""
        first = int(np.argmax(np.fromiter(culprits, dtype=bool)[self.codes]))
        value = self.values[self.codes[first]]
        content = f"holds {value[:60]!r}" if value else "is empty"
        return f"row {self.rows[first]}, column {self.name!r} {content}"


class RawTable:
    def __init__(self, columns: Sequence[Column], *, prefers_point: bool) -> None:
        """`prefers_point`: the file's format settles that `1.234` is not a thousand and more."""
        self.prefers_point = prefers_point
        self.columns: dict[str, Column] = {}
        for position, column in enumerate(columns, 1):
            earlier = self.columns.setdefault(name_key(column.name), column)
            if earlier is not column:
                raise InputError(
                    f"column {position}, {column.name!r}, has the same name as an earlier one, "
                    f"{earlier.name!r}: rename one of them"
                )
        if not columns or not len(columns[0].codes):
            raise InputError("it has no data rows")

    def find(self, option: str, name: str) -> Column:
        if name_key(name) not in self.columns:
            raise no_such_column(option, name, [column.name for column in self.columns.values()])
        return self.columns[name_key(name)]
