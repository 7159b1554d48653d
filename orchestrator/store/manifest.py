"""The list of a folder's planned cells."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from fl_core.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.schema import FORMAT_VERSION, require_readable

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
        document = {"format": FORMAT_VERSION, **vars(self), **plans}
        folder.write(MANIFEST, json.dumps(document, ensure_ascii=False, default=str).encode())

    @classmethod
    def read(cls, folder: Folder) -> "Manifest | None":
        content = folder.read(MANIFEST)
        if content is None:
            return None
        try:
            document = json.loads(content)
            require_readable(document.pop("format"), folder.shown(MANIFEST))
            cells, earlier = (list(map(_as_cell, plan)) for plan in (document["cells"], document.get("earlier", ())))
            manifest = cls(**{**document, "cells": cells, "earlier": earlier})
            sections = (manifest.defaults, manifest.sources, manifest.space, manifest.reruns)
            if not all(isinstance(section, dict) for section in sections):
                raise TypeError("a section is not a mapping")
            return manifest
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedManifest(
                f"{folder.shown(MANIFEST)} is damaged ({error}); running the sweep again rewrites it"
            ) from None


def _as_entry(cell: PlannedCell) -> dict[str, Any]:
    return {key: value for key in cell.__slots__ if (value := getattr(cell, key))}


def _as_cell(entry: dict[str, Any]) -> PlannedCell:
    return PlannedCell(**{"labels": {}, **entry, "variant_keys": tuple(entry.get("variant_keys", ()))})
