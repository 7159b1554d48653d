"""From a file to its columns."""

import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError, unknown
from fl_core.material.data.reading import ReadingLog, check_size, refuse_idle, text_of, unpacked
from fl_core.material.data.table._columns import Column, RawTable, check_cells, detect_decimal, is_number, plain_numbers
from fl_core.material.data.table._csv import open_csv
from fl_core.material.data.table._options import TableFile, name_key, tidy


def read_table(
    options: TableFile,
    path: Path,
    continuous: bool,
    numeric_feature: Callable[[str], bool],
    log: ReadingLog | None = None,
    test: bool = False,
) -> RawTable:
    """`numeric_feature` says by `name_key` which columns may be that. With `continuous`, the label is numeric."""
    label, log = name_key(options.label_column or ""), log or ReadingLog()

    def may_be_numbers(name: str) -> bool:
        return continuous if name_key(name) == label else numeric_feature(name_key(name))

    if (content := unpacked(path)).startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        refuse_idle(options, "it is a Parquet file", "columns", "delimiter", "encoding", "sheet")
        columns, delimiter = _parquet(content, options, may_be_numbers), ","
    else:
        if content.startswith(b"PK\x03\x04"):
            refuse_idle(options, "it is a workbook", "delimiter", "encoding")
            file = open_csv(_sheet_as_tsv(content, options.sheet, log), options, "\t", log)
        else:
            refuse_idle(options, "it is not a workbook", "sheet")
            given = "\t" if options.delimiter == "tab" else options.delimiter
            file = open_csv(text_of(content, options.encoding, log), options, given, log)
            log.notes.append(f"delimiter {file.delimiter!r}")
        columns, delimiter = file.columns(options, may_be_numbers, log), file.delimiter
    if all(column.name in column.values for column in columns):
        again = columns[0].cite(value == columns[0].name for value in columns[0].values)
        raise InputError(f"{again}: the row repeats the header, as in files that were joined. Delete it")
    raw = RawTable(columns, options, log, test)
    for key, role in raw.roles.items():
        if role == "numeric" or (continuous and role == "label"):
            raw.strip_unit(key)
    numeric = [column for column in raw.columns.values() if may_be_numbers(column.name)]
    raw.decimal = options.decimal or detect_decimal(numeric, prefers_point=delimiter == ",")
    if label and not options.columns and is_number((own := raw.columns[label]).name) and own.name in own.values:
        raise InputError(  # `label: 1`, meant as a position, finds a "header" in the first row whose label is 1.
            f"label = {own.name!r} is both the name and a value of its column, so the file seems to have no "
            "header: name its columns with the option columns, and give one of those names as label"
        )
    log.notes.append(f"decimal {raw.decimal}")
    return raw


def _parquet(content: bytes, options: TableFile, may_be_numbers: Callable[[str], bool]) -> list[Column]:
    try:  # Parquet packs well, so its rows are counted before any column is unpacked.
        check_cells(2 * len(pd.read_parquet(BytesIO(content), columns=[])))
        frame = pd.read_parquet(BytesIO(content), dtype_backend="numpy_nullable")  # keeps long identifiers exact
    except (OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot read it as Parquet: {error}") from None
    frame = frame.reset_index([name for name in frame.index.names if name is not None and name not in frame.columns])
    if frame.empty:
        raise InputError("it has no data rows")
    check_cells(frame.size)
    columns, rows = [], np.arange(1, len(frame) + 1)
    markers = pd.to_numeric(pd.Series(options.missing), errors="coerce").dropna()
    for given, cells in frame.items():
        if may_be_numbers(name := tidy(str(given))) and plain_numbers(cells):
            floats = cells.to_numpy(float, na_value=np.nan)
            floats = np.where(np.isin(floats, markers), np.nan, floats)
            columns.append(replace(Column.of(name, cells.iloc[:100], rows), floats=floats))
        else:
            columns.append(Column.of(name, cells.map(str, "ignore") if cells.dtype == object else cells, rows))
    return columns


def _sheet_as_tsv(content: bytes, name: str | None, log: ReadingLog) -> str:
    as_they_are = {"header": None, "dtype": object, "na_filter": False}
    try:
        check_size(sum(member.file_size for member in ZipFile(BytesIO(content)).infolist()))
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(BytesIO(content), "openpyxl") as book:
            if name is not None and name not in book.sheet_names:
                raise unknown("sheet", name, book.sheet_names)
            wanted = [name] if name else [each.title for each in book.book.worksheets if each.sheet_state == "visible"]
            sheets = {title: cells for title, cells in book.parse(wanted, **as_they_are).items() if cells.size}
            if len(sheets) != 1:
                raise InputError(
                    f"its sheets with cells are {[*sheets]}: set sheet to one" if sheets else "it is empty"
                )
            title, cells = sheets.popitem()
            typed = pd.read_excel(BytesIO(content), title, engine_kwargs={"data_only": False}, **as_they_are)
    except InputError:
        raise
    except (BadZipFile, OSError, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"it is a zip archive, but not a sound spreadsheet in the format .xlsx ({error})") from None
    results = cells.reindex(index=typed.index, columns=typed.columns, fill_value="").to_numpy()
    if {*results[typed.map(lambda cell: str(cell).startswith("=")).to_numpy(bool)]} == {""}:
        raise InputError("its formulas have no results, as when a program wrote them: open it in Excel, and save it")
    log.notes.append(f"sheet {title!r}")
    return cells.map(_sheet_cell).to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _sheet_cell(value: object) -> str:
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        return f"{value}0"  # so that it cannot pass for thousands
    return "#ERROR" if pd.isna(value) else " ".join(str(value).split())  # pandas gives NaN for #DIV/0! and the like
