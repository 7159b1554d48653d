"""A results folder as pandas tables."""

import json
import os
import warnings
from functools import cached_property
from typing import Any

import pandas as pd

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.manifest import DamagedManifest, Manifest, PlannedCell
from orchestrator.store.schema import FIGURES
from orchestrator.store.tables import Damage, check_files, read_table, stored_ids


class Results:
    """The runs that were in a folder when it was opened, which may be while a sweep writes to it.

    Superseded runs and damaged files are left out, and `notes` says so.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._damage = Damage()
        self._notes: list[str] = []
        try:
            manifest = Manifest.read(folder)
            stored = stored_ids(folder)
        except DamagedManifest as error:
            self._notes.append(f"{error}. Until then, missing cells and superseded runs cannot be marked")
            manifest, stored = Manifest(), stored_ids(folder)
        except OSError as error:
            raise InputError(f"cannot read {folder}: {error}") from None
        if manifest is None and not stored:
            raise InputError(f"{folder} holds no results: give the folder that `tailorbench run` wrote to")
        self.manifest = manifest or Manifest()
        check_files(folder, stored, self._damage)
        whole = [run_id for run_id in stored if run_id not in self._damage.messages]
        runs = read_table(folder, "runs", whole, self._damage).to_pandas()
        outdated = [text for text in runs["sources"].unique() if self.manifest.supersedes(json.loads(text))]
        stale = runs["sources"].isin(outdated)
        self.superseded: pd.DataFrame = runs[stale].reset_index(drop=True)
        self.runs: pd.DataFrame = runs[~stale].reset_index(drop=True)
        if stale.any():
            self._notes.append(
                f"{stale.sum()} stored run(s) are left out: a plug-in, a data file or a revision has changed since"
            )
        if owed := (self.runs["run_id"].map(self.manifest.reruns) == self.runs["seconds"]).sum():
            self._notes.append(f"{owed} run(s) are older than an unfinished --rerun; running the sweep redoes them")

    @property
    def notes(self) -> list[str]:
        """What a reader of any table or figure from this folder should be told."""
        return [*self._notes, *sorted(self._damage.messages.values())]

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
        return [column for column in self.cells.columns if column not in _CELL_COLUMNS]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """One row for each planned cell, in the order planned, then for the cells of earlier plans.

        Every setting is a column of labels (strings). `status` can also be `infeasible` or `missing`, and
        `error` then holds the reason. Trials of a search are left out.
        """
        stored = {row["run_id"]: row for row in self.runs.to_dict("records")}
        listed = {cell.run_id for cell in (*self.manifest.cells, *self.manifest.earlier)}
        others = [
            _as_planned(row) for row in stored.values() if row["run_id"] not in listed and row["origin"] == "grid"
        ]
        # Undoing an edit makes older runs current again, in place of the ones that were planned since.
        revived = {cell.place for cell in others}
        earlier = [cell for cell in self.manifest.earlier if cell.run_id in stored or cell.place not in revived]
        cells = [*self.manifest.cells, *earlier, *others]
        defaults = {key: "default" for cell in cells for key in cell.labels} | self.manifest.defaults
        rows = []
        for cell in cells:
            unrun = {"status": "infeasible" if cell.infeasible else "missing", "error": cell.infeasible}
            run = stored.get(cell.run_id, unrun)
            identity = {"run_id": cell.run_id, "variant": cell.variant, "variant_keys": cell.variant_keys}
            rows.append({key: run.get(key) for key in _CELL_COLUMNS} | identity | defaults | cell.labels)
        frame = pd.DataFrame(rows, columns=[*_CELL_COLUMNS, *(self.manifest.defaults | defaults)])
        return frame.astype(dict.fromkeys(FIGURES, float))

    def _table(self, name: str) -> pd.DataFrame:
        known = set(self._damage.messages)
        table = read_table(self.folder, name, list(self.runs["run_id"]), self._damage).to_pandas()
        for run_id in self._damage.messages.keys() - known:
            warnings.warn(self._damage.messages[run_id], stacklevel=4)
        return table


_CELL_COLUMNS = ("run_id", "status", "error", "variant", "variant_keys", *FIGURES, "device")


def _as_planned(run: dict[str, Any]) -> PlannedCell:
    variant = run["variant"] if isinstance(run["variant"], str) else None
    return PlannedCell(run["run_id"], json.loads(run["labels"]), None, variant, tuple(json.loads(run["variant_keys"])))


def load_results(location: str | os.PathLike[str]) -> Results:
    """Open a results folder, local or such as `s3://bucket/sweep`. Anything left out is warned about."""
    results = Results(Folder(location))
    for note in results.notes:
        warnings.warn(note, stacklevel=2)
    return results
