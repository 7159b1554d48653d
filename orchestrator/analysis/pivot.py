"""Cells laid out in rows and columns, so that an entry holds one setting's seeds and nothing else."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fl_core.ground.errors import InputError
from orchestrator.analysis.cells import CellResult, grouped, reader, varies, varying_keys
from orchestrator.analysis.estimate import Estimate, estimate
from orchestrator.analysis.matching import number
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.options import with_options
from orchestrator.analysis.selection import Selection, filter_phrases

Labels = tuple[str, ...]
Reader = Callable[[CellResult], str]

MARKS = ("diverged", "failed", "stopped", "infeasible", "missing", "undefined")
_BY_VARIANT = "(set by the variant)"
_ALWAYS_STATED = ("dataset", "clients", "byzantine", "rounds")


@dataclass(frozen=True)
class TableEntry:
    """The cells at one place. They differ only in the seed; there are none where nothing was planned."""

    cells: list[CellResult]
    metric: ShownMetric
    among: tuple[list[CellResult], ...] = ()
    """Where it is the worst over some setting: the cells for each value of that."""

    @classmethod
    def worst_among(cls, among: Iterable[list[CellResult]], metric: ShownMetric) -> "TableEntry":
        entries = [cls(cells, metric) for cells in among]
        worst = min(entries, key=lambda each: metric.sign * each.estimate.mean if each.estimate else math.inf)
        return cls(worst.cells, metric, tuple(entry.cells for entry in entries))

    def showing(self, metric: ShownMetric) -> "TableEntry":
        return self.worst_among(self.among, metric) if self.among else TableEntry(self.cells, metric)

    @property
    def lacks_a_case(self) -> bool:
        """A value of that setting has no run, or not all of its seeds."""
        return any(not cells or not all(cell.done for cell in cells) for cells in self.among)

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

    @cached_property
    def marks(self) -> dict[str, int]:
        """How many seeds did anything but complete with a value. `undefined` is a done run without one."""
        counts = Counter(cell.status for cell in self.cells)
        counts["undefined"] = sum(cell.done for cell in self.cells) - len(self.values)
        return {mark: counts[mark] for mark in MARKS if counts[mark]}

    @property
    def complete(self) -> bool:
        return 0 < len(self.values) == len(self.cells) and not self.lacks_a_case


@dataclass(frozen=True)
class WorstCase:
    """The entry of a row whose mean is worst."""

    column: Labels | None
    entry: TableEntry
    complete: bool


@dataclass(frozen=True)
class Pivot:
    metric: ShownMetric
    row_keys: Labels
    column_keys: Labels
    rows: list[Labels]
    columns: list[Labels]
    entries: dict[tuple[Labels, Labels], TableEntry]
    split: dict[str, str]
    """The settings that set this table apart from the others."""
    context: list[str]
    """The filter, and the notable settings that all its cells share."""
    remarks: list[str] = field(default_factory=list)
    """Sentences for its caption."""
    second: "Pivot | None" = None
    """The same cells by a metric that is shown beside the first, such as a backdoor's success."""

    def worst_over(self, keys: Labels) -> "Pivot":
        """Without those keys, which end `column_keys`. Each entry is the worst over their values."""
        kept = len(self.column_keys) - len(keys)
        wide = grouped(self.columns, lambda column: column[:kept])
        entries = {
            (row, column): TableEntry.worst_among([self.entry(row, each).cells for each in members], self.metric)
            for row in self.rows
            for column, members in wide.items()
        }
        return replace(self, column_keys=self.column_keys[:kept], columns=list(wide), entries=entries)

    def showing(self, metric: ShownMetric) -> "Pivot":
        entries = {place: entry.showing(metric) for place, entry in self.entries.items()}
        return replace(self, metric=metric, entries=entries)

    @property
    def has_figures(self) -> bool:
        return any(entry.values for entry in self.entries.values())

    @property
    def title(self) -> str:
        return ", ".join(f"{key}={label}" for key, label in self.split.items())

    @cached_property
    def cells(self) -> list[CellResult]:
        return [cell for entry in self.entries.values() for cells in entry.among or [entry.cells] for cell in cells]

    @property
    def devices(self) -> list[str]:
        used = {cell.device for cell in self.cells if cell.done and cell.device}
        return sorted({device for names in used for device in names.split(" + ")})

    def entry(self, row: Labels, column: Labels) -> TableEntry:
        return self.entries.get((row, column)) or TableEntry([], self.metric)

    def worst_case(self, row: Labels) -> WorstCase:
        entries = {column: self.entry(row, column) for column in self._applicable_columns}
        means = {
            column: (self.metric.sign * entry.estimate.mean, "diverged" not in entry.marks)
            for column, entry in entries.items()
            if entry.estimate
        }
        if not means:
            undefined = all(entry.marks.keys() - {"diverged"} == {"undefined"} for entry in entries.values())
            return WorstCase(None, TableEntry([], self.metric), undefined)
        column = min(means, key=means.__getitem__)
        return WorstCase(column, entries[column], all(entry.complete for entry in entries.values()))

    @cached_property
    def _applicable_columns(self) -> list[Labels]:
        """A figure that an attack's runs do not have, such as a backdoor's under `none`, leaves no gap."""
        by_column = grouped(self.entries.items(), lambda item: item[0][1])
        applies = [column for column in self.columns if self._applies([entry for _, entry in by_column[column]])]
        return applies or self.columns

    def _applies(self, entries: list[TableEntry]) -> bool:
        if any(entry.values for entry in entries):
            return True
        cells = [cell for entry in entries for cell in entry.cells]
        if self.metric.name.startswith("detection"):
            return any(cell.settings["attack"] != "none" for cell in cells)
        # Where the runs that are done lack it, it is the attack's own figure only if their defences have it elsewhere.
        lacking = {cell.method for cell in cells if cell.status == "completed"}
        having = {entry.cells[0].method for entry in self.entries.values() if entry.values}
        return not (lacking & having if "attack" in self.column_keys else False)


def pivots(selection: Selection, rows: Sequence[str], columns: Sequence[str], metric: ShownMetric) -> list[Pivot]:
    """One for each combination of the settings that vary and are neither rows, columns nor the seed."""
    row_keys, column_keys = (tuple(map(selection.key, axis)) for axis in (rows, columns))
    axes = (*row_keys, *column_keys)
    if not row_keys or not column_keys:
        raise InputError("rows and columns each need at least one setting")
    if repeated := [key for key in axes if axes.count(key) > 1]:
        raise InputError(
            f"{repeated[0]} is used twice: rows are {', '.join(row_keys)}, columns {', '.join(column_keys)}"
        )
    if not (cells := with_options(selection.cells, axes)):
        return []
    read = _readers(cells, axes)
    splitting = _splitting(cells, axes, read)
    order = {key: _order(map(reading, cells)) for key, reading in ({k: read[k] for k in axes} | splitting).items()}

    def in_order(places: Iterable[Labels], keys: Iterable[str]) -> list[Labels]:
        ranks = [order[key] for key in keys]
        return sorted(set(places), key=lambda place: [r[label] for r, label in zip(ranks, place, strict=True)])

    def place(cell: CellResult) -> tuple[Labels, Labels]:
        return tuple(read[key](cell) for key in row_keys), tuple(read[key](cell) for key in column_keys)

    groups = grouped(cells, lambda cell: tuple(reading(cell) for reading in splitting.values()))
    _share_followers(groups, list(splitting))
    made = []
    for labels in in_order(groups, splitting):
        entries = {at: _entry(members, metric) for at, members in grouped(groups[labels], place).items()}
        made.append(
            Pivot(
                metric,
                row_keys,
                column_keys,
                in_order((row for row, _ in entries), row_keys),
                in_order((column for _, column in entries), column_keys),
                entries,
                dict(zip(splitting, labels, strict=True)),
                _context(selection, groups[labels], {*axes, *splitting}),
            )
        )
    return made


def _readers(cells: list[CellResult], axes: Labels) -> dict[str, Reader]:
    """A variant stands in for the defence, unless it is an axis of its own."""
    read = {key: reader(cells, key) for key in cells[0].settings}
    if "variant" in axes:
        return read | {"variant": lambda cell: cell.variant or "none"}
    return read | {"defense": lambda cell: cell.method}


def _splitting(cells: list[CellResult], axes: Labels, read: dict[str, Reader]) -> dict[str, Reader]:
    def unless_named(key: str, free: list[CellResult]) -> Reader:
        reading = reader(free, key)
        return lambda cell: _BY_VARIANT if key in cell.named else reading(cell)

    splitting, varying = {}, varying_keys(cells)
    for key in (key for key in read if key not in (*axes, "seed")):
        if key == "defense" and "variant" not in axes:
            if len({cell.method for cell in cells}) > 1:
                splitting[key] = read[key]
        elif key in varying and varies(free := [cell for cell in cells if key not in cell.named], key):
            splitting[key] = unless_named(key, free)
    return splitting


def _share_followers(groups: dict[Labels, list[CellResult]], keys: list[str]) -> None:
    """At f = 3, `assumed_byzantine=none` is also the cell of the table for `assumed_byzantine=3`."""
    for index, key in enumerate(keys):
        for labels in [labels for labels in groups if labels[index] == "none"]:
            for cell in groups[labels]:
                fixed = (*labels[:index], cell.effective(key), *labels[index + 1 :])
                if cell.settings[key] != cell.effective(key) and fixed in groups:
                    groups[fixed].append(cell)


def _order(labels: Iterable[str]) -> dict[str, int]:
    """Numbers ascend, and names keep the order of the plan."""
    distinct = list(dict.fromkeys(labels))
    distinct.sort(key=lambda label: (0, 0) if (value := number(label)) is None else (1, value))
    return {label: rank for rank, label in enumerate(distinct)}


def _entry(cells: list[CellResult], metric: ShownMetric) -> TableEntry:
    """Refuses to average unlike cells, which only a label that imitates another's name can bring together."""
    first = cells[0]
    if varying_keys(cells) not in ([], ["seed"]) or len({cell.seed for cell in cells}) < len(cells):
        raise InputError(f"different cells share the name {first.method!r}: rename that variant")
    return TableEntry(cells, metric)


def _context(selection: Selection, cells: list[CellResult], shown: set[str]) -> list[str]:
    defaults = selection.contents.manifest.defaults
    if any(cell.variant for cell in cells):  # its label may not say which defence it is
        shown = shown - {"defense"}
    shared = {
        key: [label]
        for key, label in cells[0].settings.items()
        if key not in shown
        and (key in (*_ALWAYS_STATED, "defense", "attack") or label != defaults.get(key, "default"))
        and all(cell.settings[key] == label for cell in cells)
    }
    filters = {key: labels for key, labels in selection.filters.items() if key not in shared}
    return [*filter_phrases(shared), *(f"only {phrase}" for phrase in filter_phrases(filters))]
