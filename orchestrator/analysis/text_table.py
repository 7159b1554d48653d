"""A table as plain text in a grid, ready for Markdown, LaTeX or HTML to escape and lay out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from orchestrator.analysis.comparison import Baseline, Difference
from orchestrator.analysis.estimate import Estimate
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import Pivot, TableEntry, WorstCase
from orchestrator.analysis.wording import caption, counted, marks_of, mixing_notes

WORST_CASE = "worst case"
_MEANINGS = {
    "undefined": "undefined: the run has no such figure",
    "incomplete": "incomplete: a cell or a seed is lacking, so the true worst case may differ",
}


@dataclass(frozen=True)
class EntryText:
    figure: str = ""
    remarks: tuple[str, ...] = ()

    def __str__(self) -> str:
        remarks = ", ".join(self.remarks)
        return f"{self.figure} ({remarks})" if self.figure and remarks else self.figure or remarks


@dataclass(frozen=True)
class TextTable:
    title: str
    caption: str
    row_headings: tuple[str, ...]
    column_headings: list[str]
    rows: list[tuple[tuple[str, ...], list[EntryText]]]
    notes: list[str]


def means_table(pivot: Pivot) -> TextTable:
    seeds = _usual_seeds(entry.estimate for entry in pivot.entries.values())

    def text(entry: TableEntry) -> EntryText:
        return _text(entry.metric, entry.estimate, seeds, marks_of(entry))

    def worst(case: WorstCase) -> EntryText:
        remarks = marks_of(case.entry) if case.column else ["undefined"] * case.complete
        return _text(case.entry.metric, case.entry.estimate, seeds, remarks + ["incomplete"] * (not case.complete))

    def texts_of(table: Pivot) -> list[list[EntryText]]:
        return [
            [*(text(table.entry(row, column)) for column in table.columns), worst(table.worst_case(row))]
            for row in table.rows
        ]

    if pivot.success is None:
        return _table(pivot, pivot.metric.heading, "Mean", seeds, texts_of(pivot))
    texts = [list(map(_side_by_side, *rows)) for rows in zip(texts_of(pivot), texts_of(pivot.success), strict=True)]
    table = _table(pivot, f"{pivot.metric.title} / attack success rate (%)", "Mean", seeds, texts)
    return replace(table, notes=["The worst case is the lowest accuracy / the highest success", *table.notes])


def _side_by_side(accuracy: EntryText, success: EntryText) -> EntryText:
    if not success.figure:
        return accuracy
    remarks = tuple(dict.fromkeys((*accuracy.remarks, *success.remarks)))
    return EntryText(f"{accuracy.figure} / {success.figure}", remarks)


def differences_table(pivot: Pivot, baseline: Baseline) -> TextTable:
    differences = [
        [
            *(baseline.difference(pivot, row, column) for column in pivot.columns),
            baseline.worst_difference(pivot, row),
        ]
        for row in pivot.rows
    ]
    seeds = _usual_seeds(each.estimate for row in differences for each in row if not each.is_baseline)

    def text(difference: Difference) -> EntryText:
        if difference.is_baseline:
            return EntryText("baseline")
        remarks = marks_of(difference.entry) if difference.entry.cells or difference.complete else []
        if difference.entry.values and not difference.against.values:
            remarks.append("no baseline")
        elif difference.entry.values:
            remarks += [f"baseline {mark}" for mark in marks_of(difference.against)]
            remarks += ["no seed in common"] * difference.entry.values.keys().isdisjoint(difference.against.values)
        remarks += ["incomplete"] * (not difference.complete)
        return _text(pivot.metric, difference.estimate, seeds, remarks, signed=True)

    unit = {"%": " (points)", "": ""}.get(pivot.metric.unit, f" ({pivot.metric.unit})")
    heading = f"{pivot.metric.title}, minus that of {baseline.key}={baseline.label}{unit}"
    texts = [list(map(text, row)) for row in differences]
    return _table(pivot, heading, "Mean paired difference", seeds, texts)


def text_tables(pivots: list[Pivot], baseline: Baseline | None) -> list[TextTable]:
    made = []
    for pivot in pivots:
        made.append(means_table(pivot))
        if baseline:
            made += [differences_table(table, baseline) for table in (pivot, pivot.success) if table]
    return made


def _usual_seeds(estimates: Iterable[Estimate | None]) -> int:
    counts = Counter(estimate.seeds for estimate in estimates if estimate)
    return max(counts, key=lambda seeds: (counts[seeds], seeds), default=0)


def _text(
    metric: ShownMetric, estimate: Estimate | None, seeds: int, remarks: list[str], signed: bool = False
) -> EntryText:
    if estimate is None:
        return EntryText("", tuple(remarks))
    figure = metric.text(estimate.mean, signed=signed, finer=signed)
    if estimate.margin is not None:
        figure += f" ± {metric.text(estimate.margin, finer=signed)}"
    return EntryText(figure, (*[f"n={estimate.seeds}"] * (estimate.seeds != seeds), *remarks))


def _table(pivot: Pivot, heading: str, statistic: str, seeds: int, texts: list[list[EntryText]]) -> TextTable:
    remarks = {remark for row in texts for text in row for remark in text.remarks}
    unless = " unless n is given" if any(remark.startswith("n=") for remark in remarks) else ""
    if seeds > 1:
        basis = f"{statistic} ± 95% interval over {counted(seeds, 'seed')}{unless}."
    elif seeds:
        basis = f"1 seed{unless}, so no interval." if not unless else f"1 seed{unless}; ± is a 95% interval."
    else:
        basis = "No figure yet."
    plain = pivot.column_keys in (("attack",), ("defense",), ("variant",))
    columns = [
        column[0] if plain else ", ".join(map("=".join, zip(pivot.column_keys, column, strict=True)))
        for column in pivot.columns
    ]
    known = {"diverged": f"diverged: the run blew up, and counts with {pivot.metric.of_diverged}", **_MEANINGS}
    meanings = [meaning for word, meaning in known.items() if any(word in remark for remark in remarks)]
    return TextTable(
        title=f"{heading}: {pivot.title}" if pivot.title else heading,
        caption=caption(pivot, basis),
        row_headings=pivot.row_keys,
        column_headings=[*columns, WORST_CASE],
        rows=list(zip(pivot.rows, texts, strict=True)),
        notes=[*meanings, *mixing_notes(pivot)],
    )
