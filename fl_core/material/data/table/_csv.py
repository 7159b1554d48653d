"""The columns of a CSV or TSV file.

pandas reads the cells. But it pads short rows and knows no line numbers, so the csv module checks its reading.
"""

import csv
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import MAX_BYTES, ReadingLog, listing
from fl_core.material.data.table._columns import Column, check_cells, decimal_evidence, no_such_column, plain_numbers
from fl_core.material.data.table._options import TableFile, name_key, tidy

_DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur in numbers and sentences.
_HEAD, _FEW = 100, 1000  # rows
_QUOTED_CELL = re.compile(rb'(?<![^\t\n]) *"((?:[^"\t\n]|"")*)" *(?![^\t\n])')
# Before 3.1, pandas rounded the last digit of some numbers wrongly unless it was asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


@dataclass(frozen=True)
class Csv:
    body: bytes
    """What follows the header, as UTF-8."""
    start: int
    """The line of the file on which the body begins."""
    names: list[str]
    delimiter: str
    quoting: Any = csv.QUOTE_MINIMAL

    def columns(self, options: TableFile, may_be_numbers: Callable[[str], bool], log: ReadingLog) -> list[Column]:
        try:
            return self._columns(options, may_be_numbers)
        except InputError:
            if self.delimiter != "\t" or b'"' not in self.body:
                raise
        log.notes.append("quotes do not pair up, so each line is one row")  # as in many TSV files of sentences
        body = _QUOTED_CELL.sub(lambda cell: cell[1].replace(b'""', b'"'), self.body)
        return replace(self, body=body, quoting=csv.QUOTE_NONE)._columns(options, may_be_numbers)

    def _columns(self, options: TableFile, may_be_numbers: Callable[[str], bool]) -> list[Column]:
        check_cells((lines := self.body.count(b"\n") + 1) * len(self.names))
        if not (first := dict(islice((row for row in self._rows() if row[1]), _HEAD))):
            raise InputError("it has no data rows")
        head = [
            Column.of(name, pd.Series(cells, dtype=object), np.array([*first]))
            for name, *cells in zip(self.names, *first.values(), strict=True)
        ]
        # Millions of numbers are too many to examine one by one, so pandas converts the columns that hold nothing else.
        wanted = [n for n, each in enumerate(head) if lines > _FEW and may_be_numbers(each.name) and each.numeric.any()]
        whole = [place for place in wanted if not decimal_evidence([head[place]])]
        if whole and re.search(rf'0(?<=[{re.escape(self.delimiter)}\n "]0)[0-9]'.encode(), self.body):  # such as 007
            wanted = [place for place in wanted if place not in whole]
        marks: list[str] = [options.decimal] if options.decimal else [*decimal_evidence(head[n] for n in wanted)]
        mark = max(marks, default="")
        frame, settled = self._frame(wanted, mark, options), mark or self.delimiter == ","
        floats = [place for place in wanted if plain_numbers(frame[place]) and (settled or frame[place].dtype == int)]
        if floats != wanted:
            frame = self._frame(floats, mark, options)
        rows = self.start + np.arange(len(frame))
        may_be_short = frame.iloc[:, -1].isin(["", np.nan]).any()
        if may_be_short or len(frame) != lines or (self.delimiter == "\t" and b'"' in self.body):
            rows, filled = np.array([(line, bool(cells)) for line, cells in self._rows()]).T
            self._refuse_swallowed_rows(np.append(rows, self.start + lines), frame, options)
            frame, rows = frame[filled == 1], rows[filled == 1]
        return [
            replace(column, rows=rows, floats=frame[place].to_numpy(float))
            if place in floats
            else Column.of(column.name, frame[place], rows)
            for place, column in enumerate(head)
        ]

    def _frame(self, floats: list[int], mark: str, options: TableFile) -> pd.DataFrame:
        places = range(len(self.names))
        try:
            with warnings.catch_warnings(action="ignore"):  # of columns that turn out not to be numbers
                return pd.read_csv(
                    BytesIO(self.body),
                    names=places,
                    index_col=False,
                    sep=self.delimiter,
                    quoting=self.quoting,
                    skipinitialspace=True,
                    skip_blank_lines=False,
                    dtype=dict.fromkeys({*places} - {*floats}, object),
                    decimal="," if mark == "comma" else ".",
                    na_values={place: ["", *options.missing] for place in floats},
                    keep_default_na=False,
                    **_EXACT,
                )
        except pd.errors.ParserError as error:
            for _ in self._rows():  # which names the row and the cause
                pass
            raise InputError(str(error)) from None

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells, of which an empty row has none."""
        lines, line = map(bytes.decode, BytesIO(self.body)), self.start
        reader = csv.reader(lines, delimiter=self.delimiter, quoting=self.quoting, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                filled = any(map(tidy, cells))
                if len(cells) > len(self.names) or (filled and len(cells) < len(self.names)):
                    raise InputError(
                        f"row {line} has {len(cells)} cells where {len(self.names)} are expected: give it one for each "
                        f"column, in quotes if it holds the delimiter. It holds {listing([c[:30] for c in cells])}"
                    )
                yield line, cells if filled else []
                line = self.start + reader.line_num
        except csv.Error:
            raise _stray_quote(line) from None

    def _refuse_swallowed_rows(self, bounds: np.ndarray, frame: pd.DataFrame, options: TableFile) -> None:
        """Two stray quotes make one cell of lines that are each a whole row, with a known label."""
        if not len(spanning := np.flatnonzero(np.diff(bounds) > 1)):
            return
        label = [*map(name_key, self.names)].index(name_key(options.named_columns()[0][1]))
        lines, labels = self.body.decode().split("\n"), {*frame[label].astype(str)}
        for begin, end in zip(bounds[spanning], bounds[spanning + 1], strict=True):
            rows = [line.split(self.delimiter) for line in lines[begin - self.start : end - self.start]]
            if all(
                len(row) == len(self.names) > 1 and (self.delimiter == "\t" or row[label] in labels) for row in rows
            ):
                raise _stray_quote(begin)


def open_csv(text: str, options: TableFile, delimiter: str | None, log: ReadingLog) -> Csv:
    """The header is the first row that names the label, beside other columns if there is such a row."""
    csv.field_size_limit(MAX_BYTES)
    body = text.replace("\0", "").rstrip("\n").encode()
    head = [line.decode() for line in islice(BytesIO(body), _HEAD)]
    readings = {each: _first_rows(head, each) for each in delimiter or _DELIMITERS}
    if not all(readings.values()):
        raise InputError(f"its first {_HEAD} rows are empty")
    option, label = options.named_columns()[0]
    if names := list(map(tidy, options.columns)):
        if name_key(label) not in map(name_key, names):
            raise no_such_column(option, label, names)
        delimiter = min(readings, key=lambda each: sum(abs(len(row) - len(names)) for row in readings[each].values()))
        line, first = next(iter(readings[delimiter].items()))
        line = line if [*map(name_key, first)] == [*map(name_key, names)] else 0
    else:
        rows = [(line, each, cells) for each in readings for line, cells in readings[each].items()]
        if not (naming := [row for row in rows if name_key(label) in map(name_key, row[2])]):
            problem = no_such_column(option, label, max((row[2] for row in rows), key=_filled))
            raise InputError(f"{problem}. If the file has no header, name its columns with the option columns")
        line, delimiter, names = min(naming, key=lambda row: (_filled(row[2]) < 2, row[0]))
        above = [cells for number, cells in readings[delimiter].items() if number < line]
        if any(_filled(cells) >= _filled(names) for cells in above):
            raise InputError(
                f"row {line} has {label!r} and so seems to be the header, but a row above it is as full. "
                "Delete what is above the header or, if there is none, set the option columns"
            )
        if titles := [" ".join(filter(None, cells))[:60] for cells in above]:
            log.warnings.append(f"the header is row {line}. Skipped above it: {listing(titles)}")
    return Csv(body[len("".join(head[:line]).encode()) :], line + 1, names, delimiter)


def _first_rows(head: list[str], delimiter: str) -> dict[int, list[str]]:
    """Those that are not empty, by the line on which they end."""
    reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, list(map(tidy, cells))) for cells in reader)
    return {line: cells for line, cells in rows if any(cells)}


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _stray_quote(line: int) -> InputError:
    return InputError(
        f"row {line} opens a quote that does not close at the end of its cell. "
        'Put the whole cell in quotes, and write a quote inside it as ""'
    )
