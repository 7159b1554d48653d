"""A table's header and rows, from CSV, TSV or a sheet. The csv module undoes the quoting, and pandas parses the cells.

On its own, pandas pads short rows, joins what follows a stray quote, and cannot say on which line a value stood.
"""

import csv
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import MAX_BYTES, ReadingLog, listing
from fl_core.material.data.table._columns import no_such_column
from fl_core.material.data.table._options import TableFile, name_key, tidy

_SEPARATOR = "\x1f"  # between cells whose quotes are gone
_DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur in numbers and sentences.
_HEAD_LINES = 100
_QUOTED = re.compile(r'(?<![^\t]) *"((?:[^"\t]|"")*)" *(?![^\t])')
# Before 3.1, pandas rounded the last digit of some numbers wrongly unless it was asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


class Grid:
    """`names` are those of the columns, and `rows` the lines of the file on which the rows stand."""

    def __init__(self, text: str, options: TableFile, delimiter: str | None, log: ReadingLog) -> None:
        csv.field_size_limit(MAX_BYTES)
        head = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), _HEAD_LINES)]
        self.delimiter, start, self.names = _header(head, options, delimiter or _DELIMITERS, log)
        text, self._sep, begins = text[sum(map(len, head[:start])) + start :], self.delimiter, None
        if '"' in text or self._sep == " " or not self._sep.isascii():
            known = [*map(name_key, self.names), name_key(options.named_columns()[0][1])]
            rows, begins = _unquoted(text, self._sep, start, known.index(known[-1]), log)
            text, self._sep = "\n".join(rows), _SEPARATOR
        self._body = text.encode()
        data = np.frombuffer(self._body, np.uint8)
        ends = np.append(np.flatnonzero(data == ord("\n")), len(data))
        widths = np.diff(np.flatnonzero(data == ord(self._sep)).searchsorted(ends), prepend=0) + 1
        self.rows = start + 1 + (np.arange(len(ends)) if begins is None else begins)
        self._drop_empty_and_check(np.append(0, ends[:-1] + 1), ends, widths)

    def parse(self, numbers: Sequence[int], mark: str, missing: set[str], rows: int | None = None) -> pd.DataFrame:
        """The cells as text, except in those of the columns `numbers` that hold nothing else."""
        places = range(len(self.names))
        how = {"sep": self._sep, "quoting": csv.QUOTE_NONE, "header": None, "usecols": places, "decimal": mark}
        how |= {"dtype": dict.fromkeys({*places} - {*numbers}, object), "na_values": dict.fromkeys(numbers, missing)}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            body = BytesIO(self._body)
            return pd.read_csv(body, nrows=rows, skipinitialspace=True, keep_default_na=False, **how, **_EXACT)

    def has_leading_zeros(self) -> bool:
        return bool(re.search(rf"0(?<=[{re.escape(self._sep)}\n ]0)[0-9]".encode(), self._body))

    def _drop_empty_and_check(self, starts: np.ndarray, ends: np.ndarray, widths: np.ndarray) -> None:
        """A delimiter at the end of a row is fine, if every row has it."""
        body, names, empty = self._body, self.names, []

        def cells(place: int) -> list[str]:
            return body[starts[place] : ends[place]].decode().split(self._sep)

        # Most rows show by their width and their first byte that they are neither empty nor the header again.
        lead = np.frombuffer(body or b" ", np.uint8).take(starts, mode="clip")
        doubtful = (lead <= 32) | (lead > 127) | np.isin(lead, [*f"{self._sep}{names[0][:1]}".encode()])
        for place in np.flatnonzero(doubtful | (widths != len(names))).tolist():
            if not any(map(tidy, row := cells(place))):
                empty.append(place)
            elif tidy(row[0]) == names[0] and list(map(tidy, row)) == names:
                raise InputError(f"row {self.rows[place]} repeats the header, as in files that were joined: delete it")
            elif any(map(tidy, row[len(names) :])):
                cause = "a cell that holds the delimiter must be in quotes"
                raise _wrong_width(self.rows[place], row, len(names), cause)
        if not len(kept := np.delete(np.arange(len(ends)), empty)):
            raise InputError("it has no data rows")
        width = max([widths[kept[0]], *(place for place, name in enumerate(names, 1) if name)])
        for place in kept[widths[kept] != width][:1]:
            short = widths[place] < min(width, len(names)) and f"it ends before column {names[widths[place]]!r}"
            raise _wrong_width(self.rows[place], cells(place), width, short or "the rows before it end otherwise")
        parts = zip([0, *ends[empty] + 1], [*starts[empty], len(body)], strict=True)
        self._body = b"".join(body[start:end] for start, end in parts if start < end)
        self.names, self.rows = names[:width], self.rows[kept]


def _wrong_width(row: int, cells: list[str], width: int, cause: str) -> InputError:
    shown = listing([cell[:30] for cell in cells])
    return InputError(f"row {row} has {len(cells)} cells where {width} are expected: {cause}. It holds {shown}")


def _header(head: list[str], options: TableFile, delimiters: str, log: ReadingLog) -> tuple[str, int, list[str]]:
    """The delimiter, the line on which the header ends, and its names. It is the widest row that names the label."""
    readings = {delimiter: _first_rows(head, delimiter) for delimiter in delimiters}
    if not all(readings.values()):
        raise InputError(f"its first {_HEAD_LINES} rows are empty")
    if names := list(map(tidy, options.columns)):
        delimiter = max(delimiters, key=lambda each: _fit([*map(len, readings[each].values())], len(names)))
        line, first = next(iter(readings[delimiter].items()))
        return delimiter, line if [*map(name_key, first)] == [*map(name_key, names)] else 0, names
    option, label = options.named_columns()[0]
    every = [(delimiter, line, cells) for delimiter, rows in readings.items() for line, cells in rows.items()]
    if not (naming := [each for each in every if name_key(label) in map(name_key, each[2])]):
        problem = no_such_column(option, label, max((each[2] for each in every), key=_filled))
        raise InputError(f"{problem}. If the file has no header, name its columns with the option columns")
    delimiter, line, names = max(naming, key=lambda each: len(each[2]) * (_filled(each[2]) > 1))
    above = {number: cells for number, cells in readings[delimiter].items() if number < line}
    if as_full := [number for number, cells in above.items() if _filled(cells) >= _filled(names)]:
        raise InputError(
            f"row {line} has {label!r} and so seems to be the header, but row {as_full[0]} above it is "
            "as full. Delete what is above the header or, if there is none, set the option columns"
        )
    if titles := [" ".join(filter(None, cells))[:60] for cells in above.values()]:
        log.warnings.append(f"the header is row {line}. Skipped above it: {listing(titles)}")
    return delimiter, line, names


def _first_rows(head: list[str], delimiter: str) -> dict[int, list[str]]:
    """Those that are not empty, by the line on which they end. Faults are left for the real pass to report."""
    reader = csv.reader((f"{line}\n" for line in head), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, list(map(tidy, cells))) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _fit(widths: list[int], wanted: int) -> tuple[int, int]:
    """How many rows have that width. Where none has, the delimiter that splits them most is the likeliest."""
    return widths.count(wanted), 0 if wanted in widths else min(widths)


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _unquoted(text: str, delimiter: str, start: int, label: int, log: ReadingLog) -> tuple[list[str], np.ndarray]:
    """One line for each row, with `_SEPARATOR` between its cells, and the line of `text` on which each begins."""
    lines = text.replace(_SEPARATOR, " ").split("\n")
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    rows, ends = [], [0]
    with suppress(csv.Error):
        for cells in reader:
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                break
            rows.append(_SEPARATOR.join(cells).replace("\n", " "))
            ends.append(reader.line_num)
    if ends[-1] < len(lines) and delimiter == "\t":  # Many TSV files have no quoting, and a sentence may open a quote.
        log.notes.append("quotes do not pair up, so each line is one row")
        rows = [_QUOTED.sub(lambda cell: cell[1].replace('""', '"'), line).replace("\t", _SEPARATOR) for line in lines]
        return rows, np.arange(len(lines))
    if (stray := ends[-1] if ends[-1] < len(lines) else _swallowing(lines, ends, rows, delimiter, label)) is not None:
        raise InputError(
            f"row {start + stray + 1} opens a quote that does not close at the end of its cell. "
            'Put the whole cell in quotes, and write a quote inside it as ""'
        )
    return rows, np.array(ends[:-1])


def _swallowing(lines: list[str], ends: list[int], rows: list[str], delimiter: str, label: int) -> int | None:
    """Where two stray quotes have made one cell of lines that are each a whole row, with a known label."""
    spanning = np.flatnonzero(np.diff(ends) > 1)
    labels = {cell for row in rows for cell in row.split(_SEPARATOR)[label : label + 1]} if len(spanning) else set()
    for place in spanning:
        width = rows[place].count(_SEPARATOR) + 1
        parts = [line.split(delimiter) for line in lines[ends[place] : ends[place + 1]]]
        if all(label < len(cells) == width and cells[label] in labels for cells in parts):
            return ends[place]
    return None
