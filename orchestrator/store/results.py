"""A results folder as pandas tables."""

from __future__ import annotations

import os
import warnings
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

import pyarrow as pa

from orchestrator.store.contents import Contents
from orchestrator.store.folder import Folder
from orchestrator.store.schema import FIGURES, metric_column
from orchestrator.store.summaries import last_values
from orchestrator.store.tables import read_table

if TYPE_CHECKING:  # slow to import, and tables need none of it
    import pandas as pd

_CELL_COLUMNS = ("run_id", "status", "error", "variant", "variant_keys", *FIGURES, "device")


class Results:
    """The runs that were in a folder when it was opened, which may be while a sweep writes to it.

    Superseded runs and damaged files are left out, and `notes` says so.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._contents = Contents(folder)
        self.manifest = self._contents.manifest

    @property
    def notes(self) -> list[str]:
        """What a reader of any table or figure from this folder should be told."""
        return self._contents.notes

    @cached_property
    def runs(self) -> pd.DataFrame:
        """The table's own columns, and then each metric's last value."""
        import pandas as pd

        known = self.notes
        last = last_values(self.folder, self._contents.runs, self._contents.damage)
        self._warn_of_more_than(known)
        runs = self._rows_of(self._contents.runs)
        metrics = {metric_column(name): runs["run_id"].map(last[name]).astype(float) for name in sorted(last)}
        return pd.concat([runs, pd.DataFrame(metrics, index=runs.index)], axis="columns")

    @cached_property
    def superseded(self) -> pd.DataFrame:
        return self._rows_of(self._contents.superseded)

    @cached_property
    def rounds(self) -> pd.DataFrame:
        return self._table("rounds")

    @cached_property
    def choices(self) -> pd.DataFrame:
        return self._table("choices")

    @cached_property
    def clients(self) -> pd.DataFrame:
        return self._table("clients")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        return self._table("metrics")

    @cached_property
    def settings(self) -> list[str]:
        """The names of the columns of `cells` that are trial settings."""
        return list(self._contents.defaults)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each planned cell, in the order planned, then for the cells of earlier plans.

        Every setting is a column of labels (strings). `status` can also be `infeasible` or `missing`, and
        `error` then holds the reason. Trials of a search are left out.
        """
        import pandas as pd

        contents, rows = self._contents, []
        for cell in contents.cells:
            unrun = {"status": "infeasible" if cell.infeasible else "missing", "error": cell.infeasible}
            run = contents.runs.get(cell.run_id, unrun)
            identity = {"run_id": cell.run_id, "variant": cell.variant, "variant_keys": cell.variant_keys}
            rows.append({key: run.get(key) for key in _CELL_COLUMNS} | identity | contents.defaults | cell.labels)
        return pd.DataFrame(rows, columns=[*_CELL_COLUMNS, *self.settings]).astype(dict.fromkeys(FIGURES, float))

    def _rows_of(self, run_ids: Collection[str]) -> pd.DataFrame:
        runs = _by_run(self._contents.table)
        return runs[runs["run_id"].isin(list(run_ids))].reset_index(drop=True)

    def _table(self, name: str) -> pd.DataFrame:
        known = self.notes
        table = read_table(self.folder, name, self._contents.runs, self._contents.damage)
        self._warn_of_more_than(known)
        return _by_run(table)

    def _warn_of_more_than(self, known: list[str]) -> None:
        for note in sorted(set(self.notes) - set(known)):
            warnings.warn(note, stacklevel=4)


def _by_run(table: pa.Table) -> pd.DataFrame:
    """In one order, whether or not the folder is packed."""
    return table.sort_by("run_id").to_pandas()


def contents_of(results: Results) -> Contents:
    return results._contents


def load_results(location: str | os.PathLike[str]) -> Results:
    """Open a results folder, local or such as `s3://bucket/sweep`. Anything left out is warned about."""
    results = Results(Folder(location))
    for note in results.notes:
        warnings.warn(note, stacklevel=2)
    return results
