"""Which table, row and column each cell belongs to. Only seeds ever share an entry."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product

from fl_core.ground.errors import InputError
from orchestrator.analysis.captions import context, remarks
from orchestrator.analysis.cells import CellResult, Reader, grouped, readers, varies, varying_keys
from orchestrator.analysis.matching import number
from orchestrator.analysis.metric_values import MetricValues
from orchestrator.analysis.metrics import DEFAULT_METRIC, SUCCESS, TIME, ShownMetric
from orchestrator.analysis.options import with_options
from orchestrator.analysis.pivot import Labels, Pivot, Place
from orchestrator.analysis.selection import Selection

_BY_VARIANT = "(set by the variant)"


def pivots(
    selection: Selection, metrics: Sequence[ShownMetric], rows: Labels, columns: Labels, worst_over: Labels = ()
) -> list[Pivot]:
    """One for each combination of the settings that vary and are neither on an axis nor the seed.

    Of `metrics`, a second is shown beside the first.
    """
    axes = rows + columns + worst_over
    if not rows or not columns:
        raise InputError("rows and columns each need at least one setting")
    if repeated := [key for key in axes if axes.count(key) > 1]:
        raise InputError(f"{repeated[0]} is used twice: rows are {', '.join(rows)}, columns {', '.join(columns)}")
    if not (cells := with_options(selection.cells, axes)):
        return []
    read = {key: _axis_reader(cells, key, axes) for key in axes}
    splitting = _splitting(cells, axes, timed=any(metric.name == TIME for metric in metrics))
    read |= {key: readings[0] for key, readings in splitting.items()}
    ranks = {key: _ranks(map(reading, cells)) for key, reading in read.items()}

    def in_order(places: Iterable[Labels], keys: Iterable[str]) -> list[Labels]:
        return sorted(set(places), key=lambda place: [ranks[key][at] for key, at in zip(keys, place, strict=True)])

    def place(cell: CellResult) -> Place:
        return tuple(read[key](cell) for key in rows), tuple(read[key](cell) for key in columns + worst_over)

    tables, made = _tables(cells, list(splitting.values())), []
    for labels in in_order(tables, splitting):
        placed = grouped(tables[labels], place)
        _refuse_unlike(placed.values())
        down, across = in_order((at[0] for at in placed), rows), in_order((at[1] for at in placed), axes[len(rows) :])
        split = dict(zip(splitting, labels, strict=True))
        table = Pivot(metrics[0], rows, columns, worst_over, down, across, placed, split)
        made.append(_completed(table, selection, *metrics[1:]))
    return made


def _axis_reader(cells: list[CellResult], key: str, axes: Labels) -> Reader:
    """A variant stands in for the defence, unless it is an axis of its own."""
    if key == "variant":
        return lambda cell: cell.variant or "none"
    return (lambda cell: cell.method) if key == "defense" and "variant" not in axes else readers(cells, key)[0]


def _splitting(cells: list[CellResult], axes: Labels, timed: bool) -> dict[str, list[Reader]]:
    def unless_named(key: str, reading: Reader) -> Reader:
        return lambda cell: _BY_VARIANT if key in cell.named else reading(cell)

    splitting: dict[str, list[Reader]] = {}
    varying = varying_keys(cells)
    for key in (key for key in cells[0].settings if key not in (*axes, "seed")):
        if key == "defense" and "variant" not in axes:
            if len({cell.method for cell in cells}) > 1:
                splitting[key] = [lambda cell: cell.method]
        elif key in varying and varies(free := [cell for cell in cells if key not in cell.named], key):
            splitting[key] = [unless_named(key, reading) for reading in readers(free, key)]
    # Other figures agree between devices, but times do not.
    if timed and len(devices := {cell.device for cell in cells if cell.done}) > 1:
        splitting["device"] = [lambda cell: cell.device if cell.done else min(devices)]
    return splitting


def _tables(cells: list[CellResult], splitting: list[list[Reader]]) -> dict[Labels, list[CellResult]]:
    """At f = 3, `assumed_byzantine=none` is also a cell of the table for `assumed_byzantine=3`."""
    tables: dict[Labels, list[CellResult]] = {tuple(each[0](cell) for each in splitting): [] for cell in cells}
    for cell in cells:
        for labels in product(*({reading(cell) for reading in each} for each in splitting)):
            if labels in tables:
                tables[labels].append(cell)
    return tables


def _ranks(labels: Iterable[str]) -> dict[str, int]:
    """Numbers ascend, and names keep the order of the plan."""
    distinct = list(dict.fromkeys(labels))
    distinct.sort(key=lambda label: (0, 0) if (value := number(label)) is None else (1, value))
    return {label: rank for rank, label in enumerate(distinct)}


def _refuse_unlike(entries: Iterable[Sequence[CellResult]]) -> None:
    """Only a label that imitates another's name can bring unlike cells together."""
    for cells in entries:
        if varying_keys(cells) not in ([], ["seed"]) or len({cell.seed for cell in cells}) < len(cells):
            raise InputError(f"different cells share the name {cells[0].method!r}: rename that variant")


def _completed(table: Pivot, selection: Selection, second: ShownMetric | None = None) -> Pivot:
    """A task without an accuracy shows its error instead, and a backdoor's success stands beside an accuracy."""
    figures = selection.figures
    if table.metric.name == DEFAULT_METRIC and not table.has_figures and any(cell.done for cell in table.cells):
        table = _if_it_has(table, figures, "rmse") or _if_it_has(table, figures, "test_loss") or table
    table = replace(table, context=context(table, selection), remarks=remarks(table, selection))
    if second is None and table.metric.name in (DEFAULT_METRIC, "tail_accuracy"):
        return replace(table, second=_if_it_has(table, figures, SUCCESS))
    return replace(table, second=table.showing(second) if second else None)


def _if_it_has(table: Pivot, figures: MetricValues, name: str) -> Pivot | None:
    return other if figures.known(name) and (other := table.showing(figures.find(name))).has_figures else None
