"""The list of a folder's planned cells."""

import json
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

    def write(self, folder: Folder) -> None:
        cells = [{key: value for key in cell.__slots__ if (value := getattr(cell, key))} for cell in self.cells]
        document = {"format": FORMAT_VERSION, **vars(self), "cells": cells}
        folder.write(MANIFEST, json.dumps(document, ensure_ascii=False, default=str).encode())

    @classmethod
    def read(cls, folder: Folder) -> "Manifest | None":
        content = folder.read(MANIFEST)
        if content is None:
            return None
        try:
            document = json.loads(content)
            require_readable(document.pop("format"), folder.shown(MANIFEST))
            cells = [
                PlannedCell(**{"labels": {}, **cell, "variant_keys": tuple(cell.get("variant_keys", ()))})
                for cell in document["cells"]
            ]
            manifest = cls(**{**document, "cells": cells})
            if not all(isinstance(part, dict) for part in (manifest.defaults, manifest.sources, manifest.space)):
                raise TypeError("a section is not a mapping")
            return manifest
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise DamagedManifest(
                f"{folder.shown(MANIFEST)} is damaged ({error}); running the sweep again rewrites it"
            ) from None
