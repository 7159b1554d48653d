"""Results as tables."""

from collections.abc import Sequence

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.comparison import Baseline, find_baseline
from orchestrator.analysis.formats import csv, latex, markdown
from orchestrator.analysis.matching import find_setting
from orchestrator.analysis.metrics import DEFAULT_METRIC, Metric, find_metric
from orchestrator.analysis.pivot import Pivot, pivots
from orchestrator.analysis.selection import Selection, Where, select
from orchestrator.analysis.sheet import sheets
from orchestrator.analysis.wording import at_most
from orchestrator.store.results import Results

__all__ = ["make_table"]

_FORMATS = ("markdown", "latex", "csv")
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
) -> str:
    """The mean and 95% interval over seeds, with each row's worst case, as `markdown`, `latex` or `csv`.

    `rows` and `columns` each name one or more settings: by default the defence and the attack. Every other
    setting that varies, bar the seed, splits the result into several tables. `where` maps a setting to a
    value or a list of values. `baseline` is a row's label or `setting=value`, and adds differences that are
    paired by seed.
    """
    if (chosen := format.strip().lower()) not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    selection = select(results, where)
    tables, against = tabulate(selection, rows, columns, find_metric(metric), baseline)
    notes = at_most(_MOST_NOTES, selection.notes) + ["There are no cells of a grid to show"] * (not tables)
    if chosen == "csv":
        return csv.render(tables, against, notes)
    return (latex if chosen == "latex" else markdown).render(sheets(tables, against), notes)


def tabulate(
    selection: Selection, rows: Axis, columns: Axis, metric: Metric, baseline: str | float | None
) -> tuple[list[Pivot], Baseline | None]:
    done = [cell for cell in selection.cells if cell.done]
    if done and not any(metric.name in cell.figures for cell in done):
        raise InputError(f"none of these runs has a {metric.name}{metric.needs}")
    row_keys, column_keys = _settings(selection, rows), _settings(selection, columns)
    if rows is None:
        row_keys = _first_free(("defense", "attack", "dataset"), column_keys)
    if columns is None:
        column_keys = _first_free(("attack", "defense", "dataset"), row_keys)
    tables = pivots(selection, row_keys, column_keys, metric)
    return tables, find_baseline(baseline, tables) if baseline is not None and tables else None


def _settings(selection: Selection, axis: Axis) -> list[str]:
    names = [axis] if isinstance(axis, str) else axis or []
    return [find_setting(key, selection.keys) for name in names for key in name.split(",")]


def _first_free(keys: Sequence[str], taken: list[str]) -> list[str]:
    return [key for key in keys if key not in taken][:1]
