"""One CSV for all tables, with a line for each entry, and figures unrounded and in their stored units."""

import csv
import io
from collections.abc import Iterator
from itertools import product
from typing import Any

from orchestrator.analysis import captions
from orchestrator.analysis.comparison import Baseline, Best
from orchestrator.analysis.estimate import Estimate, Limits
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import MARKS, WORST, WORST_CASE, Pivot
from orchestrator.analysis.text_table import Style
from orchestrator.analysis.wording import one_line

Line = dict[str, Any]


def render(pivots: list[Pivot], baseline: Baseline | None, notes: list[str], style: Style) -> str:
    lines = [line for pivot in pivots for line in _lines(pivot, baseline, notes, style)]
    lines = lines or [{"notes": "; ".join(notes)}]
    text = io.StringIO()
    writer = csv.DictWriter(text, list({key: None for line in lines for key in line}), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _inert(value) for key, value in line.items()} for line in lines)
    return text.getvalue()


def _lines(pivot: Pivot, baseline: Baseline | None, notes: list[str], style: Style) -> Iterator[Line]:
    metric, said = pivot.metric, "; ".join([*pivot.remarks, *captions.notes(pivot), *notes])
    against_best = Best().differences(pivot) if style.bold else {}
    # Bold needs a test as much as a baseline does, so without one its p-values are given.
    differences = baseline.differences(pivot) if baseline else against_best
    for row, column in product(pivot.rows, (*pivot.columns, WORST)):
        entry, labels = pivot.entry(row, column), row + (column or (WORST_CASE,) * len(pivot.column_keys))
        line = {
            **pivot.split,
            **dict(zip(pivot.row_keys + pivot.column_keys, labels, strict=True)),
            "metric": metric.name,
            **_figures(entry.estimate, metric.limits, "mean", "", "seeds"),
            **{mark: entry.marks.get(mark, 0) if entry.values or column else 0 for mark in MARKS},
            "incomplete": not entry.complete,
            "worst_at": ", ".join(entry.place[1] if entry.values and column == WORST else ()),
        }
        if difference := differences.get((row, column)):
            line["baseline"] = (baseline or Best).name
            line |= _figures(difference.interval, metric.difference_limits, "difference", "difference_", "pairs")
            line["difference_incomplete"] = not (entry.complete and difference.against.complete)
            line["p_value"] = difference.p_value
        if second := pivot.second:
            name, other = second.metric.name, second.entry(row, column).estimate
            line |= _figures(other, second.metric.limits, name, f"{name}_", f"{name}_seeds")
        if style.deviation:
            line["std"] = entry.estimate and entry.estimate.deviation
        if style.bold:
            line["bold"] = against_best[row, column].leads
        yield line | {"settings": ", ".join(pivot.context), "notes": said}


def _figures(found: Estimate | None, limits: Limits, mean: str, prefix: str, seeds: str) -> Line:
    low, high = found.ends(limits) if found and found.margin is not None else (None, None)
    return {
        mean: found and found.mean,
        f"{prefix}ci_low": low,
        f"{prefix}ci_high": high,
        seeds: found.seeds if found else 0,
    }


def _inert(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if not isinstance(value, str):
        return value
    text = one_line(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and number(text) is None else text
