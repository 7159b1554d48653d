"""One CSV for all tables, with a line for each entry, and figures unrounded and in their stored units."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from orchestrator.analysis.comparison import Baseline, Best, Difference, leading
from orchestrator.analysis.estimate import Estimate
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import MARKS, Labels, Pivot, TableEntry
from orchestrator.analysis.text_table import WORST_CASE, Style
from orchestrator.analysis.wording import mixing_notes, one_line

Line = dict[str, Any]


def render(pivots: list[Pivot], baseline: Baseline | None, notes: list[str], style: Style) -> str:
    lines = []
    for pivot in pivots:
        said = [*(remark.removesuffix(".") for remark in pivot.remarks), *mixing_notes(pivot), *notes]
        remarks = {"settings": ", ".join(pivot.context), "notes": "; ".join(said)}
        lines += [line | remarks for line in _lines(pivot, baseline, style)]
    lines = lines or [{"notes": "; ".join(notes)}]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for line in lines for key in line}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in line.items()} for line in lines)
    return text.getvalue()


def _lines(pivot: Pivot, baseline: Baseline | None, style: Style) -> Iterator[Line]:
    def line(place: Labels, entry: TableEntry, complete: bool, worst_at: Labels = ()) -> Line:
        return {
            **pivot.split,
            **dict(zip((*pivot.row_keys, *pivot.column_keys), place, strict=True)),
            "metric": pivot.metric.name,
            **_figures(entry.estimate, ("mean", "ci_low", "ci_high", "seeds")),
            **{mark: entry.marks.get(mark, 0) for mark in MARKS},
            "incomplete": not complete,
            "worst_at": ", ".join(worst_at),
        }

    def compared(baseline: Baseline, difference: Difference) -> Line:
        names = ("difference", "difference_ci_low", "difference_ci_high", "pairs")
        whole = difference.complete and difference.entry.complete and difference.against.complete
        return {
            "baseline": baseline.name,
            **_figures(None if difference.is_baseline else difference.estimate, names),
            "difference_incomplete": not whole,
            "p_value": difference.p_value,
        }

    def second(table: Pivot, entry: TableEntry) -> Line:
        name = table.metric.name
        return _figures(entry.estimate, (name, f"{name}_ci_low", f"{name}_ci_high", f"{name}_seeds"))

    # Bold needs a test as much as a baseline does, so without one its p-values are given.
    against = baseline or (Best() if style.bold else None)
    differences, leads = against.differences(pivot) if against else [], leading(pivot) if style.bold else []
    for i, row in enumerate(pivot.rows):
        worst, other = pivot.worst_case(row), pivot.second
        for j, column in enumerate((*pivot.columns, None)):
            if column is None:
                entry, place = worst.entry, row + (WORST_CASE,) * len(pivot.column_keys)
                own = line(place, entry, worst.complete, worst.column or ())
            else:
                entry = pivot.entry(row, column)
                own = line(row + column, entry, entry.complete)
            own |= compared(against, differences[i][j]) if against else {}
            own |= second(other, other.entry(row, column) if column else other.worst_case(row).entry) if other else {}
            own |= {"std": entry.estimate and entry.estimate.deviation} if style.deviation else {}
            yield own | ({"bold": leads[i][j]} if style.bold else {})


def _figures(estimate: Estimate | None, names: Labels) -> Line:
    figures: tuple[float | None, ...] = (None, None, None, 0)
    if estimate and estimate.margin is None:
        figures = (estimate.mean, None, None, estimate.seeds)
    elif estimate and estimate.margin is not None:
        mean, margin = estimate.mean, estimate.margin
        figures = (mean, mean - margin, mean + margin, estimate.seeds)
    return dict(zip(names, figures, strict=True))


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and number(text) is None else text
