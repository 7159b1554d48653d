"""The list of a folder's planned cells."""

import json
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json, write_json
from orchestrator.store.migration import CHANGED_SETTINGS, RELABELLED_IN, migrated, migrated_label, migrated_labels
from orchestrator.store.run_info import RunInfo, format_1_attempt
from orchestrator.store.values import Value, from_json

CORRECTION = "correction:"
"""Starts the key in `sources` that gives a corrected result its new id."""
MANIFEST = "manifest.json"


class DamagedManifest(InputError):
    pass


@dataclass(frozen=True, slots=True)
class PlannedCell:
    run_id: str
    labels: dict[str, str]
    """The settings that differ from their defaults, as results show them."""
    infeasible: str | None = None
    variant: str | None = None
    variant_keys: tuple[str, ...] = ()
    """The settings that the space's variants set, and which the variant's label therefore stands for."""

    @property
    def place(self) -> Hashable:
        """The same for equal settings, whatever the code and data behind them."""
        return frozenset(self.labels.items())


@dataclass(frozen=True)
class Manifest:
    name: str = ""
    cells: list[PlannedCell] = field(default_factory=list)
    defaults: dict[str, str] = field(default_factory=dict)
    """Every setting's default label, so that results can be read without the registry."""
    sources: dict[str, str] = field(default_factory=dict)
    """The current revision or content hash of all that runs here depend on. A run that differs is superseded."""
    space: dict[str, Any] = field(default_factory=dict)
    """The search space as it was run, with `--set` applied."""
    earlier: list[PlannedCell] = field(default_factory=list)
    """The cells of past plans whose runs tables still show."""
    reruns: dict[str, str] = field(default_factory=dict)
    """The attempt of each run that a `--rerun` set out to replace. One that is still stored is yet to be run."""
    values: dict[str, dict[str, Value]] = field(default_factory=dict)
    """By setting, the typed value behind each label."""
    corrected: list[str] = field(default_factory=list)
    """The ids that planned cells had before a correction. They stay superseded when the plan changes."""

    @cached_property
    def listed(self) -> set[str]:
        return {cell.run_id for cell in (*self.cells, *self.earlier)}

    def supersedes(self, sources: dict[str, str]) -> bool:
        return any(self.sources.get(key, value) != value for key, value in sources.items())

    def superseded_among(self, runs: Mapping[str, Mapping[str, Any]]) -> set[str]:
        """The runs whose sources are out of date, or whose settings are planned under another id."""
        outdated = {text for text in {run["sources"] for run in runs.values()} if self.supersedes(json.loads(text))}
        stale = {run_id for run_id, run in runs.items() if run["sources"] in outdated} | (runs.keys() & self.corrected)
        if unlisted := runs.keys() - stale - self.listed:
            # An earlier plan's cell gives way to an older run, which undoing an edit has made current again.
            plans = (*self.cells, *(cell for cell in self.earlier if cell.run_id in runs))
            taken = {cell.place for cell in plans if cell.run_id not in stale}
            stale |= {run_id for run_id in unlisted if frozenset(json.loads(runs[run_id]["labels"]).items()) in taken}
        return stale | _uncorrected({run_id: run for run_id, run in runs.items() if run_id not in stale})

    def awaiting_rerun(self, stored: Mapping[str, RunInfo]) -> dict[str, str]:
        """Those of the stored runs that a `--rerun` set out to replace, and has not."""
        return {
            key: attempt for key, attempt in self.reruns.items() if key in stored and stored[key].attempt == attempt
        }

    def write(self, folder: Folder) -> None:
        plans = {"cells": list(map(_as_entry, self.cells)), "earlier": list(map(_as_entry, self.earlier))}
        write_json(folder, MANIFEST, asdict(replace(self, cells=[], earlier=[])) | plans)

    @classmethod
    def read(cls, folder: Folder) -> "Manifest | None":
        return read_json(folder, MANIFEST, cls._parse, DamagedManifest, "; running the sweep again rewrites it")

    @classmethod
    def _parse(cls, document: dict[str, Any], version: int) -> "Manifest":
        if version == 1:
            reruns = {run_id: format_1_attempt(seconds) for run_id, seconds in document.get("reruns", {}).items()}
            document |= {"reruns": reruns, "values": {}}
        cells, earlier = (list(map(_as_cell, plan)) for plan in (document["cells"], document.get("earlier", ())))
        values = {
            key: {label: from_json(value) for label, value in known.items()}
            for key, known in document["values"].items()
        }
        manifest = cls(**{**document, "cells": cells, "earlier": earlier, "values": values})
        sections = (manifest.defaults, manifest.sources, manifest.space, manifest.reruns)
        if not all(isinstance(section, dict) for section in sections) or not isinstance(manifest.corrected, list):
            raise TypeError("a section has the wrong shape")
        return manifest._relabelled() if version < RELABELLED_IN else manifest

    def _relabelled(self) -> "Manifest":
        cells, earlier = (
            [replace(cell, labels=migrated_labels(cell.labels)) for cell in plan] for plan in (self.cells, self.earlier)
        )
        values = {
            key: {migrated_label(label): migrated(value) for label, value in known.items()}
            for key, known in self.values.items()
        }
        return replace(self, cells=cells, earlier=earlier, values=values, defaults=self.defaults | CHANGED_SETTINGS)


def _uncorrected(runs: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """The runs that lack a correction which another seed of the same settings has."""
    if not any(CORRECTION in text for text in {run["sources"] for run in runs.values()}):
        return set()
    seeds: dict[Hashable, dict[str, set[str]]] = defaultdict(dict)
    for run_id, run in runs.items():
        settings = frozenset(item for item in json.loads(run["labels"]).items() if item[0] != "seed")
        seeds[settings][run_id] = {key for key in json.loads(run["sources"]) if key.startswith(CORRECTION)}
    needed = [(same, set().union(*same.values())) for same in seeds.values()]
    return {run_id for same, corrections in needed for run_id, own in same.items() if own != corrections}


def _as_entry(cell: PlannedCell) -> dict[str, Any]:
    return {key: value for key in cell.__slots__ if (value := getattr(cell, key))}


def _as_cell(entry: dict[str, Any]) -> PlannedCell:
    return PlannedCell(**{"labels": {}, **entry, "variant_keys": tuple(entry.get("variant_keys", ()))})
