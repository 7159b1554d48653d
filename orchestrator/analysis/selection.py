"""The cells that a filter leaves, with what a reader must be told about them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.cells import CellResult, load_cells
from orchestrator.analysis.matching import as_label, find_setting, matching_labels
from orchestrator.analysis.metric_values import MetricValues
from orchestrator.analysis.options import option_keys, option_labels
from orchestrator.store.contents import Contents
from orchestrator.store.results import Results, contents_of

Where = Mapping[str, Any]
"""A setting to a value, or to a list of values of which any may match."""


@dataclass(frozen=True)
class Selection:
    contents: Contents
    cells: list[CellResult]
    everything: list[CellResult]
    filters: dict[str, list[str]]
    """The labels that were asked for, by setting."""
    left_out: list[str]

    @property
    def notes(self) -> list[str]:
        return [*self.contents.notes, *self.left_out]

    @cached_property
    def figures(self) -> MetricValues:
        return MetricValues(self.contents, self.cells, self.everything)

    def key(self, typed: str) -> str:
        """The setting or option that a row, a column or a filter means."""
        return _key(self.contents, self.everything, typed)


def select(results: Results, where: Where | None = None) -> Selection:
    contents = contents_of(results)
    everything, left_out = load_cells(contents)
    wanted: dict[str, list[Any]] = {}
    for typed, value in (where or {}).items():
        several = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
        wanted.setdefault(_key(contents, everything, typed), []).extend(value if several else [value])
    cells, filters = everything, {}
    for key, values in wanted.items():
        found = [_having(everything, key, value) for value in values]
        filters[key] = list(dict.fromkeys(label for labels, _ in found for label in labels))
        allowed = set().union(*(members for _, members in found))
        cells = [cell for cell in cells if cell in allowed]
    if filters and not cells:
        raise InputError(f"no cell has {' and '.join(filter_phrases(filters))}")
    return Selection(contents, cells, everything, filters, left_out)


def filter_phrases(filters: Mapping[str, list[str]]) -> list[str]:
    return [f"{key}={' or '.join(labels) or '[]'}" for key, labels in filters.items()]


def _key(contents: Contents, cells: list[CellResult], typed: str) -> str:
    options = option_keys(cells) if "." in typed else []
    return find_setting(typed, [*contents.defaults, "defense", "attack", "seed", "variant", *options])


def _having(cells: list[CellResult], key: str, value: object) -> tuple[list[str], set[CellResult]]:
    if key == "variant":
        readings = [[cell.variant or "none" for cell in cells]]
    elif "." in key:
        readings = [option_labels(cells, key)]
    else:
        other = [cell.method if key == "defense" else cell.settings[key] for cell in cells]
        readings = [[cell.effective(key) for cell in cells], other]
    for reading in readings:
        if labels := matching_labels(value, reading):
            return labels, {cell for cell, label in zip(cells, reading, strict=True) if label in labels}
    raise unknown(f"{key} in these results:", as_label(value), set().union(*readings))
