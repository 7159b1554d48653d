"""The columns of a stored run that its cell decides, whatever comes of the training."""

import json
from typing import Any

from fl_core.ground.registry import Component, spec_of
from orchestrator.space.plan import Cell
from orchestrator.store.schema import AXES


def axes_of(cell: Cell) -> dict[str, Any]:
    values = {key: getattr(cell.settings, key) for key in AXES if key != "variant"}
    axes = {key: value.label if isinstance(value, Component) else value for key, value in values.items()}
    return axes | {"variant": cell.planned.variant}


def description_of(cell: Cell, origin: str) -> dict[str, Any]:
    return axes_of(cell) | {
        "rounds": cell.settings.rounds,
        "origin": origin,
        "config": json.dumps(spec_of(cell.settings, defaults=True)),
        "labels": json.dumps(cell.planned.labels),
        "variant_keys": json.dumps(cell.planned.variant_keys),
        "sources": json.dumps(cell.sources, sort_keys=True),
    }
