"""The metric against a numeric setting or option, with a panel for each attack."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from orchestrator.analysis.figures.canvas import Canvas, caption_of, seeds_phrase
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import Pivot, TableEntry

NEEDS = "--x with a setting or option that has several numeric values"
_AXES = {
    "public_fraction": "Public fraction",
    "public_size": "Public samples",
    "byzantine": "Attackers f",
    "mu": "Skew μ",
    "lr": "Learning rate",
}


def plots(data: PlotData) -> Iterator[Plot]:
    if data.look.x and (key := data.selection.key(data.look.x)) not in ("defense", "attack"):
        yield from plots_against(data, key, f"{data.metric.title} by {key}")


def plots_against(data: PlotData, key: str, heading: str) -> Iterator[Plot]:
    for pivot in data.by_attack(key):
        if len(_amounts(pivot)) > 1:
            yield Plot(subject_of(pivot, key), partial(_draw, data, pivot, heading))


def bars(entry: TableEntry, spread: str) -> tuple[float, float, float]:
    """The mean, and how far a bar reaches below and above it. NaN breaks a line where a cell is lacking."""
    found, scale = entry.estimate, entry.metric.scale
    if not found or not math.isfinite(found.mean):
        return math.nan, math.nan, math.nan
    reach = (found.margin or math.nan,) * 2 if spread == "interval" else (math.nan,) * 2
    if spread == "range":
        reach = max(found.mean - min(entry.values.values()), 0), max(max(entry.values.values()) - found.mean, 0)
    return found.mean * scale, reach[0] * scale, reach[1] * scale


def _amounts(pivot: Pivot) -> list[str]:
    """A value such as `none` has no place on the axis."""
    return sorted({amount for _, amount in pivot.rows if number(amount) is not None}, key=lambda a: number(a) or 0)


def _draw(data: PlotData, pivot: Pivot, heading: str) -> Figure:
    key, amounts, metric = pivot.row_keys[1], _amounts(pivot), pivot.metric
    places = [number(amount) or 0 for amount in amounts]
    attacks = [each for each in pivot.columns if any(row[1] in amounts and at == each for row, at in pivot.entries)]
    canvas, legend = Canvas(len(attacks)), {}
    for panel, attack in zip(canvas.panels, attacks, strict=True):
        canvas.name(panel, attack[0])
        for method in dict.fromkeys(row[0] for row in pivot.rows):
            entries = [pivot.entry((method, amount), attack) for amount in amounts]
            if any(entry.estimate for entry in entries):
                legend[method] = _line(panel, data, method, places, entries)
    first = canvas.panels[0]
    if places[0] >= 0 and places[-1] >= 10 * (least := places[0] or places[1]):
        first.set_xscale(**{"value": "log"} if places[0] else {"value": "symlog", "linthresh": least})
    first.set_xticks(places, amounts)
    first.xaxis.set_minor_locator(NullLocator())
    if len(amounts) > 5:
        for panel in canvas.panels:
            panel.tick_params("x", labelrotation=45)
    canvas.keep_in_range(metric)
    canvas.label_axes(_AXES.get(key, key), metric.heading)
    basis = seeds_phrase(pivot.entries.values(), data.look.spread_phrase("bars"))
    if any(amount not in amounts for _, amount in pivot.rows):
        basis += f" Cells with no {key} are not shown."
    return canvas.finish(heading, pivot.title, caption_of(pivot, basis, data.notes), legend)


def _line(panel: Axes, data: PlotData, method: str, places: list[float], entries: list[TableEntry]) -> dict[str, Any]:
    look = data.palette.line(method)
    means, *reach = np.transpose([bars(entry, data.look.spread) for entry in entries])
    if method != data.palette.reference:
        panel.errorbar(places, means, reach, **look, capsize=2, elinewidth=0.7)
        for place, entry in zip(places, entries, strict=True) if data.look.spread == "seeds" else ():
            seeds = [value * entry.metric.scale for value in entry.values.values()]
            panel.plot([place] * len(seeds), seeds, ".", color=look["color"], alpha=0.35)
    elif len(known := means[~np.isnan(means)]) == 1:
        panel.axhline(known[0], **look)
    else:
        panel.plot(places, means, **look)[0].set_marker("_")
    return look
