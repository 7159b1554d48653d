"""One CSV for all tables, with a line for each entry, and figures unrounded and in their stored units."""

import csv
import io
from collections.abc import Iterator
from typing import Any

from orchestrator.analysis.comparison import Baseline, Difference
from orchestrator.analysis.estimate import Estimate
from orchestrator.analysis.matching import number
from orchestrator.analysis.metrics import SUCCESS
from orchestrator.analysis.pivot import MARKS, Labels, Pivot, TableEntry
from orchestrator.analysis.text_table import WORST_CASE
from orchestrator.analysis.wording import mixing_notes, one_line

Line = dict[str, Any]


def render(pivots: list[Pivot], baseline: Baseline | None, notes: list[str]) -> str:
    lines = []
    for pivot in pivots:
        said = [*(remark.removesuffix(".") for remark in pivot.remarks), *mixing_notes(pivot), *notes]
        remarks = {"settings": ", ".join(pivot.context), "notes": "; ".join(said)}
        lines += [line | remarks for line in _lines(pivot, baseline)]
    lines = lines or [{"notes": "; ".join(notes)}]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for line in lines for key in line}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in line.items()} for line in lines)
    return text.getvalue()


def _lines(pivot: Pivot, baseline: Baseline | None) -> Iterator[Line]:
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
            "baseline": f"{baseline.key}={baseline.label}",
            **_figures(None if difference.is_baseline else difference.estimate, names),
            "difference_incomplete": not whole,
        }

    def success(entry: TableEntry) -> Line:
        return _figures(entry.estimate, (SUCCESS, f"{SUCCESS}_ci_low", f"{SUCCESS}_ci_high", f"{SUCCESS}_seeds"))

    for row in pivot.rows:
        for column in pivot.columns:
            entry = pivot.entry(row, column)
            extra = compared(baseline, baseline.difference(pivot, row, column)) if baseline else {}
            extra |= success(pivot.success.entry(row, column)) if pivot.success else {}
            yield line(row + column, entry, entry.complete) | extra
        worst = pivot.worst_case(row)
        extra = compared(baseline, baseline.worst_difference(pivot, row)) if baseline else {}
        extra |= success(pivot.success.worst_case(row).entry) if pivot.success else {}
        place = row + (WORST_CASE,) * len(pivot.column_keys)
        yield line(place, worst.entry, worst.complete, worst.column or ()) | extra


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
