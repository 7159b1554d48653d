"""Cells laid out in rows and columns, so that an entry holds one setting's seeds and nothing else."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from fl_core.ground.errors import InputError
from orchestrator.analysis.cells import Cell, grouped, reader, varies
from orchestrator.analysis.estimate import Estimate, estimate
from orchestrator.analysis.matching import find_setting, number
from orchestrator.analysis.metrics import Metric
from orchestrator.analysis.selection import Selection, filter_phrases

Labels = tuple[str, ...]
Reader = Callable[[Cell], str]

MARKS = ("diverged", "failed", "stopped", "infeasible", "missing", "undefined")
_BY_VARIANT = "(set by the variant)"
_ALWAYS_STATED = ("dataset", "clients", "byzantine", "rounds")


@dataclass(frozen=True)
class Entry:
    """The cells at one place. They differ only in the seed; there are none where nothing was planned."""

    cells: list[Cell]
    metric: Metric

    @cached_property
    def values(self) -> dict[str, float]:
        name = self.metric.name
        return {cell.seed: cell.figures[name] for cell in self.cells if name in cell.figures}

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
        return 0 < len(self.values) == len(self.cells)


@dataclass(frozen=True)
class WorstCase:
    """The entry of a row whose mean is worst."""

    column: Labels | None
    entry: Entry
    complete: bool


@dataclass(frozen=True)
class Pivot:
    metric: Metric
    row_keys: Labels
    column_keys: Labels
    rows: list[Labels]
    columns: list[Labels]
    entries: dict[tuple[Labels, Labels], Entry]
    split: dict[str, str]
    """The settings that set this table apart from the others."""
    context: list[str]
    """The filter, and the notable settings that all its cells share."""

    @property
    def title(self) -> str:
        return ", ".join(f"{key}={label}" for key, label in self.split.items())

    @cached_property
    def cells(self) -> list[Cell]:
        return [cell for entry in self.entries.values() for cell in entry.cells]

    @property
    def devices(self) -> list[str]:
        used = {cell.device for cell in self.cells if cell.done and cell.device}
        return sorted({device for names in used for device in names.split(" + ")})

    def entry(self, row: Labels, column: Labels) -> Entry:
        return self.entries.get((row, column)) or Entry([], self.metric)

    def worst_case(self, row: Labels) -> WorstCase:
        entries = {column: self.entry(row, column) for column in self._applicable_columns}
        sign = 1 if self.metric.higher_is_better else -1
        means = {column: sign * entry.estimate.mean for column, entry in entries.items() if entry.estimate}
        if not means:
            undefined = all(entry.marks.keys() - {"diverged"} == {"undefined"} for entry in entries.values())
            return WorstCase(None, Entry([], self.metric), undefined)
        column = min(means, key=means.__getitem__)
        return WorstCase(column, entries[column], all(entry.complete for entry in entries.values()))

    @cached_property
    def _applicable_columns(self) -> list[Labels]:
        """With no attacker there is nothing to detect, so such a column leaves no gap in a worst case."""
        if not self.metric.name.startswith("detection"):
            return self.columns
        attacked = {
            column
            for (_, column), entry in self.entries.items()
            if entry.values or any(cell.settings["attack"] != "none" for cell in entry.cells)
        }
        return [column for column in self.columns if column in attacked]


def pivots(selection: Selection, rows: Sequence[str], columns: Sequence[str], metric: Metric) -> list[Pivot]:
    """One for each combination of the settings that vary and are neither rows, columns nor the seed."""
    row_keys, column_keys = (tuple(find_setting(key, selection.keys) for key in axis) for axis in (rows, columns))
    axes = (*row_keys, *column_keys)
    if not row_keys or not column_keys:
        raise InputError("rows and columns each need at least one setting")
    if repeated := [key for key in axes if axes.count(key) > 1]:
        raise InputError(
            f"{repeated[0]} is used twice: rows are {', '.join(row_keys)}, columns {', '.join(column_keys)}"
        )
    if not (cells := selection.cells):
        return []
    read = _readers(cells, axes)
    splitting = _splitting(cells, axes, read)
    order = {key: _order(map(reading, cells)) for key, reading in (read | splitting).items()}

    def in_order(places: Iterable[Labels], keys: Iterable[str]) -> list[Labels]:
        ranks = [order[key] for key in keys]
        return sorted(set(places), key=lambda place: [r[label] for r, label in zip(ranks, place, strict=True)])

    def place(cell: Cell) -> tuple[Labels, Labels]:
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


def _readers(cells: list[Cell], axes: Labels) -> dict[str, Reader]:
    """A variant stands in for the defence, unless it is an axis of its own."""
    read = {key: reader(cells, key) for key in cells[0].settings}
    if "variant" in axes:
        return read | {"variant": lambda cell: cell.variant or "none"}
    return read | {"defense": lambda cell: cell.method}


def _splitting(cells: list[Cell], axes: Labels, read: dict[str, Reader]) -> dict[str, Reader]:
    def unless_named(key: str, free: list[Cell]) -> Reader:
        reading = reader(free, key)
        return lambda cell: _BY_VARIANT if key in cell.named else reading(cell)

    splitting = {}
    for key in (key for key in read if key not in (*axes, "seed")):
        if key == "defense" and "variant" not in axes:
            if len({cell.method for cell in cells}) > 1:
                splitting[key] = read[key]
        elif varies(free := [cell for cell in cells if key not in cell.named], key):
            splitting[key] = unless_named(key, free)
    return splitting


def _share_followers(groups: dict[Labels, list[Cell]], keys: list[str]) -> None:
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


def _entry(cells: list[Cell], metric: Metric) -> Entry:
    """Refuses to average unlike cells, which only a label that imitates another's name can bring together."""
    first = cells[0]
    unlike = any(cell.settings | {"seed": first.seed} != first.settings for cell in cells)
    if unlike or len({cell.seed for cell in cells}) < len(cells):
        raise InputError(f"different cells share the name {first.method!r}: rename that variant")
    return Entry(cells, metric)


def _context(selection: Selection, cells: list[Cell], shown: set[str]) -> list[str]:
    defaults = selection.results.manifest.defaults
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
