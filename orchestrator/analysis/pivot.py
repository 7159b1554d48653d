"""A table of entries, each of which holds one setting's seeds, or is the worst of several such."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cached_property

from orchestrator.analysis.cells import CellResult, grouped
from orchestrator.analysis.estimate import Estimate, estimate
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.wording import assignments

Labels = tuple[str, ...]
Place = tuple[Labels, Labels]
"""A row and a column."""

WORST: Labels = ()
"""The column of each row's worst case."""
WORST_CASE = "worst case"
MARKS = ("diverged", "failed", "stopped", "infeasible", "missing", "undefined")


@dataclass(frozen=True)
class Entry:
    place: Place
    cells: list[CellResult]
    """They differ only in the seed. There are none where nothing was planned."""
    metric: ShownMetric
    cases: tuple["Entry", ...] = ()
    """For a worst case, the entries that it is the worst of. The first gives it its place and cells."""

    @cached_property
    def values(self) -> dict[str, float]:
        """By seed. A run that blew up before it could report a figure counts as one that had."""
        metric = self.metric
        done = [cell for cell in self.cells if cell.done]
        known = {cell.seed: metric.values[cell.run_id] for cell in done if cell.run_id in metric.values}
        if not (known and metric.of_outcome):
            return known
        return {cell.seed: metric.worst for cell in done if cell.status == "diverged"} | known

    @cached_property
    def estimate(self) -> Estimate | None:
        return estimate(self.values.values())

    @property
    def merit(self) -> float:
        """The mean, turned so that more is better."""
        return self.metric.sign * self.estimate.mean if self.estimate else math.inf

    @cached_property
    def marks(self) -> dict[str, int]:
        """How many seeds did anything but complete with a value. `undefined` is a done run without one."""
        counts = Counter(cell.status for cell in self.cells)
        counts["undefined"] = sum(cell.done for cell in self.cells) - len(self.values)
        return {mark: counts[mark] for mark in MARKS if counts[mark]}

    @property
    def complete(self) -> bool:
        if self.cases and not self.values:
            return all(case.marks.keys() - {"diverged"} == {"undefined"} for case in self.cases)
        return all(0 < len(case.values) == len(case.cells) for case in self.cases or [self])

    @property
    def remarks(self) -> list[str]:
        """Such as `1 failed`, or just `failed` where that holds for every seed."""
        if self.cases and not self.values:
            return ["undefined" if self.complete else "incomplete"]
        marks = [mark if count == len(self.cells) else f"{count} {mark}" for mark, count in self.marks.items()]
        return marks + ["incomplete"] * bool(self.cases and not self.complete) if self.cells else ["not planned"]

    @property
    def is_oracle(self) -> bool:
        return any(cell.name("defense") == "oracle" for cell in self.cells)


@dataclass(frozen=True)
class Pivot:
    metric: ShownMetric
    row_keys: Labels
    column_keys: Labels
    worst_keys: Labels
    """Each entry is the worst over these."""
    rows: list[Labels]
    cases: list[Labels]
    """The labels of `column_keys` and `worst_keys`."""
    placed: dict[Place, list[CellResult]]
    """By row and case."""
    split: dict[str, str]
    """The settings that set this table apart from the others."""
    context: list[str] = field(default_factory=list)
    """The filter, and the notable settings that all its cells share."""
    remarks: list[str] = field(default_factory=list)
    """Sentences for its caption."""
    second: "Pivot | None" = None
    """The same cells by a metric that is shown beside the first, such as a backdoor's success."""

    def showing(self, metric: ShownMetric) -> "Pivot":
        return replace(self, metric=metric)

    @property
    def title(self) -> str:
        return assignments(self.split, self.split.values())

    @cached_property
    def columns(self) -> dict[Labels, list[Labels]]:
        """Each with its cases."""
        return grouped(self.cases, lambda case: case[: len(self.column_keys)])

    @cached_property
    def cells(self) -> list[CellResult]:
        return [cell for cells in self.placed.values() for cell in cells]

    @property
    def has_figures(self) -> bool:
        return any(cell.run_id in self.metric.values for cell in self.cells if cell.done)

    @cached_property
    def entries(self) -> dict[Place, Entry]:
        """Those with a planned cell."""
        if not self.worst_keys:
            return self._by_case
        places = dict.fromkeys((row, case[: len(self.column_keys)]) for row, case in self.placed)
        return {(row, column): self._worst(row, self.columns[column]) for row, column in places}

    def entry(self, row: Labels, column: Labels) -> Entry:
        if column == WORST:
            return self._worst_cases.get(row) or self._worst(row, self.cases)
        return self.entries.get((row, column)) or Entry((row, column), [], self.metric)

    @cached_property
    def _by_case(self) -> dict[Place, Entry]:
        return {place: Entry(place, cells, self.metric) for place, cells in self.placed.items()}

    @cached_property
    def _worst_cases(self) -> dict[Labels, Entry]:
        return {row: self._worst(row, self.cases) for row in self.rows}

    def _worst(self, row: Labels, cases: list[Labels]) -> Entry:
        cases = [case for case in cases if case not in self._without_the_figure] or cases
        entries = [self._by_case.get((row, case)) or Entry((row, case), [], self.metric) for case in cases]
        entries.sort(key=lambda entry: (entry.merit, "diverged" not in entry.marks))
        return Entry((row, entries[0].place[1][: len(self.column_keys)]), entries[0].cells, self.metric, (*entries,))

    @cached_property
    def _without_the_figure(self) -> set[Labels]:
        """A figure that an attack's runs do not have, such as a backdoor's under `none`, leaves no gap."""
        having = [entry for entry in self._by_case.values() if entry.values]
        empty = set(self.cases) - {entry.place[1] for entry in having}
        cells = [(case, cell) for (_, case), members in self.placed.items() if case in empty for cell in members]
        if self.metric.name.startswith("detection"):
            return empty - {case for case, cell in cells if cell.name("attack") != "none"}
        if "attack" not in self.column_keys + self.worst_keys:
            return set()
        # Where the runs that are done lack it, it is the attack's own figure only if their defences have it elsewhere.
        methods = {entry.cells[0].method for entry in having}
        return {case for case, cell in cells if cell.status == "completed" and cell.method in methods}
