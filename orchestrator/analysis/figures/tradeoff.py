"""Accuracy against a backdoor's success, with a panel for each backdoor."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from orchestrator.analysis.figures.canvas import Canvas, bars
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.pivot import Pivot


def plots(data: PlotData) -> Iterator[Plot]:
    return (Plot(pivot.title, partial(_draw, data, pivot, pivot.second)) for pivot in data.by_attack() if pivot.second)


def _draw(data: PlotData, pivot: Pivot, success: Pivot) -> Figure:
    attacks = [each for each in pivot.columns if any(success.entry(row, each).values for row in pivot.rows)]
    canvas = Canvas(data, pivot, attacks)
    for panel, attack in zip(canvas.panels, attacks, strict=True):
        for row in (row for row in pivot.rows if success.entry(row, attack).values):
            across, up, look = success.entry(row, attack), pivot.entry(row, attack), data.palette.line(row[0])
            look = canvas.legend[row[0]] = look | {"linestyle": "", "marker": look["marker"] or "+", "markersize": 6}
            (x, *x_reach), (y, *y_reach) = bars(across, data.spread), bars(up, data.spread)
            panel.errorbar(x, y, np.c_[y_reach], np.c_[x_reach], **look, elinewidth=0.7)
            for seed in across.values.keys() & up.values.keys() if data.spread == "seeds" else ():
                panel.plot(100 * across.values[seed], 100 * up.values[seed], ".", color=look["color"], alpha=0.35)
    canvas.panels[0].set_xlim(-4, 104)
    canvas.label_axes(success.metric.heading, pivot.metric.heading)
    basis = f"The upper left corner is best. {canvas.seeds('bars')}"
    return canvas.finish("Accuracy against backdoor success", pivot.title, basis)
