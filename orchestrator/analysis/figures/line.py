"""The metric against a numeric setting or option, with a panel for each attack."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.analysis.figures.canvas import Canvas, bars
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import Entry, Pivot

_AXES = {
    "public_fraction": "Public fraction",
    "public_size": "Public samples",
    "byzantine": "Attackers f",
    "mu": "Skew μ",
    "lr": "Learning rate",
}


def plots(data: PlotData) -> Iterator[Plot]:
    if data.x and (key := data.selection.key(data.x)) not in ("defense", "attack"):
        yield from _against(data, key, f"{data.metric.title} by {key}")


def of_public_data(data: PlotData) -> Iterator[Plot]:
    for key in filter(data.varies, ("public_fraction", "public_size")):
        yield from _against(data, key, "The effect of public data")


def _against(data: PlotData, key: str, heading: str) -> Iterator[Plot]:
    for pivot in data.by_attack(key):
        # A value such as `none` has no place on the axis.
        amounts = {value: label for _, label in pivot.rows if (value := number(label)) is not None}
        if len(amounts) > 1:
            yield Plot(subject_of(pivot, key), partial(_draw, data, pivot, dict(sorted(amounts.items())), heading))


def _draw(data: PlotData, pivot: Pivot, amounts: dict[float, str], heading: str) -> Figure:
    key, places, labels = pivot.row_keys[1], list(amounts), list(amounts.values())
    attacks = [each for each in pivot.columns if any(row[1] in labels and at == each for row, at in pivot.entries)]
    canvas = Canvas(data, pivot, attacks)
    for panel, attack in zip(canvas.panels, attacks, strict=True):
        for method in dict.fromkeys(row[0] for row in pivot.rows):
            entries = [pivot.entry((method, label), attack) for label in labels]
            if any(entry.estimate for entry in entries):
                canvas.legend[method] = data.palette.line(method)
                _line(panel, data, method, places, entries)
        panel.tick_params("x", labelrotation=45 if len(amounts) > 5 else 0)
    first = canvas.panels[0]
    if places[0] >= 0 and places[-1] >= 10 * (least := places[0] or places[1]):
        first.set_xscale(**{"value": "log"} if places[0] else {"value": "symlog", "linthresh": least})
    first.set_xticks(places, labels)
    first.minorticks_off()
    canvas.label_axes(_AXES.get(key, key), pivot.metric.heading)
    unplaced = f" Cells with no {key} are not shown." * any(label not in labels for _, label in pivot.rows)
    return canvas.finish(heading, pivot.title, canvas.seeds("bars") + unplaced)


def _line(panel: Axes, data: PlotData, method: str, places: list[float], entries: list[Entry]) -> None:
    look = data.palette.line(method)
    means, *reach = np.transpose([bars(entry, data.spread) for entry in entries])
    if method != data.palette.reference:
        panel.errorbar(places, means, reach, **look, capsize=2, elinewidth=0.7)
        for place, entry in zip(places, entries, strict=True) if data.spread == "seeds" else ():
            seeds = [value * entry.metric.scale for value in entry.values.values()]
            panel.plot([place] * len(seeds), seeds, ".", color=look["color"], alpha=0.35)
    elif len(known := means[~np.isnan(means)]) == 1:
        panel.axhline(known[0], **look)
    else:
        panel.plot(places, means, **look)[0].set_marker("_")
