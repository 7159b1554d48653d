"""Find a table's delimiter and header, and account for every row.

pandas pads short rows, joins what follows a stray quote, and cannot say on which line a value stood. So it is
handed checked lines: one for each row, without quoting, with tabs between the cells.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, repeat

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, listing
from fl_core.material.data.table._columns import no_such_column
from fl_core.material.data.table._options import TableFile, name_key, tidy

Record = tuple[int, list[str]]
"""The line on which a row ends, and its cells."""

_DELIMITERS = "\t;|,"  # On a tie the first wins, since commas also occur in numbers and sentences.
_HEAD_LINES = 100
_QUOTED = re.compile(r' *"((?:[^"]|"")*)" *')


@dataclass(frozen=True)
class Lines:
    header: list[str]
    body: list[str]
    rows: np.ndarray
    """For each line of the body, its number in the file."""
    delimiter: str


def checked_lines(text: str, options: TableFile, delimiter: str | None, log: ReadingLog) -> Lines:
    """Without `options.columns`, the header is the row that names the label."""
    lines, names, (option, known) = text.replace("\0", "").split("\n"), options.columns, options.named_columns()[0]
    limit_before = csv.field_size_limit(len(text) + 1)
    try:
        delimiter = delimiter or max(_DELIMITERS, key=lambda each: _fit(_head(lines, each), known, names))
        if not (head := _head(lines, delimiter)):
            raise InputError(f"its first {_HEAD_LINES} rows are empty")
        if names:
            repeated = list(map(name_key, head[0][1])) == list(map(name_key, names))
            start, header = head[0][0] * repeated, list(map(tidy, names))
            log.notes += [f"row {start} repeats the names in columns, and is taken as the header"] * repeated
        else:
            start, header = _find_header(head, option, known, log)
        body, rows = _unquoted(lines[start:], start, delimiter, log)
    finally:
        csv.field_size_limit(limit_before)
    filled = np.fromiter(map(bool, map(str.strip, body)), bool, len(body))
    if not filled.any():
        raise InputError("it has no data rows")
    if empty := np.count_nonzero(~filled) - (not body[-1]):
        log.notes.append(f"empty rows skipped: {empty:,}")
    checked = Lines(header, list(compress(body, filled.tolist())), rows[filled], delimiter)
    _check_rows(checked)
    return checked


def one_line(cells: Iterable[str]) -> str:
    """White space within a cell means a space, as everywhere in a table."""
    return "\0".join(cells).replace("\t", " ").replace("\n", " ").replace("\0", "\t")


def _head(lines: list[str], delimiter: str) -> list[Record]:
    """The first rows that are not empty, read leniently: faults are reported by the real pass."""
    reader = csv.reader((f"{line}\n" for line in lines[:_HEAD_LINES]), delimiter=delimiter, skipinitialspace=True)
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


def _unquoted(lines: list[str], offset: int, delimiter: str, log: ReadingLog) -> tuple[list[str], np.ndarray]:
    """Each row as one line with tabs, and the line of the file on which it starts."""
    rows, body, ends = np.arange(len(lines)) + offset + 1, [], [0]
    if delimiter != " " and not any('"' in line or ("\t" in line and delimiter != "\t") for line in lines):
        return [line.replace(delimiter, "\t") for line in lines], rows
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        for cells in reader:
            spans = reader.line_num > ends[-1] + 1
            if spans and delimiter == "\t" and any("\t" in cell and "\n" in cell for cell in cells):
                break
            body.append(one_line(cells))
            ends.append(reader.line_num)
    if ends[-1] == len(lines):
        if spanning := rows[ends[:-1]][np.diff(ends) > 1].tolist():
            log.warnings.append(
                f"a quoted cell spans several lines in row {listing(spanning)}. If that is a stray quote, "
                "it has swallowed the rows after it"
            )
        return body, rows[ends[:-1]]
    if delimiter != "\t":
        raise InputError(
            f"row {rows[ends[-1]]} opens a quote that does not close at the end of a cell. "
            'Put the whole cell in quotes, and write a quote inside it as ""'
        )
    # Many TSV files have no quoting: there, a sentence that opens with a quote would swallow later rows.
    log.notes.append("quotes do not pair up, so each line is one row")
    return ["\t".join(map(_without_quotes, line.split("\t"))) for line in lines], rows


def _without_quotes(cell: str) -> str:
    return quoted[1].replace('""', '"') if (quoted := _QUOTED.fullmatch(cell)) else cell


def _check_rows(lines: Lines) -> None:
    """They have the header's width. A delimiter at the end is fine, if every row has it."""
    header, body, first = lines.header, lines.body, lines.body[0].split("\t")
    named = max(position for position, name in enumerate(header, 1) if name or position == 1)
    width = len(first) if len(first) >= named and not any(map(tidy, first[len(header) :])) else len(header)
    widths = np.fromiter(map(str.count, body, repeat("\t")), int, len(body)) + 1
    like_header = np.fromiter(map(str.__contains__, body, repeat(header[0] or header[named - 1])), bool, len(body))
    for place in np.flatnonzero((widths != width) | (widths > len(header)) | like_header):
        row, cells = lines.rows[place], body[place].split("\t")
        if len(cells) != width:
            short = len(cells) < named and f"it ends before column {header[len(cells)]!r}"
            raise InputError(
                f"row {row} has {len(cells)} cells where {width} are expected: "
                f"{short or 'a cell that holds the delimiter must be in quotes'}. "
                f"It holds {listing([cell[:30] for cell in cells])}"
            )
        if any(map(tidy, cells[len(header) :])):
            raise InputError(f"row {row} has a value beyond the last column, {header[-1]!r}")
        if cells[0].strip("\ufeff ") == header[0] and list(map(tidy, cells)) == header:
            raise InputError(f"row {row} repeats the header, as in files that were joined: delete it")
