"""Results as tables."""

from collections.abc import Sequence
from dataclasses import replace

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.comparison import Baseline, find_baseline
from orchestrator.analysis.formats import csv, latex, markdown
from orchestrator.analysis.layout import pivots
from orchestrator.analysis.metrics import DEFAULT_METRIC
from orchestrator.analysis.pivot import Labels, Pivot
from orchestrator.analysis.selection import Selection, Where, select
from orchestrator.analysis.text_table import Style, text_tables
from orchestrator.analysis.wording import at_most
from orchestrator.store.results import Results

__all__ = ["make_table"]

_FORMATS = ("markdown", "latex", "csv")
_SPREADS = ("interval", "std", "sd")
_MOST_NOTES = 10

Axis = str | Sequence[str] | None


def make_table(
    results: Results,
    *,
    rows: Axis = None,
    columns: Axis = None,
    where: Where | None = None,
    metric: str = DEFAULT_METRIC,
    baseline: str | float | None = None,
    format: str = "markdown",
    also: str | None = None,
    worst_over: Axis = None,
    bold: bool = False,
    p_values: bool = False,
    spread: str = "interval",
    caption: str | None = None,
    label: str | None = None,
) -> str:
    """The mean and 95% interval over seeds, with each row's worst case, as `markdown`, `latex` or `csv`.

    `rows` and `columns` each name one or more settings or options: by default the defence and the attack. Every
    other setting that varies, bar the seed, splits the result into several tables. `where` maps a setting to a
    value or a list of values. `baseline` is `best`, a row's label or `setting=value`, and adds differences that are
    paired by seed. The other arguments are the options of `tailorbench table`.
    """
    if (chosen := format.strip().lower()) not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    if (spread := spread.strip().lower()) not in _SPREADS:
        raise unknown("spread", spread, _SPREADS)
    if p_values and baseline is None:
        raise InputError("p-values need a baseline to compare with, such as best")
    if label is not None and chosen != "latex":
        raise InputError("a label is for LaTeX: give the format latex")
    selection, style = select(results, where), Style(bold, spread != "interval", p_values)
    tables, against = tabulate(selection, rows, columns, metric, baseline, also, worst_over)
    notes = at_most(_MOST_NOTES, selection.notes) + ["There are no cells of a grid to show"] * (not tables)
    if chosen == "csv":
        return csv.render(tables, against, notes, style)
    texts = text_tables(tables, against, style)
    if caption:
        texts = [replace(text, title=f"{caption.strip().removesuffix('.')}. {text.title}") for text in texts]
    return latex.render(texts, notes, label) if chosen == "latex" else markdown.render(texts, notes)


def tabulate(
    selection: Selection,
    rows: Axis,
    columns: Axis,
    metric: str,
    baseline: str | float | None,
    also: str | None = None,
    worst_over: Axis = None,
) -> tuple[list[Pivot], Baseline | None]:
    down, across, over = (_keys(selection, axis) for axis in (rows, columns, worst_over))
    if rows is None:
        down = _first_free(("defense", "attack", "dataset"), across + over)
    if columns is None:
        across = _first_free(("attack", "defense", "dataset"), down + over)
    metrics = [selection.figures.find(name) for name in ([metric, also] if also else [metric])]
    tables = pivots(selection, metrics, down, across, over)
    for shown in (tables, [table.second for table in tables if table.second]):
        if any(cell.done for table in shown for cell in table.cells) and not any(table.has_figures for table in shown):
            raise InputError(f"none of these runs has a {shown[0].metric.name}{shown[0].metric.needs}")
    return tables, find_baseline(baseline, tables) if baseline is not None and tables else None


def _keys(selection: Selection, axis: Axis) -> Labels:
    names = [axis] if isinstance(axis, str) else axis or []
    return tuple(selection.key(key) for name in names for key in name.split(","))


def _first_free(keys: Labels, taken: Labels) -> Labels:
    return tuple(key for key in keys if key not in taken)[:1]
