"""A sheet of an Excel workbook, as the text that it would have as a TSV file."""

import re
import warnings
import zipfile
from io import BytesIO
from typing import Any

from openpyxl import load_workbook

from fl_core.ground.errors import InputError, unknown
from fl_core.material.data.reading import ReadingLog, check_size


def sheet_text(content: bytes, name: str | None, log: ReadingLog) -> str:
    """This is openpyxl itself, since pandas turns `#DIV/0!` and formulas without a result into missing values."""
    try:
        with zipfile.ZipFile(BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            check_size(sum(member.file_size for member in archive.infolist()))
            results, formulas = (load_workbook(BytesIO(content), True, data_only=only) for only in (True, False))
            sheet = _chosen(results, name)
            rows = [[(cell.value, cell.data_type) for cell in row] for row in sheet.rows]
            if any((None, "n") in row for row in rows):
                _refuse_missing_results(rows, _chosen(formulas, sheet.title))
    except InputError:
        raise
    except (zipfile.BadZipFile, OSError, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"it is a zip archive, but not a sound spreadsheet in the format .xlsx ({error})") from None
    log.notes.append(f"sheet {sheet.title!r}")
    width = max(map(len, rows), default=0)
    return "\n".join("\t".join([_cell(value) for value, _ in row] + [""] * (width - len(row))) for row in rows)


def _chosen(book: Any, name: str | None) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some programs state too few rows.
    if name is not None and name not in sheets:
        raise unknown("sheet", name, sheets)
    visible = (title for title, sheet in sheets.items() if sheet.sheet_state == "visible")
    titles = [name] if name else [title for title in visible if any(map(any, sheets[title].values))]
    if len(titles) != 1:
        raise InputError(f"its sheets with cells are {titles}: set sheet to one" if titles else "its sheets are empty")
    return sheets[titles[0]]


def _refuse_missing_results(rows: list[list[tuple[Any, str]]], formulas: Any) -> None:
    for results, cells in zip(rows, formulas.rows, strict=True):
        for result, cell in zip(results, cells, strict=True):
            if cell.data_type == "f" and result == (None, "n"):
                raise InputError(f"the formula in {cell.coordinate} has no result: open it in Excel, and save it")


def _cell(value: Any) -> str:
    if isinstance(value, float) and re.fullmatch(r"-?\d+\.\d{3}", str(value)):
        return f"{value}0"  # so that it cannot pass for thousands
    return "" if value is None else '"{}"'.format(" ".join(str(value).split()).replace('"', '""'))
