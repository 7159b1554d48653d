"""The list of a folder's planned cells."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.json_files import read_json, write_json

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
    reruns: dict[str, float] = field(default_factory=dict)
    """The `seconds` of the runs that a `--rerun` set out to replace. One that still has them is yet to be run."""

    def supersedes(self, sources: dict[str, str]) -> bool:
        return any(self.sources.get(key, value) != value for key, value in sources.items())

    def write(self, folder: Folder) -> None:
        plans = {key: list(map(_as_entry, getattr(self, key))) for key in ("cells", "earlier")}
        write_json(folder, MANIFEST, vars(self) | plans)

    @classmethod
    def read(cls, folder: Folder) -> "Manifest | None":
        return read_json(folder, MANIFEST, cls._parse, DamagedManifest, "; running the sweep again rewrites it")

    @classmethod
    def _parse(cls, document: dict[str, Any]) -> "Manifest":
        cells, earlier = (list(map(_as_cell, plan)) for plan in (document["cells"], document.get("earlier", ())))
        manifest = cls(**{**document, "cells": cells, "earlier": earlier})
        sections = (manifest.defaults, manifest.sources, manifest.space, manifest.reruns)
        if not all(isinstance(section, dict) for section in sections):
            raise TypeError("a section is not a mapping")
        return manifest


def _as_entry(cell: PlannedCell) -> dict[str, Any]:
    return {key: value for key in cell.__slots__ if (value := getattr(cell, key))}


def _as_cell(entry: dict[str, Any]) -> PlannedCell:
    return PlannedCell(**{"labels": {}, **entry, "variant_keys": tuple(entry.get("variant_keys", ()))})
