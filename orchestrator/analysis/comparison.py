"""Differences from a baseline, paired by seed: runs with one seed share their split, start and batches."""

import math
from dataclasses import dataclass, replace

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.estimate import Estimate, estimate
from orchestrator.analysis.matching import as_label, find_setting, matching_labels, plainest
from orchestrator.analysis.pivot import WORST, Entry, Labels, Pivot, Place
from orchestrator.analysis.significance import LEVEL, Cases, PairedTests, holm


@dataclass(frozen=True)
class Difference:
    entry: Entry
    against: Entry
    margin: float | None
    """Half of a 95% interval, which allows for what the data chose."""
    p_value: float | None
    """Corrected for the other tests of its column."""

    @property
    def is_baseline(self) -> bool:
        return bool(self.entry.cells) and self.entry.place == self.against.place

    @property
    def estimate(self) -> Estimate | None:
        ours, theirs = self.entry.values, self.against.values
        return estimate([value - theirs[seed] for seed, value in ours.items() if seed in theirs])

    @property
    def interval(self) -> Estimate | None:
        found = self.estimate
        return None if self.is_baseline else found and replace(found, margin=self.margin)

    @property
    def leads(self) -> bool:
        """Against the best: it is the best, or cannot be told from it."""
        if not self.entry.estimate or _standing(self.entry) < _standing(self.against):
            return False
        return self.entry.estimate == self.against.estimate if self.p_value is None else self.p_value >= LEVEL


class Best:
    """Multiple comparisons with the best: a row is not the best if any rival beats it."""

    name = "best"

    def differences(self, pivot: Pivot) -> dict[Place, Difference]:
        if pivot.metric.higher_is_better is None:
            raise InputError(f"no row is best in {pivot.metric.name}: it does not say whether more is better")
        found: dict[Place, Difference] = {}
        for column in (*pivot.columns, WORST):
            differences = self._in_column([pivot.entry(row, column) for row in pivot.rows])
            found |= {(row, column): each for row, each in zip(pivot.rows, differences, strict=True)}
        return found

    def _in_column(self, entries: list[Entry]) -> list[Difference]:
        top = max(map(_standing, entries))
        rivals = [row for row, entry in enumerate(entries) if _standing(entry) == top]
        best = max(rivals, key=lambda row: entries[row].merit)
        tests = PairedTests([_cases(entry) for entry in entries])
        p_values = [
            len(rivals) * tests.p_differs(row, best)  # the oracle may also be better
            if entry.is_oracle and row not in rivals
            else tests.p_beaten(row, rivals)
            for row, entry in enumerate(entries)
        ]
        pairs = max(math.comb(sum(bool(entry.values) for entry in entries), 2), 1)
        return [
            Difference(entry, entries[best], tests.margin(row, best, pairs), None if row == best else p_value)
            for row, (entry, p_value) in enumerate(zip(entries, holm(p_values), strict=True))
        ]


def _standing(entry: Entry) -> tuple[bool, bool, bool]:
    """The oracle is no defence, and a worst case that lacks an attack would win by what it has not met."""
    return bool(entry.estimate), not entry.is_oracle, all(case.estimate for case in entry.cases)


def _cases(entry: Entry) -> Cases:
    cases = [case for case in entry.cases if case.estimate] or [entry]
    return [{seed: entry.metric.sign * value for seed, value in case.values.items()} for case in cases]


@dataclass(frozen=True)
class Named:
    """One value of a row or column setting. Each entry is compared with the one that differs only in this."""

    key: str
    label: str

    @property
    def name(self) -> str:
        return f"{self.key}={self.label}"

    def differences(self, pivot: Pivot) -> dict[Place, Difference]:
        found = {}
        for column in (*pivot.columns, WORST):
            pairs = [(pivot.entry(row, column), self._against(pivot, row, column)) for row in pivot.rows]
            tests = [PairedTests([_cases(entry), _cases(against)]) for entry, against in pairs]
            raw = [math.nan if a is b else test.p_differs(0, 1) for (a, b), test in zip(pairs, tests, strict=True)]
            for row, (entry, against), test, p_value in zip(pivot.rows, pairs, tests, holm(raw), strict=True):
                itself = entry.place == against.place
                found[row, column] = Difference(entry, against, test.margin(0, 1), None if itself else p_value)
        return found

    def _against(self, pivot: Pivot, row: Labels, column: Labels) -> Entry:
        """A baseline row brings its own worst case, which may lie in another column."""
        if self.key in pivot.row_keys:
            return pivot.entry(self._moved(pivot.row_keys, row), column)
        return pivot.entry(row, self._moved(pivot.column_keys, pivot.entry(row, column).place[1]))

    def _moved(self, keys: Labels, labels: Labels) -> Labels:
        return tuple(self.label if key == self.key else label for key, label in zip(keys, labels, strict=False))


Baseline = Best | Named


def find_baseline(typed: object, pivots: list[Pivot]) -> Baseline:
    """`typed` is `best`, a label of the rows, or `setting=value` for any setting of the rows or the columns."""
    places = [row + column for pivot in pivots for row, column in pivot.entries]
    value, keys = as_label(typed), pivots[0].row_keys
    labels = dict(zip(keys + pivots[0].column_keys, zip(*places, strict=True), strict=True))
    name, equals, rest = value.partition("=")
    if equals and "(" not in name and not any(value in labels[key] for key in keys):
        value, keys = rest, (find_setting(name, labels),)
    found = [Named(key, label) for key in keys for label in plainest(matching_labels(value, labels[key]))]
    if not found and value.strip().lower() == Best.name:
        return Best()
    if not found:
        raise unknown("baseline", value, {label for key in keys for label in labels[key]})
    if len(found) > 1:
        raise InputError(f"baseline {value!r} could mean several: {'; '.join(each.name for each in found)}")
    return found[0]
