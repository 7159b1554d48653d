"""A table as plain text in a grid, ready for Markdown, LaTeX or HTML to escape and lay out."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import zip_longest

from orchestrator.analysis.comparison import Baseline, Best, Difference, is_oracle, leading
from orchestrator.analysis.estimate import Estimate
from orchestrator.analysis.metrics import SUCCESS, ShownMetric
from orchestrator.analysis.pivot import Pivot, TableEntry, WorstCase
from orchestrator.analysis.wording import caption, counted, marks_of, mixing_notes

WORST_CASE = "worst case"
_BETWEEN = " / "
_TEST = "a t-test paired by seed, with Holm's correction for the comparisons in a column"
_BOLD = f"Bold: a column's best, and those with p ≥ 0.05 against it in {_TEST}"
_MEANINGS = {
    "undefined": "undefined: the run has no such figure",
    "incomplete": "incomplete: a cell or a seed is lacking, so the true worst case may differ",
}


@dataclass(frozen=True)
class EntryText:
    figure: str = ""
    remarks: tuple[str, ...] = ()
    bold: tuple[bool, ...] = ()
    """For each of the metrics in `figure`."""

    def marked(self, plain: Callable[[str], str], bold: Callable[[str], str]) -> str:
        """The figure, with each metric's part passed through one of the two."""
        parts = zip_longest(self.figure.split(_BETWEEN), self.bold)
        return _BETWEEN.join(bold(part) if is_bold else plain(part) for part, is_bold in parts)

    def beside_remarks(self, figure: str, escape: Callable[[str], str] = str) -> str:
        remarks = escape(", ".join(self.remarks))
        return f"{figure} ({remarks})" if figure and remarks else figure or remarks

    def __str__(self) -> str:
        return self.beside_remarks(self.figure)


@dataclass(frozen=True)
class Style:
    bold: bool = False
    deviation: bool = False
    """In place of the interval."""
    p_values: bool = False


PLAIN = Style()


@dataclass(frozen=True)
class TextTable:
    title: str
    caption: str
    row_headings: tuple[str, ...]
    column_headings: list[str]
    rows: list[tuple[tuple[str, ...], list[EntryText]]]
    notes: list[str]


def means_table(pivot: Pivot, style: Style) -> TextTable:
    seeds = _usual_seeds(entry.estimate for entry in pivot.entries.values())

    def text(entry: TableEntry) -> EntryText:
        return _text(entry.metric, entry.estimate, seeds, marks_of(entry), style)

    def worst(case: WorstCase) -> EntryText:
        remarks = marks_of(case.entry) if case.column else ["undefined"] * case.complete
        return _text(
            case.entry.metric, case.entry.estimate, seeds, remarks + ["incomplete"] * (not case.complete), style
        )

    def texts_of(table: Pivot) -> list[list[EntryText]]:
        texts = [
            [*(text(table.entry(row, column)) for column in table.columns), worst(table.worst_case(row))]
            for row in table.rows
        ]
        if not style.bold:
            return texts
        return [
            [replace(each, bold=(leads,)) for each, leads in zip(*rows, strict=True)]
            for rows in zip(texts, leading(table), strict=True)
        ]

    notes = [_BOLD + "; the oracle does not compete" * any(map(is_oracle, pivot.entries.values()))] * style.bold
    heading, texts = pivot.metric.heading, texts_of(pivot)
    if second := pivot.second:
        texts = [list(map(_side_by_side, *rows)) for rows in zip(texts, texts_of(second), strict=True)]
        if second.metric.name == SUCCESS and pivot.metric.unit == "%" and pivot.metric.sign > 0:
            heading = f"{pivot.metric.title} / attack success rate (%)"
            notes.append("The worst case is the lowest accuracy / the highest success")
        else:
            heading = f"{heading} / {second.metric.heading}"
            notes.append("Each of the two figures has its own worst case")
    table = _table(pivot, heading, "Mean", seeds, texts, style)
    return replace(table, notes=[*notes, *table.notes])


def _side_by_side(first: EntryText, second: EntryText) -> EntryText:
    if not second.figure:
        return first
    remarks = tuple(dict.fromkeys((*first.remarks, *second.remarks)))
    return EntryText(f"{first.figure}{_BETWEEN}{second.figure}", remarks, (any(first.bold), any(second.bold)))


def differences_table(pivot: Pivot, baseline: Baseline, style: Style) -> TextTable:
    differences = baseline.differences(pivot)
    tested = style.p_values or isinstance(baseline, Best)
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
        if tested and (p := difference.p_value) is not None:
            remarks.insert(0, "p<0.001" if p < 0.001 else f"p={p:.3f}")
        return _text(pivot.metric, difference.estimate, seeds, remarks, style, signed=True)

    unit = {"%": " (points)", "": ""}.get(pivot.metric.unit, f" ({pivot.metric.unit})")
    against = "each column's best defence" if isinstance(baseline, Best) else baseline.name
    heading = f"{pivot.metric.title}, minus that of {against}{unit}"
    texts = [list(map(text, row)) for row in differences]
    table = _table(pivot, heading, "Mean paired difference", seeds, texts, style)
    return replace(table, notes=[*[f"p is from {_TEST}"] * tested, *table.notes])


def text_tables(pivots: list[Pivot], baseline: Baseline | None, style: Style = PLAIN) -> list[TextTable]:
    made = []
    for pivot in pivots:
        made.append(means_table(pivot, style))
        if baseline:
            made += [differences_table(table, baseline, style) for table in (pivot, pivot.second) if table]
    return made


def _usual_seeds(estimates: Iterable[Estimate | None]) -> int:
    counts = Counter(estimate.seeds for estimate in estimates if estimate)
    return max(counts, key=lambda seeds: (counts[seeds], seeds), default=0)


def _text(
    metric: ShownMetric, estimate: Estimate | None, seeds: int, remarks: list[str], style: Style, signed: bool = False
) -> EntryText:
    if estimate is None:
        return EntryText("", tuple(remarks))
    figure = metric.text(estimate.mean, signed=signed, finer=signed)
    if (spread := estimate.deviation if style.deviation else estimate.margin) is not None:
        figure += f" ± {metric.text(spread, finer=signed)}"
    return EntryText(figure, (*[f"n={estimate.seeds}"] * (estimate.seeds != seeds), *dict.fromkeys(remarks)))


def _table(
    pivot: Pivot, heading: str, statistic: str, seeds: int, texts: list[list[EntryText]], style: Style
) -> TextTable:
    spread = "standard deviation" if style.deviation else "95% interval"
    remarks = {remark for row in texts for text in row for remark in text.remarks}
    unless = " unless n is given" if any(remark.startswith("n=") for remark in remarks) else ""
    if seeds > 1:
        basis = f"{statistic} ± {spread} over {counted(seeds, 'seed')}{unless}."
    elif seeds:
        basis = f"1 seed{unless}, so no interval." if not unless else f"1 seed{unless}; ± is a {spread}."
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
