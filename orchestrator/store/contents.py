"""What a results folder holds, read once. `Results` shows it as pandas tables, and analysis uses it as it is."""

import json
from collections import defaultdict
from functools import cached_property
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.label_parser import parse_label
from orchestrator.store.manifest import DamagedManifest, Manifest, PlannedCell
from orchestrator.store.recovery import from_config, from_label
from orchestrator.store.schema import AXES, SCHEMAS
from orchestrator.store.table_files import Damage, TableFiles
from orchestrator.store.values import Label, Piece, Value

Run = dict[str, Any]
"""A row of `runs`, without the bulky `config`."""


class Contents:
    """The runs that were in a folder when it was opened, which may be while a sweep writes to it."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.damage = Damage()
        self._notes: list[str] = []
        try:
            manifest = self._read_manifest()
            files = TableFiles(folder, "runs", self.damage)
        except OSError as error:
            raise InputError(f"cannot read {folder}: {error}") from None
        if manifest is None and not (files.run_ids or files.damaged_packs):
            raise InputError(f"{folder} holds no results: give the folder that `tailorbench run` wrote to")
        self.manifest = manifest or Manifest()
        stored = sorted(files.run_ids)
        for table in SCHEMAS.keys() - {"runs"}:
            TableFiles(folder, table, self.damage).check(stored)
        self.table = files.read([run_id for run_id in stored if run_id not in self.damage.messages])
        """The rows of `runs` that can be read, superseded ones too."""
        self.info = files.info
        columns = {name: self.table[name].to_pylist() for name in self.table.column_names if name != "config"}
        rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        whole = {run["run_id"]: run for run in sorted(rows, key=lambda run: run["run_id"])}
        self.superseded = self.manifest.superseded_among(whole)
        self.runs: dict[str, Run] = {run_id: run for run_id, run in whole.items() if run_id not in self.superseded}
        if self.superseded:
            self._notes.append(
                f"{len(self.superseded)} stored run(s) are left out: "
                "a plug-in, a data file or a revision has changed since"
            )
        if owed := self.manifest.awaiting_rerun({run_id: self.info[run_id] for run_id in self.runs}):
            self._notes.append(
                f"{len(owed)} run(s) are older than an unfinished --rerun; running the sweep redoes them"
            )

    @property
    def notes(self) -> list[str]:
        return [*self._notes, *self.damage.notes]

    @cached_property
    def trials(self) -> list[Run]:
        """The runs of a search that no grid holds."""
        cells = {cell.run_id for cell in self.cells}
        return [run for run_id, run in self.runs.items() if run_id not in cells]

    @cached_property
    def cells(self) -> list[PlannedCell]:
        """The planned cells in their order, then those of earlier plans. Trials of a search are left out."""
        manifest = self.manifest
        unlisted = (run for run_id, run in self.runs.items() if run_id not in manifest.listed)
        others = [as_planned(run) for run in unlisted if run["origin"] == "grid"]
        # Undoing an edit makes older runs current again, in place of the ones that were planned since.
        revived = {cell.place for cell in others}
        earlier = [cell for cell in manifest.earlier if cell.run_id in self.runs or cell.place not in revived]
        return [*manifest.cells, *earlier, *others]

    @cached_property
    def defaults(self) -> dict[str, str]:
        """Every setting, with its default label, or `default` where no manifest gives that."""
        known = self.manifest.defaults
        return known | {key: "default" for cell in self.cells for key in cell.labels if key not in known}

    @cached_property
    def settings(self) -> list[dict[str, str]]:
        """Every setting of each of `cells`, as a `Label`, and in one order."""
        # With no manifest to give the defaults, a run's own columns do.
        defaults = self.defaults | {key: "default" for key in ("defense", "attack", "seed") if key not in self.defaults}
        unknown = [key for key, label in defaults.items() if label == "default" and key in (*AXES, "rounds")]
        written = []
        for cell in self.cells:
            run = self.runs.get(cell.run_id)
            own = {key: str(run[key]).removesuffix(".0") for key in unknown} if run else {}
            written.append(own | cell.labels if own else cell.labels)
        labels = self._typed(defaults, written)
        base: dict[str, str] = {key: labels[key, text] for key, text in defaults.items()}
        return [base | {pair[0]: labels[pair] for pair in given.items()} for given in written]

    def _typed(self, defaults: dict[str, str], written: list[dict[str, str]]) -> dict[tuple[str, str], Label]:
        """Each label's value: the manifest's, or else that in a stored run's `config`, or else what its text says."""
        stored = self.manifest.values
        pairs = set(defaults.items()).union(*(given.items() for given in written))
        values = {(key, text): stored[key][text] for key, text in pairs if text in stored.get(key, ())}
        if lacking := pairs - values.keys():
            positions = {run_id: position for position, run_id in enumerate(self.table["run_id"].to_pylist())}
            for cell, given in zip(self.cells, written, strict=True):
                if cell.run_id in self.runs and (found := lacking.intersection((defaults | given).items())):
                    config = json.loads(self.table["config"][positions[cell.run_id]].as_py() or "{}")
                    for key, text in found:
                        if key in config:
                            values[key, text] = from_config(config[key], parse_label(text))
                    lacking -= found
        seen: dict[str, dict[str, Value]] = defaultdict(dict)
        for value in values.values():
            if isinstance(value, Piece):
                seen[value.name] |= value.defaults
        values |= {(key, text): from_label(parse_label(text), seen) for key, text in pairs - values.keys()}
        return {pair: Label.of(value, pair[1]) for pair, value in values.items()}

    def _read_manifest(self) -> Manifest | None:
        try:
            return Manifest.read(self.folder)
        except DamagedManifest as error:
            self._notes.append(f"{error}. Until then, missing cells and superseded runs cannot be marked")
            return Manifest()


def as_planned(run: Run) -> PlannedCell:
    keys = tuple(json.loads(run["variant_keys"]))
    return PlannedCell(run["run_id"], json.loads(run["labels"]), None, run["variant"], keys)
