"""CSV and TSV: find the delimiter and the header, account for every row, and let pandas parse the cells.

On its own, pandas pads short rows, joins what follows a stray quote, and cannot say on which line a value stood.
"""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from io import BytesIO, StringIO
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, listing
from fl_core.material.data.table._columns import no_such_column
from fl_core.material.data.table._options import TableFile, name_key, tidy

Record = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""

_DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur in numbers and sentences.
_HEAD_LINES = 100
_QUOTED = re.compile(r'(?<![^\t]) *"((?:[^"\t]|"")*)" *(?![^\t])')
# Before 3.1, pandas rounded the last digit of some numbers wrongly unless it was asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


class Delimited:
    """Without `options.columns`, the header is the row that names the label."""

    def __init__(self, text: str, options: TableFile, delimiter: str | None, log: ReadingLog) -> None:
        text, names, (option, known) = text.replace("\0", ""), options.columns, options.named_columns()[0]
        lines = [line[1] for line in islice(re.finditer(r"(.*)\n?", text), _HEAD_LINES)]
        limit_before = csv.field_size_limit(len(text) + 1)
        try:
            self.delimiter = delimiter or max(_DELIMITERS, key=lambda each: _fit(_head(lines, each), known, names))
            if not (head := _head(lines, self.delimiter)):
                raise InputError(f"its first {_HEAD_LINES} rows are empty")
            if not names:
                start, self.names = _find_header(head, option, known, log)
            else:
                repeated = list(map(name_key, head[0][1])) == list(map(name_key, names))
                start, self.names = head[0][0] * repeated, list(map(tidy, names))
                log.notes += [f"row {start} repeats the names in columns, and is taken as the header"] * repeated
            self._body, self._sep = text[sum(map(len, lines[:start])) + start :].encode(), self.delimiter
            self._body += b"" if self._body.endswith(b"\n") else b"\n"
            if not _is_regular(self._body, self._sep):
                self._body, self._sep = _requoted(self._body.decode(), self._sep, start, log).encode(), "\t"
            self.rows = self._checked_rows(start, log)
        finally:
            csv.field_size_limit(limit_before)

    def parse(self, numbers: Sequence[int], mark: str, missing: set[str], rows: int | None = None) -> pd.DataFrame:
        """The cells as text, except in those of the columns `numbers` that hold nothing else."""
        places = range(len(self.names))
        how: dict[str, Any] = {"header": None, "usecols": places, "skipinitialspace": True, "keep_default_na": False}
        how |= {"dtype": dict.fromkeys({*places} - {*numbers}, object), "na_values": dict.fromkeys(numbers, missing)}
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            return pd.read_csv(BytesIO(self._body), sep=self._sep, decimal=mark, nrows=rows, **how, **_EXACT)

    def has_leading_zeros(self) -> bool:
        return bool(re.search(rf'0(?<=[{re.escape(self._sep)}\n" ]0)[0-9]'.encode(), self._body))

    def _checked_rows(self, offset: int, log: ReadingLog) -> np.ndarray:
        """Each row's line in the file. Empty rows are cut out. A delimiter at the end is fine, if every row has it."""
        header, body, data = self.names, self._body, np.frombuffer(self._body, np.uint8)
        quotes, breaks, delimiters = (np.flatnonzero(data == ord(sign)) for sign in ('"', "\n", self._sep))
        quotes_before = quotes.searchsorted(breaks)
        ends = breaks[last_lines := np.flatnonzero(quotes_before % 2 == 0)]
        quoted = np.append(0, np.diff(delimiters.searchsorted(quotes))[::2].cumsum())[quotes_before[last_lines] // 2]
        starts, widths = np.append(0, ends[:-1] + 1), np.diff(delimiters.searchsorted(ends) - quoted, prepend=0) + 1
        rows = np.append(0, last_lines + 1) + offset + 1
        if spanning := rows[:-1][np.diff(rows) > 1].tolist():
            log.warnings.append(
                f"a quoted cell spans several lines in row {listing(spanning)}. If that is a stray quote, "
                "it has swallowed the rows after it"
            )
        # Most rows show by their width and their first letter that they are neither empty nor the header again.
        lead = data[starts + (data[starts] == ord('"'))]
        doubtful = (lead <= 32) | (lead > 127) | np.isin(lead, list(f'"{self._sep}{header[0][:1]}'.encode()))
        places = np.flatnonzero(doubtful | (widths != len(header)))
        slices = (body[starts[place] : ends[place] + 1].decode() for place in places)
        named, width, empty = max(n for n, name in enumerate(header, 1) if name or n == 1), 0, []
        for place, cells in zip(places, csv.reader(slices, delimiter=self._sep), strict=True):
            if not "".join(cells).strip():
                empty.append(place)
                continue
            beyond = any(map(tidy, cells[len(header) :]))
            fits = place == len(empty) and len(cells) >= named and not beyond
            if len(cells) != (width := width or (len(cells) if fits else len(header))):
                short = len(cells) < named and f"it ends before column {header[len(cells)]!r}"
                raise InputError(
                    f"row {rows[place]} has {len(cells)} cells where {width} are expected: "
                    f"{short or 'a cell that holds the delimiter must be in quotes'}. "
                    f"It holds {listing([cell[:30] for cell in cells])}"
                )
            if beyond:
                raise InputError(f"row {rows[place]} has a value beyond the last column, {header[-1]!r}")
            if cells[0].strip("\ufeff ") == header[0] and list(map(tidy, cells)) == header:
                raise InputError(f"row {rows[place]} repeats the header, as in files that were joined: delete it")
        if width not in (0, len(header)) and len(places) < len(ends):
            row = np.delete(rows, places)[0]
            raise InputError(f"row {row} has {len(header)} cells where {width} are expected, as in the rows before it")
        if len(empty) == len(ends):
            raise InputError("it has no data rows")
        log.notes += [f"empty rows skipped: {len(empty):,}"] * bool(empty)
        kept = zip([0, *ends[empty] + 1], [*starts[empty], len(body)], strict=True)
        self._body, self.names = b"".join(body[start:end] for start, end in kept), header[: width or None]
        return np.delete(rows[:-1], empty)


def as_tsv(rows: Iterable[Iterable[str]]) -> str:
    csv.writer(text := StringIO(), delimiter="\t", lineterminator="\n").writerows(rows)
    return text.getvalue()


def _head(lines: list[str], delimiter: str) -> list[Record]:
    """The first rows that are not empty, read leniently: faults are reported by the real pass."""
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    records = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in records if any(cells)]


def _fit(head: list[Record], known: str, names: Sequence[str]) -> tuple[float, float]:
    # Shares, not counts: stray quotes can join lines under one delimiter and not under another.
    shares = {width: n / len(head) for width, n in Counter(len(cells) for _, cells in head).items() if width > 1}
    headers = [len(cells) for _, cells in head if len(cells) > 1 and name_key(known) in map(name_key, cells)]
    return shares.get(len(names), 0) > 0.9 if names else max(headers, default=0), max(shares.values(), default=0)


def _find_header(head: list[Record], option: str, known: str, log: ReadingLog) -> Record:
    def filled(record: Record) -> int:
        return sum(map(bool, record[1]))

    candidates = [record for record in head if name_key(known) in map(name_key, record[1])]
    if not candidates:
        problem = no_such_column(option, known, max(head, key=filled)[1])
        raise InputError(f"{problem}. If the file has no header, name its columns with the option columns")
    # A title can mention the label too, but it is narrower than the table.
    usual_width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    header = next((each for each in candidates if filled(each) > 1 and len(each[1]) >= usual_width - 1), candidates[0])
    above = head[: head.index(header)]
    if as_full := [record[0] for record in above if filled(record) >= filled(header)]:
        raise InputError(
            f"row {header[0]} has {known!r} and so seems to be the header, but row {as_full[0]} above it is "
            "as full. Delete what is above the header or, if there is none, set the option columns"
        )
    if titles := [" ".join(filter(None, cells))[:60] for _, cells in above]:
        log.warnings.append(f"the header is row {header[0]}. Skipped above it: {listing(titles)}")
    return header


def _is_regular(body: bytes, delimiter: str) -> bool:
    """Whether quotes stand only around whole cells, so that counting them tells what is quoted."""
    data = np.frombuffer(body, np.uint8)
    quotes = np.flatnonzero(data == ord('"') if b'"' in body else [])
    if delimiter == " " or not delimiter.isascii() or len(quotes) % 2:
        return False
    spans = delimiter == "\t" and (quotes.searchsorted(np.flatnonzero(data == ord("\n"))) % 2).any()
    beside = data[np.append(quotes[::2] - 1, quotes[1::2] + 1)]
    return not spans and not beside.tobytes().translate(None, f'"\n{delimiter}'.encode())


def _requoted(text: str, delimiter: str, offset: int, log: ReadingLog) -> str:
    """As regular TSV, with every row on the lines that it had."""
    lines, records = text.split("\n")[:-1], []
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    done = 0
    with suppress(csv.Error):
        for cells in reader:
            if delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                break
            records.append(cells)
            done = reader.line_num
    if done == len(lines):
        return as_tsv(records)
    if delimiter != "\t":
        raise InputError(
            f"row {offset + done + 1} opens a quote that does not close at the end of a cell. "
            'Put the whole cell in quotes, and write a quote inside it as ""'
        )
    # Many TSV files have no quoting: there, a sentence that opens with a quote would swallow later rows.
    log.notes.append("quotes do not pair up, so each line is one row")
    return as_tsv(_QUOTED.sub(lambda cell: cell[1].replace('""', '"'), line).split("\t") for line in lines)
