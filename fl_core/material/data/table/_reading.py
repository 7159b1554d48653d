"""From a file to its columns."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import pandas as pd

from fl_core.ground.errors import InputError
from fl_core.material.data.reading import ReadingLog, refuse_idle, text_of, unpacked
from fl_core.material.data.table._columns import LARGEST, Column, RawTable, decimal_evidence, detect_decimal, is_number
from fl_core.material.data.table._grid import Grid
from fl_core.material.data.table._options import TableFile, name_key, tidy

MAX_CELLS = 100_000_000
_FIRST_ROWS = 1000
_JSON = re.compile(r'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:')


class _Parquet:
    """Like a `Grid` of the same table as CSV."""

    delimiter = ","

    def __init__(self, content: bytes) -> None:
        try:  # Parquet packs well, so its rows are counted before any column is unpacked.
            _check_cells(2 * len(pd.read_parquet(BytesIO(content), columns=[])))
            frame = pd.read_parquet(BytesIO(content), dtype_backend="numpy_nullable")  # keeps long identifiers exact
        except (ImportError, OSError, ValueError, NotImplementedError) as error:
            raise InputError(f"cannot read it as Parquet: {error}") from None
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        self._frame = frame.reset_index(named) if named else frame
        self.names, self.rows = [tidy(str(name)) for name in self._frame], np.arange(1, len(frame) + 1)
        if self._frame.empty:
            raise InputError("it has no data rows")

    def parse(self, numbers: Sequence[int], mark: str, missing: set[str], rows: int | None = None) -> pd.DataFrame:
        sentinels = pd.to_numeric(pd.Series([*missing]), errors="coerce").dropna()

        def parsed(place: int, cells: pd.Series) -> np.ndarray:
            if place in numbers and mark == "." and cells.dtype in ("Float64", "Int64"):
                return (cells.mask(cells.isin(sentinels)) if len(sentinels) else cells).to_numpy()
            codes, distinct = (cells.map(str, na_action="ignore") if cells.dtype == object else cells).factorize()
            return np.array([*map(str, distinct), ""], dtype=object)[codes]

        return pd.DataFrame({n: parsed(n, cells) for n, (_, cells) in enumerate(self._frame.iloc[:rows].items())})

    def has_leading_zeros(self) -> bool:
        return False


def read_table(
    options: TableFile,
    path: Path,
    continuous: bool,
    numeric_feature: Callable[[str], bool],
    log: ReadingLog | None = None,
) -> RawTable:
    """`numeric_feature` says by `name_key` which columns may be that. With `continuous`, the label is numeric."""
    label, log = name_key(options.label_column or ""), log or ReadingLog()
    file = _open(unpacked(path), options, log)
    _check_cells(len(file.rows) * len(file.names))

    def may_be_numbers(key: str) -> bool:
        return continuous if key == label else numeric_feature(key)

    columns = _columns(file, file.parse((), ".", set(), _FIRST_ROWS))
    if len(file.rows) > _FIRST_ROWS:
        wanted = [place for place, name in enumerate(file.names) if name and may_be_numbers(name_key(name))]
        columns = _whole_columns(file, columns, wanted, options)
    raw = RawTable(
        [each for each, name in zip(columns, file.names, strict=True) if name or any(each.values)], options, log
    )
    for key, role in raw.roles.items():
        if role == "numeric" or (continuous and role == "label"):
            raw.strip_unit(key)
    numeric = [column for key, column in raw.columns.items() if may_be_numbers(key)]
    raw.decimal = options.decimal or detect_decimal(numeric, prefers_point=file.delimiter == ",")
    if label and not options.columns and is_number((own := raw.columns[label]).name) and own.name in own.values:
        raise InputError(  # `label: 1`, meant as a position, finds a "header" in the first row whose label is 1.
            f"label = {own.name!r} is both the name and a value of its column, so the file seems to have no "
            "header: name its columns with the option columns, and give one of those names as label"
        )
    log.notes.append(f"decimal {raw.decimal}")
    return raw


def _open(content: bytes, options: TableFile, log: ReadingLog) -> Grid | _Parquet:
    if content.startswith(b"PAR1\x15") or content[:4] == content[-4:] == b"PAR1":
        refuse_idle(options, "it is a Parquet file", "columns", "delimiter", "encoding", "sheet")
        return _Parquet(content)
    if content.startswith(b"PK\x03\x04"):
        from fl_core.material.data.table._workbook import sheet_text

        refuse_idle(options, "it is a workbook", "delimiter", "encoding")
        return Grid(sheet_text(content, options.sheet, log), options, "\t", log)
    refuse_idle(options, "it is not a workbook", "sheet")
    if _JSON.match(text := text_of(content, options.encoding, log)) and not options.columns:
        raise InputError("it is JSON, not a table. For LEAF's layout use the data set leaf; else save it as CSV")
    file = Grid(text.replace("\0", ""), options, "\t" if options.delimiter == "tab" else options.delimiter, log)
    log.notes.append(f"delimiter {file.delimiter!r}")
    return file


def _check_cells(cells: int) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"it has {cells:,} cells or more, and the limit is {MAX_CELLS:,}: use fewer rows, or npz")


def _columns(file: Grid | _Parquet, frame: pd.DataFrame) -> list[Column]:
    coded = {place: pd.factorize(cells.to_numpy()) for place, cells in frame.items()}
    return [
        Column(file.names[n] or f"unnamed_{n + 1}", [*cells], codes, file.rows) for n, (codes, cells) in coded.items()
    ]


def _whole_columns(file: Grid | _Parquet, first: list[Column], wanted: list[int], options: TableFile) -> list[Column]:
    """Millions of numbers are too many to examine one by one. So pandas parses those of the columns `wanted`
    that hold nothing else, if the `first` rows show how they are written."""
    wanted = [place for place in wanted if first[place].numeric.any()]
    shown = [options.decimal] if options.decimal else [*decimal_evidence(first[place] for place in wanted)]
    mark, settled = "," if shown == ["comma"] else ".", bool(shown) or file.delimiter == ","
    missing = {"", *(spell(each) for each in options.missing for spell in (str, str.lower, str.upper))}
    frame = file.parse(wanted, mark, missing)
    whole = [n for n in wanted if frame[n].dtype == np.int64]
    decimals = [n for n in wanted if frame[n].dtype == np.float64 and settled and mark in "".join(first[n].cells)]
    plain = decimals + (whole if whole and not file.has_leading_zeros() else [])
    numbers = {
        n: replace(first[n], floats=frame[n].to_numpy(float)) for n in plain if not frame[n].abs().max() > LARGEST
    }
    if len(numbers) < len(wanted):
        frame = file.parse([*numbers], mark, missing)
    texts = iter(_columns(file, frame.drop(columns=[*numbers])))
    return [numbers.get(place) or next(texts) for place in range(len(first))]
