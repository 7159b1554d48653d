"""Results as tables."""

from collections.abc import Sequence

from fl_core.ground.errors import unknown
from orchestrator.analysis.companions import require_a_figure, shown_pivots
from orchestrator.analysis.comparison import Baseline, find_baseline
from orchestrator.analysis.formats import csv, latex, markdown
from orchestrator.analysis.metrics import DEFAULT_METRIC
from orchestrator.analysis.pivot import Pivot
from orchestrator.analysis.selection import Selection, Where, select
from orchestrator.analysis.text_table import text_tables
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

    `rows` and `columns` each name one or more settings or options: by default the defence and the attack. Every
    other setting that varies, bar the seed, splits the result into several tables. `where` maps a setting to a
    value or a list of values. `baseline` is a row's label or `setting=value`, and adds differences that are
    paired by seed.
    """
    if (chosen := format.strip().lower()) not in _FORMATS:
        raise unknown("format", format, _FORMATS)
    selection = select(results, where)
    tables, against = tabulate(selection, rows, columns, metric, baseline)
    notes = at_most(_MOST_NOTES, selection.notes) + ["There are no cells of a grid to show"] * (not tables)
    if chosen == "csv":
        return csv.render(tables, against, notes)
    return (latex if chosen == "latex" else markdown).render(text_tables(tables, against), notes)


def tabulate(
    selection: Selection, rows: Axis, columns: Axis, metric: str, baseline: str | float | None
) -> tuple[list[Pivot], Baseline | None]:
    row_keys, column_keys = _settings(selection, rows), _settings(selection, columns)
    if rows is None:
        row_keys = _first_free(("defense", "attack", "dataset"), column_keys)
    if columns is None:
        column_keys = _first_free(("attack", "defense", "dataset"), row_keys)
    tables = shown_pivots(selection, row_keys, column_keys, selection.figures.find(metric))
    require_a_figure(tables)
    return tables, find_baseline(baseline, tables) if baseline is not None and tables else None


def _settings(selection: Selection, axis: Axis) -> list[str]:
    names = [axis] if isinstance(axis, str) else axis or []
    return [selection.key(key) for name in names for key in name.split(",")]


def _first_free(keys: Sequence[str], taken: list[str]) -> list[str]:
    return [key for key in keys if key not in taken][:1]
