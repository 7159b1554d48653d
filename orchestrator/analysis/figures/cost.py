"""Each method's worst case against its time per round."""

import math
from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from orchestrator.analysis.figures.canvas import Canvas, caption_of, seeds_phrase
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.metrics import OF_RUNS, TIME, ShownMetric
from orchestrator.analysis.pivot import Labels, Pivot, TableEntry
from orchestrator.analysis.wording import at_most

NEEDS = "at least two defences with a run that is done"
_TIME = OF_RUNS[TIME]


def plots(data: PlotData) -> Iterator[Plot]:
    if data.metric.name == TIME:
        return
    for pivot in data.by_attack():
        attack, times = _timed_attack(pivot, data.selection.figures.find(TIME))
        if sum(pivot.worst_case(row).column is not None for row in times) > 1:
            yield Plot(pivot.title, partial(_draw, data, pivot, attack, times))


def _timed_attack(pivot: Pivot, time: ShownMetric) -> tuple[str, dict[Labels, float]]:
    """A round's time includes the adversary's, so all are timed under one attack: `none`, or the cheapest."""
    timings = {}
    for column in pivot.columns:
        estimates = {row: TableEntry(pivot.entry(row, column).cells, time).estimate for row in pivot.rows}
        timings[column[0]] = {row: each.mean * _TIME.scale for row, each in estimates.items() if each}
    attack = min(timings, key=lambda name: (-len(timings[name]), name != "none", sum(timings[name].values())))
    return attack, timings[attack]


def _draw(data: PlotData, pivot: Pivot, attack: str, times: dict[Labels, float]) -> Figure:
    canvas, legend, metric = Canvas(1, size=(6.4, 3.8)), {}, pivot.metric
    panel, untimed = canvas.panels[0], []
    for row in pivot.rows:
        case, look = pivot.worst_case(row), data.palette.line(row[0])
        if not (worst := case.entry.estimate):
            continue
        if math.isinf(worst.mean):
            legend[f"{row[0]} (diverged, so off the scale)"] = look
            continue
        if row[0] == data.palette.reference:
            panel.axhline(worst.mean * metric.scale, **look)
        elif row in times:
            look |= {"linestyle": "", "markersize": 7, "fillstyle": "full" if case.complete else "none"}
            margin = None if worst.margin is None else worst.margin * metric.scale
            panel.errorbar(times[row], worst.mean * metric.scale, margin, **look, capsize=2, elinewidth=0.7)
        else:
            untimed.append(row[0])
            continue
        legend[row[0] if case.complete else f"{row[0]} (incomplete)"] = look
    if max(times.values()) >= 10 * min(times.values()) > 0:
        panel.set_xscale("log")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        panel.xaxis.set_minor_formatter(NullFormatter())
    else:
        panel.set_xlim(0, 1.08 * max(times.values()) or 1)
    canvas.keep_in_range(metric)
    canvas.label_axes(_TIME.heading, metric.heading)
    attacks = ", ".join(at_most(12, [column[0] for column in pivot.columns]))
    basis = f"The worst of: {attacks}. {seeds_phrase(pivot.entries.values(), 'bars are 95% intervals')} "
    basis += f"Timed under the attack {attack}; times depend on the machine and its load."
    if untimed:
        basis += f" Not run under it, and not shown: {', '.join(untimed)}."
    caption = caption_of(pivot, basis, data.notes)
    return canvas.finish("Worst case against time", pivot.title, caption, legend)
