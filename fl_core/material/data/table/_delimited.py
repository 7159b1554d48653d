"""CSV and TSV: find the delimiter and the header, and account for every row.

This uses `csv` rather than pandas, which pads short rows and cannot say on which line a value stood.
"""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count, islice

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._raw import (
    MAX_BYTES,
    Column,
    RawTable,
    ReadingLog,
    check_cells,
    listing,
    name_key,
    no_such_column,
    tidy,
)

Record = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

_DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur in numbers and sentences.
_HEAD_LINES = 100
_CELLS_AT_ONCE = 200_000
# Not `str.splitlines`, which also breaks a sentence at U+0085 or U+2028.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_QUOTED = re.compile(r' *"((?:[^"]|"")*)" *')


def read_delimited(text: str, label: str, names: Sequence[str], delimiter: str | None, log: ReadingLog) -> RawTable:
    """`names` are the columns of a file without a header. Otherwise the header is the row that has `label`."""
    lines = _LINE.findall(text)
    limit_before = csv.field_size_limit(MAX_BYTES)
    try:
        delimiter = "\t" if delimiter == "tab" else delimiter or _detect_delimiter(lines, label, names)
        check_cells(text.count(delimiter), 1)
        head = _head(lines, delimiter)
        if not head:
            raise InputError(f"its first {_HEAD_LINES} rows are empty")
        log.notes.append(f"delimiter {delimiter!r}")
        start, header = _given_header(head, names) if names else _find_header(head, label, log)
        if start and names:
            log.notes.append(f"row {start} repeats the names in columns, and is taken as the header")
        body = lines[start:]
        if delimiter == "\t" and not _quotes_pair_up(body):
            log.notes.append("quotes do not pair up, so each line is one row")
            records = _plain_records(body, start)
        else:
            records = _quoted_records(body, start, delimiter, log)
        columns = _columns(header, _data_rows(records, header, log))
    finally:
        csv.field_size_limit(limit_before)
    return RawTable(columns, prefers_point=delimiter == ",")


def _head(lines: list[str], delimiter: str) -> list[Record]:
    """The first rows that are not empty, read leniently: faults are reported by the real pass."""
    reader = csv.reader(lines[:_HEAD_LINES], delimiter=delimiter, skipinitialspace=True)
    # These records are numbered by their last line, where the data then starts.
    records = [(reader.line_num, [tidy(cell) for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in records if any(cells)]


def _detect_delimiter(lines: list[str], label: str, names: Sequence[str]) -> str:
    def fit(delimiter: str) -> tuple[float, float]:
        head = [cells for _, cells in _head(lines, delimiter)]
        # Shares, not counts: stray quotes can join lines under one delimiter and not under another.
        shares = {width: rows / len(head) for width, rows in Counter(map(len, head)).items() if width > 1}
        regularity = max(shares.values(), default=0)
        if names:
            return shares.get(len(names), 0) > 0.9, regularity
        headers = (cells for cells in head if len(cells) > 1 and name_key(label) in map(name_key, cells))
        return max(map(len, headers), default=0), regularity

    return max(_DELIMITERS, key=fit)


def _given_header(head: list[Record], names: Sequence[str]) -> Record:
    line, cells = head[0]
    repeated = list(map(name_key, cells)) == list(map(name_key, names))
    return (line if repeated else 0), [tidy(name) for name in names]


def _find_header(head: list[Record], label: str, log: ReadingLog) -> Record:
    def filled(record: Record) -> int:
        return sum(map(bool, record[1]))

    candidates = [record for record in head if name_key(label) in map(name_key, record[1])]
    if not candidates:
        problem = no_such_column("label", label, max(head, key=filled)[1])
        raise InputError(f"{problem}. If the file has no header, name its columns with the option columns")
    # A title can mention the label too, but it is narrower than the table.
    usual_width = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    wide = (record for record in candidates if filled(record) > 1 and len(record[1]) >= usual_width - 1)
    header = next(wide, candidates[0])
    above = head[: head.index(header)]
    for record in above:
        if filled(record) >= filled(header):
            raise InputError(
                f"row {header[0]} has {label!r} and so seems to be the header, but row {record[0]} above it is "
                "as full. Delete what is above the header or, if there is none, set the option columns"
            )
    if above:
        titles = [" ".join(filter(None, cells))[:60] for _, cells in above]
        log.warnings.append(f"the header is row {header[0]}. Skipped above it: {listing(titles)}")
    return header


def _quotes_pair_up(lines: list[str]) -> bool:
    """Many TSV files have no quoting: there, a sentence that opens with a quote would swallow later rows."""
    with suppress(csv.Error):
        reader = csv.reader(lines, delimiter="\t", skipinitialspace=True, strict=True)
        return not any("\t" in cell and ("\n" in cell or "\r" in cell) for cells in reader for cell in cells)
    return False


def _plain_records(lines: list[str], offset: int) -> Iterator[Record]:
    def unquoted(cell: str) -> str:
        return quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell)) else cell

    for number, line in enumerate(lines, offset + 1):
        yield number, [unquoted(cell) for cell in line.rstrip("\r\n").split("\t")]


def _quoted_records(lines: list[str], offset: int, delimiter: str, log: ReadingLog) -> Iterator[Record]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    done, spanning = 0, []
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                spanning.append(offset + done + 1)
            yield offset + done + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"row {offset + done + 1} opens a quote that does not close at the end of a cell ({error}). "
            'Put the whole cell in quotes, and write a quote inside it as ""'
        ) from None
    if spanning:
        log.warnings.append(
            f"a quoted cell spans several lines in row {listing(spanning)}. If that is a stray quote, "
            "it has swallowed the rows after it"
        )


def _data_rows(records: Iterable[Record], header: list[str], log: ReadingLog) -> Iterator[Record]:
    """Rows of the header's width. A delimiter at the end is fine, if every row has it."""
    named = max(position for position, name in enumerate(header, 1) if name or position == 1)
    width, empty = None, 0
    for line, cells in records:
        if not any(cell.strip() for cell in cells):
            empty += 1
            continue
        if width is None:
            fits = len(cells) >= named and not any(map(tidy, cells[len(header) :]))
            width = len(cells) if fits else len(header)
        if len(cells) != width:
            cause = (
                f"it ends before column {header[len(cells)]!r}"
                if len(cells) < named
                else "a cell that holds the delimiter must be in quotes"
            )
            raise InputError(
                f"row {line} has {len(cells)} cells where {width} are expected: {cause}. "
                f"It holds {listing([cell[:30] for cell in cells])}"
            )
        if len(cells) > len(header) and any(map(tidy, cells[len(header) :])):
            raise InputError(f"row {line} has a value beyond the last column, {header[-1]!r}")
        if cells[0].strip("\ufeff ") == header[0] and list(map(tidy, cells)) == header:
            raise InputError(f"row {line} repeats the header, as in files that were joined: delete it")
        yield line, cells[: len(header)] + [""] * (len(header) - len(cells))
    if empty:
        log.notes.append(f"empty rows skipped: {empty:,}")


def _columns(header: list[str], records: Iterator[Record]) -> list[Column]:
    """Cells become codes a chunk at a time, so that the file never exists as millions of strings."""
    code_books: list[dict[str, int]] = [defaultdict(count().__next__) for _ in header]
    chunks: list[list[np.ndarray]] = [[] for _ in header]
    lines: list[int] = []
    while chunk := list(islice(records, _CELLS_AT_ONCE // len(header) + 1)):
        lines += (line for line, _ in chunk)
        by_column = zip(*(cells for _, cells in chunk), strict=True)
        for cells, book, codes in zip(by_column, code_books, chunks, strict=True):
            codes.append(np.fromiter(map(book.__getitem__, cells), dtype=np.int32, count=len(cells)))
    if not lines:
        raise InputError("it has no data rows")
    rows = np.array(lines)
    columns = []
    for position, (name, book, codes) in enumerate(zip(header, code_books, chunks, strict=True), 1):
        values = [tidy(value) for value in book]
        if name or any(values):
            columns.append(Column(name or f"unnamed_{position}", values, np.concatenate(codes), rows))
    return columns
