"""Differences from a baseline, paired by seed: runs with one seed share their split, start and batches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.estimate import Estimate, estimate, holm
from orchestrator.analysis.matching import as_label, find_setting, matching_labels
from orchestrator.analysis.pivot import Labels, Pivot, TableEntry

BEST = "best"
LEVEL = 0.05


@dataclass(frozen=True)
class Difference:
    entry: TableEntry
    against: TableEntry
    complete: bool = True
    """False where either side is a worst case that lacks a cell."""
    p_value: float | None = None
    """Of a paired t-test, corrected for the other comparisons of its column."""

    @property
    def is_baseline(self) -> bool:
        return self.entry is self.against

    @property
    def estimate(self) -> Estimate | None:
        ours, theirs = self.entry.values, self.against.values
        return estimate([value - theirs[seed] for seed, value in ours.items() if seed in theirs])


class Baseline(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def _uncorrected(self, pivot: Pivot, column: Labels | None) -> list[Difference]: ...

    def differences(self, pivot: Pivot) -> list[tuple[Difference, ...]]:
        """For each row: one for each column, and then one for the worst case."""
        columns = []
        for column in (*pivot.columns, None):
            found = self._uncorrected(pivot, column)
            estimates = [None if each.is_baseline else each.estimate for each in found]
            corrected = holm([each.p_value if each else None for each in estimates])
            columns.append([replace(each, p_value=p) for each, p in zip(found, corrected, strict=True)])
        return list(zip(*columns, strict=True))


class Best(Baseline):
    """In each column, the row with the best mean. The oracle is no defence, so it does not compete."""

    @property
    def name(self) -> str:
        return BEST

    def _uncorrected(self, pivot: Pivot, column: Labels | None) -> list[Difference]:
        cases = [pivot.worst_case(row) for row in pivot.rows]
        entries = [case.entry for case in cases] if column is None else [pivot.entry(row, column) for row in pivot.rows]
        whole = [not entry.lacks_a_case for entry in entries] if column else [case.complete for case in cases]

        def merit(index: int) -> tuple[bool, bool, bool, float]:
            entry, found = entries[index], entries[index].estimate
            # A worst case that lacks an attack would win by what it has not met.
            return bool(found), not is_oracle(entry), whole[index], pivot.metric.sign * found.mean if found else 0

        best = max(range(len(entries)), key=merit)
        return [
            Difference(entry, entries[best], own and whole[best]) for entry, own in zip(entries, whole, strict=True)
        ]


def is_oracle(entry: TableEntry) -> bool:
    return any(cell.settings["defense"] == "oracle" for cell in entry.cells)


def leading(pivot: Pivot) -> list[list[bool]]:
    """Laid out as `Baseline.differences`: the best entries, and those that cannot be told from the best."""

    def leads(each: Difference) -> bool:
        if not (each.estimate or (each.is_baseline and each.entry.estimate)):
            return False
        if is_oracle(each.entry) != is_oracle(each.against) or not (each.complete or each.is_baseline):
            return False
        return each.is_baseline or not (each.estimate and each.estimate.mean) or (each.p_value or 0) >= LEVEL

    return [list(map(leads, row)) for row in Best().differences(pivot)]


@dataclass(frozen=True)
class Named(Baseline):
    """One value of a row or column setting. Each entry is compared with the one that differs only in this."""

    key: str
    label: str

    @property
    def name(self) -> str:
        return f"{self.key}={self.label}"

    def _uncorrected(self, pivot: Pivot, column: Labels | None) -> list[Difference]:
        if column is None:
            return [self._worst_difference(pivot, row) for row in pivot.rows]
        return [self._difference(pivot, row, column) for row in pivot.rows]

    def _difference(self, pivot: Pivot, row: Labels, column: Labels) -> Difference:
        against = pivot.entry(self._moved(pivot.row_keys, row), self._moved(pivot.column_keys, column))
        return Difference(pivot.entry(row, column), against)

    def _worst_difference(self, pivot: Pivot, row: Labels) -> Difference:
        """Against the baseline's own worst case, which may lie in another column."""
        ours = pivot.worst_case(row)
        if self.key in pivot.column_keys and ours.column:
            return Difference(ours.entry, self._difference(pivot, row, ours.column).against, ours.complete)
        theirs = pivot.worst_case(self._moved(pivot.row_keys, row))
        return Difference(ours.entry, theirs.entry, ours.complete and theirs.complete)

    def _moved(self, keys: Labels, place: Labels) -> Labels:
        return tuple(self.label if key == self.key else label for key, label in zip(keys, place, strict=True))


def find_baseline(typed: object, pivots: list[Pivot]) -> Baseline:
    """`typed` is `best`, a label of the rows, or `setting=value` for any setting of the rows or the columns."""
    labels: dict[str, list[str]] = {}
    for pivot in pivots:
        for keys, places in ((pivot.row_keys, pivot.rows), (pivot.column_keys, pivot.columns)):
            for position, key in enumerate(keys):
                labels.setdefault(key, []).extend(place[position] for place in places)
    value, keys = as_label(typed), pivots[0].row_keys
    name, equals, rest = value.partition("=")
    if equals and "(" not in name and not any(value in labels[key] for key in keys):
        value, keys = rest, (find_setting(name, labels),)
    found = [Named(key, label) for key in keys for label in matching_labels(value, labels[key])]
    if not found and value.strip().lower() == BEST:
        return Best()
    if not found:
        raise unknown("baseline", value, {label for key in keys for label in labels[key]})
    if len(found) > 1:
        choices = "; ".join(baseline.name for baseline in found)
        raise InputError(f"baseline {value!r} could mean several: {choices}")
    return found[0]
