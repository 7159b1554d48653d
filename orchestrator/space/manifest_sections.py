"""What a manifest says about a plan beyond its cells, so that results can be read without the registry."""

from itertools import combinations
from typing import Any

from fl_core.ground.registry import Component, label_of
from fl_core.settings import Settings
from orchestrator.space.identity import run_id
from orchestrator.space.plan import Cell
from orchestrator.store.manifest import CORRECTION
from orchestrator.store.values import Piece, Value


def typed_values(cells: list[Cell], earlier: dict[str, dict[str, Value]]) -> dict[str, dict[str, Value]]:
    """By setting, the value behind each label: the defaults', the cells', and those of earlier plans."""
    values = {key: {label_of(value): _typed(value)} for key, value in Settings()}
    for cell in cells:
        for key, label in cell.planned.labels.items():
            if label not in values[key]:
                values[key][label] = _typed(getattr(cell.settings, key))
    return {key: earlier.get(key, {}) | values.get(key, {}) for key in earlier | values}


def corrected_ids(cells: list[Cell]) -> set[str]:
    """The ids that the cells had before any of their corrections."""
    ids = set()
    for cell in cells:
        corrections = [key for key in cell.sources if key.startswith(CORRECTION)]
        for count in range(1, len(corrections) + 1):
            for lacking in combinations(corrections, count):
                ids.add(run_id(cell.settings, {key: text for key, text in cell.sources.items() if key not in lacking}))
    return ids


def _typed(value: Any) -> Value:
    if isinstance(value, Component):
        fields = type(value).model_fields.items()
        defaults = {
            key: field.get_default(call_default_factory=True) for key, field in fields if not field.is_required()
        }
        parts = ({key: _typed(option) for key, option in part.items()} for part in (value.changed(), defaults))
        return Piece(value.name, *parts)
    if isinstance(value, tuple):
        return tuple(map(_typed, value))
    return value if value is None or isinstance(value, bool | int | float | str) else label_of(value)
