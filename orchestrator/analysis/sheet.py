"""A table as plain text in a grid, ready for Markdown, LaTeX or HTML to escape and lay out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.analysis.comparison import Baseline, Difference
from orchestrator.analysis.estimate import Estimate
from orchestrator.analysis.pivot import Entry, Pivot, WorstCase
from orchestrator.analysis.wording import counted, marks_of, mixing_notes

WORST_CASE = "worst case"
_MEANINGS = {
    "undefined": "undefined: the run has no such figure",
    "incomplete": "incomplete: a cell or a seed is lacking, so the true worst case may differ",
}


@dataclass(frozen=True)
class Text:
    figure: str = ""
    remarks: tuple[str, ...] = ()

    def __str__(self) -> str:
        remarks = ", ".join(self.remarks)
        return f"{self.figure} ({remarks})" if self.figure and remarks else self.figure or remarks


@dataclass(frozen=True)
class Sheet:
    title: str
    caption: str
    row_headings: tuple[str, ...]
    column_headings: list[str]
    rows: list[tuple[tuple[str, ...], list[Text]]]
    notes: list[str]


def means_sheet(pivot: Pivot) -> Sheet:
    seeds = _usual_seeds(entry.estimate for entry in pivot.entries.values())

    def text(entry: Entry) -> Text:
        return _text(pivot, entry.estimate, seeds, marks_of(entry))

    def worst(case: WorstCase) -> Text:
        remarks = marks_of(case.entry) if case.column else ["undefined"] * case.complete
        return _text(pivot, case.entry.estimate, seeds, remarks + ["incomplete"] * (not case.complete))

    texts = [
        [*(text(pivot.entry(row, column)) for column in pivot.columns), worst(pivot.worst_case(row))]
        for row in pivot.rows
    ]
    return _sheet(pivot, pivot.metric.heading, "Mean", seeds, texts)


def differences_sheet(pivot: Pivot, baseline: Baseline) -> Sheet:
    differences = [
        [
            *(baseline.difference(pivot, row, column) for column in pivot.columns),
            baseline.worst_difference(pivot, row),
        ]
        for row in pivot.rows
    ]
    seeds = _usual_seeds(each.estimate for row in differences for each in row if not each.is_baseline)

    def text(difference: Difference) -> Text:
        if difference.is_baseline:
            return Text("baseline")
        remarks = marks_of(difference.entry) if difference.entry.cells or difference.complete else []
        if difference.entry.values and not difference.against.values:
            remarks.append("no baseline")
        elif difference.entry.values:
            remarks += [f"baseline {mark}" for mark in marks_of(difference.against)]
            remarks += ["no seed in common"] * (difference.estimate is None)
        remarks += ["incomplete"] * (not difference.complete)
        return _text(pivot, difference.estimate, seeds, remarks, signed=True)

    unit = {"%": " (points)", "": ""}.get(pivot.metric.unit, f" ({pivot.metric.unit})")
    heading = f"{pivot.metric.title}, minus that of {baseline.key}={baseline.label}{unit}"
    texts = [list(map(text, row)) for row in differences]
    return _sheet(pivot, heading, "Mean paired difference", seeds, texts)


def sheets(pivots: list[Pivot], baseline: Baseline | None) -> list[Sheet]:
    made = []
    for pivot in pivots:
        made.append(means_sheet(pivot))
        if baseline:
            made.append(differences_sheet(pivot, baseline))
    return made


def _usual_seeds(estimates: Iterable[Estimate | None]) -> int:
    counts = Counter(estimate.seeds for estimate in estimates if estimate)
    return max(counts, key=lambda seeds: (counts[seeds], seeds), default=0)


def _text(pivot: Pivot, estimate: Estimate | None, seeds: int, remarks: list[str], signed: bool = False) -> Text:
    if estimate is None:
        return Text("", tuple(remarks))
    scale, decimals = pivot.metric.scale, pivot.metric.decimals + signed
    figure = f"{estimate.mean * scale:{'+' * signed}z.{decimals}f}"
    if estimate.margin is not None:
        figure += f" ± {estimate.margin * scale:.{decimals}f}"
    return Text(figure, (*[f"n={estimate.seeds}"] * (estimate.seeds != seeds), *remarks))


def _sheet(pivot: Pivot, heading: str, statistic: str, seeds: int, texts: list[list[Text]]) -> Sheet:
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
    return Sheet(
        title=f"{heading}: {pivot.title}" if pivot.title else heading,
        caption=f"{basis} Settings: {', '.join(pivot.context)}." if pivot.context else basis,
        row_headings=pivot.row_keys,
        column_headings=[*columns, WORST_CASE],
        rows=list(zip(pivot.rows, texts, strict=True)),
        notes=[*meanings, *mixing_notes(pivot)],
    )
