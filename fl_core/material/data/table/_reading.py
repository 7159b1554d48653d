"""From a file to its columns, with pandas."""

import csv
import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, refuse_idle, text_of, unpacked
from fl_core.material.data.table._columns import LARGEST, Column, RawTable, detect_decimal, is_number
from fl_core.material.data.table._lines import Lines, checked_lines
from fl_core.material.data.table._options import TableFile, name_key, tidy

MAX_CELLS = 100_000_000
_FIRST_ROWS = 1000
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')
# A fraction in which the mark cannot separate thousands.
_FRACTIONS = {mark: re.compile(rf"(?![-+]?[1-9]\d{{0,2}}[{mark}]\d{{3}}$)[-+]?\d*[{mark}]\d+") for mark in ".,"}
# Before 3.1, pandas rounded the last digit of some numbers wrongly unless it was asked not to.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def read_table(options: TableFile, path: Path, continuous: bool, numeric_feature: Callable[[str], bool]) -> RawTable:
    """`numeric_feature` says by `name_key` which columns may be that. With `continuous`, the label is numeric."""
    content, label, log = unpacked(path), name_key(options.label_column or ""), ReadingLog()

    def may_be_numbers(key: str) -> bool:
        return continuous if key == label else numeric_feature(key)

    if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        refuse_idle(options, "it is a Parquet file", "columns", "delimiter", "encoding", "sheet")
        columns, prefers_point = _parquet_columns(content, options, may_be_numbers), True
    else:
        lines, prefers_point = _lines(content, options, log)
        columns = _text_columns(lines, options, may_be_numbers)
    raw = RawTable(columns, options, log)
    if label and not options.columns and is_number((own := raw.columns[label]).name) and own.name in own.values:
        raise InputError(  # `label: 1`, meant as a position, finds a "header" in the first row whose label is 1.
            f"label = {own.name!r} is both the name and a value of its column, so the file seems to have no "
            "header: name its columns with the option columns, and give one of those names as label"
        )
    for key, role in raw.roles.items():
        if role == "numeric" or (continuous and role == "label"):
            raw.strip_unit(key)
    numeric = (column for key, column in raw.columns.items() if may_be_numbers(key))
    raw.decimal = options.decimal or detect_decimal(numeric, prefers_point)
    log.notes.append(f"decimal {raw.decimal}")
    return raw


def _check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(
            f"it has {cells:,} cells or more, and the limit is {MAX_CELLS:,}: use fewer rows, or save arrays as npz"
        )


def _lines(content: bytes, options: TableFile, log: ReadingLog) -> tuple[Lines, bool]:
    """Also whether the file's format settles that `1.234` is not a thousand and more."""
    if content.startswith(b"PK\x03\x04"):
        from fl_core.material.data.table._workbook import sheet_text

        refuse_idle(options, "it is a workbook", "delimiter", "encoding")
        return checked_lines(sheet_text(content, options.sheet, log), options, "\t", log), False
    refuse_idle(options, "it is not a workbook", "sheet")
    text = text_of(content, options.encoding, log)
    if _JSON.match(text) and not options.columns:
        raise InputError("it is JSON, not a table. For LEAF's layout use the data set leaf; else save it as CSV")
    lines = checked_lines(text, options, "\t" if options.delimiter == "tab" else options.delimiter, log)
    log.notes.append(f"delimiter {lines.delimiter!r}")
    return lines, lines.delimiter == ","


def _text_columns(lines: Lines, options: TableFile, may_be_numbers: Callable[[str], bool]) -> list[Column]:
    width = min(len(lines.header), lines.body[0].count("\t") + 1)
    _check_cells(len(lines.body) * width)
    content = "\n".join(lines.body).encode(errors="replace")

    def parse(places: Any, **how: Any) -> pd.DataFrame:
        layout = {"sep": "\t", "header": None, "quoting": csv.QUOTE_NONE, "skip_blank_lines": False}
        return pd.read_csv(BytesIO(content), usecols=places, keep_default_na=False, **layout, **_EXACT, **how)

    # Millions of decimals are too many to examine one by one, so pandas parses those that the first rows reveal.
    names = [name or f"unnamed_{place}" for place, name in enumerate(lines.header[:width], 1)]
    first = parse(range(width), dtype=object, na_filter=False, nrows=_FIRST_ROWS)
    mark = "," if options.decimal == "comma" or b"." not in content else "."
    wanted = [place for place, name in enumerate(names) if may_be_numbers(name_key(name))]
    decimals = [
        place for place in wanted if len(first) < len(lines.body) and _has_decimals(first[place], mark, options)
    ]
    decimals *= mark == "." or b"." not in content  # pandas would take a point for the mark all the same
    markers = {
        "",
        *(spell(each) for each in options.missing for spell in (str, str.lower, str.upper) if each.isascii()),
    }
    as_text = dict.fromkeys(set(range(width)) - set(decimals), object)
    frame = parse(
        range(width), dtype=as_text, na_values=dict.fromkeys(decimals, markers), decimal=mark, low_memory=False
    )
    if spoilt := [place for place in decimals if not _is_plain(frame[place])]:
        frame[spoilt] = parse(spoilt, dtype=object, na_filter=False)
    columns = [_column(name, frame[place], first[place], lines.rows) for place, name in enumerate(names)]
    return [column for column, name in zip(columns, lines.header, strict=False) if name or any(column.values)]


def _parquet_columns(content: bytes, options: TableFile, may_be_numbers: Callable[[str], bool]) -> list[Column]:
    def parse(columns: list[str] | None = None) -> pd.DataFrame:
        try:  # Nullable types keep long identifiers exact where some are missing.
            return pd.read_parquet(BytesIO(content), columns=columns, dtype_backend="numpy_nullable")
        except (ImportError, OSError, ValueError, NotImplementedError) as error:
            raise InputError(f"cannot read it as Parquet: {error}") from None

    _check_cells(2 * len(parse([])))  # Parquet packs well, so its rows are counted before any column is unpacked.
    frame = parse()
    _check_cells(frame.size)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    if frame.empty:
        raise InputError("it has no data rows")
    columns = []
    for name, cells in frame.items():
        first = _spelled(cells.iloc[:_FIRST_ROWS])
        fast = cells.dtype == "Float64" and may_be_numbers(name_key(str(name))) and options.decimal != "comma"
        fast = fast and _has_decimals(first, ".", options) and _is_plain(cells.astype(float))
        rows = np.arange(1, len(frame) + 1)
        columns.append(_column(tidy(str(name)), cells.astype(float) if fast else _spelled(cells), first, rows))
    return columns


def _spelled(cells: pd.Series) -> pd.Series:
    """As a CSV file would have them. Lists and structs cannot be hashed until they are text."""
    codes, distinct = (cells.map(str, na_action="ignore") if cells.dtype == object else cells).factorize()
    return pd.Series(np.array([*map(str, distinct), ""], dtype=object)[codes], dtype=object)


def _has_decimals(first: pd.Series, mark: str, options: TableFile) -> bool:
    """Whether these cells settle the decimal mark, and that the column is no code."""
    if any(is_number(marker) and not re.fullmatch(r"-?[1-9]\d*", marker) for marker in options.missing):
        return False  # As a marker, 2.50 is not 2.5.
    fractions = filter(_FRACTIONS[mark].fullmatch, map(str.strip, first))
    return options.decimal != {".": "comma", ",": "point"}[mark] and any(
        float(f.replace(",", ".")) % 1 for f in fractions
    )


def _is_plain(cells: pd.Series) -> bool:
    return bool(cells.dtype == np.float64 and not cells.abs().max() > LARGEST)


def _column(name: str, cells: pd.Series, first: pd.Series, rows: np.ndarray) -> Column:
    floats = cells.to_numpy() if cells.dtype == np.float64 else None
    codes, distinct = pd.factorize((cells if floats is None else first).to_numpy())
    return Column(name, distinct.tolist(), codes.astype(np.int32), rows, floats)
