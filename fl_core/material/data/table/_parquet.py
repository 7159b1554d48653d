"""Parquet, turned into the cells that the same table would have as CSV."""

from io import BytesIO
from typing import Any

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.material.data.table._raw import Column, RawTable, check_cells, tidy


def read_parquet(content: bytes) -> RawTable:
    # Parquet packs well, so its rows are counted before any column is unpacked.
    check_cells(len(_frame(content, columns=[])), 2)
    frame = _frame(content)
    check_cells(*frame.shape)
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    rows = np.arange(1, len(frame) + 1)
    return RawTable([_column(str(name), cells, rows) for name, cells in frame.items()], prefers_point=True)


def _frame(content: bytes, columns: list[str] | None = None) -> Any:
    import pandas as pd

    try:
        # Nullable types keep long identifiers exact where some are missing.
        return pd.read_parquet(BytesIO(content), columns=columns, dtype_backend="numpy_nullable")
    except (ImportError, OSError, ValueError, NotImplementedError) as error:
        raise InputError(f"cannot read it as Parquet: {error}") from None


def _column(name: str, cells: Any, rows: np.ndarray) -> Column:
    if cells.dtype == object:  # lists and structs cannot be hashed
        cells = cells.map(str, na_action="ignore")
    codes, distinct = cells.factorize()
    values = [tidy(str(value)) for value in distinct]
    if (codes < 0).any():
        codes = np.where(codes < 0, len(values), codes)
        values.append("")
    return Column(tidy(name), values, codes, rows)
