"""Differences from a baseline, paired by seed: runs with one seed share their split, start and batches."""

from dataclasses import dataclass

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.estimate import Estimate, estimate
from orchestrator.analysis.matching import as_label, find_setting, matching_labels
from orchestrator.analysis.pivot import Labels, Pivot, TableEntry


@dataclass(frozen=True)
class Difference:
    entry: TableEntry
    against: TableEntry
    complete: bool = True
    """False where either side is a worst case that lacks a cell."""

    @property
    def is_baseline(self) -> bool:
        return self.entry is self.against

    @property
    def estimate(self) -> Estimate | None:
        ours, theirs = self.entry.values, self.against.values
        return estimate([value - theirs[seed] for seed, value in ours.items() if seed in theirs])


@dataclass(frozen=True)
class Baseline:
    """One value of a row or column setting. Each entry is compared with the one that differs only in this."""

    key: str
    label: str

    def difference(self, pivot: Pivot, row: Labels, column: Labels) -> Difference:
        against = pivot.entry(self._moved(pivot.row_keys, row), self._moved(pivot.column_keys, column))
        return Difference(pivot.entry(row, column), against)

    def worst_difference(self, pivot: Pivot, row: Labels) -> Difference:
        """Against the baseline's own worst case, which may lie in another column."""
        ours = pivot.worst_case(row)
        if self.key in pivot.column_keys and ours.column:
            return Difference(ours.entry, self.difference(pivot, row, ours.column).against, ours.complete)
        theirs = pivot.worst_case(self._moved(pivot.row_keys, row))
        return Difference(ours.entry, theirs.entry, ours.complete and theirs.complete)

    def _moved(self, keys: Labels, place: Labels) -> Labels:
        return tuple(self.label if key == self.key else label for key, label in zip(keys, place, strict=True))


def find_baseline(typed: object, pivots: list[Pivot]) -> Baseline:
    """`typed` is a label of the rows, or `setting=value` for any setting of the rows or the columns."""
    labels: dict[str, list[str]] = {}
    for pivot in pivots:
        for keys, places in ((pivot.row_keys, pivot.rows), (pivot.column_keys, pivot.columns)):
            for position, key in enumerate(keys):
                labels.setdefault(key, []).extend(place[position] for place in places)
    value, keys = as_label(typed), pivots[0].row_keys
    name, equals, rest = value.partition("=")
    if equals and "(" not in name and not any(value in labels[key] for key in keys):
        value, keys = rest, (find_setting(name, labels),)
    found = [Baseline(key, label) for key in keys for label in matching_labels(value, labels[key])]
    if not found:
        raise unknown("baseline", value, {label for key in keys for label in labels[key]})
    if len(found) > 1:
        choices = "; ".join(f"{baseline.key}={baseline.label}" for baseline in found)
        raise InputError(f"baseline {value!r} could mean several: {choices}")
    return found[0]
