"""The worst case over the attacks, as the number of attackers and the skew of the data change."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from orchestrator.analysis.figures.canvas import Canvas, wrapped
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import WORST, Entry, Labels, Pivot

_AXES = {"byzantine": "Byzantine clients f", "mu": "Non-iid degree μ"}


def plots(data: PlotData) -> Iterator[Plot]:
    if keys := [key for key in _AXES if data.varies(key)]:
        for pivot in data.by_attack(*keys):
            if len({row[1:] for row in pivot.rows}) > 1:
                yield Plot(pivot.title, partial(_draw, data, pivot))


def _draw(data: PlotData, pivot: Pivot) -> Figure:
    cases = [pivot.entry(row, WORST) for row in pivot.rows]
    methods, *amounts = (list(dict.fromkeys(labels)) for labels in zip(*pivot.rows, strict=True))
    *down, across = (sorted(labels, key=lambda label: number(label) or 0) for labels in amounts)
    scale, width = _scale(cases), 0.6 * len(across)
    if down:
        size = max(3.0, width + 1), max(2.2, 0.35 * len(down[0]) + 1.2)
        canvas = Canvas(data, pivot, [[method] for method in methods], size)
        for panel, method in zip(canvas.panels, methods, strict=True):
            _fill(panel, pivot, [(method, label) for label in down[0]], across, scale)
            panel.set_ylim(-0.5, len(down[0]) - 0.5)
    else:
        canvas = Canvas(data, pivot, [[]], size=(width + 3.5, 0.45 * len(methods) + 0.6))
        _fill(canvas.panels[0], pivot, [(method,) for method in methods], across, scale)
    canvas.label_axes(_AXES[pivot.row_keys[-1]], _AXES["byzantine"] if down else "", grid=False)
    canvas.figure.colorbar(scale, ax=canvas.panels, label=wrapped(pivot.metric.heading, 40), aspect=30)
    basis = f"{canvas.worst_of()} {canvas.seeds()}"
    if not all(case.complete for case in cases):
        basis += " * is incomplete: a cell or a seed is lacking. – has no figure."
    return canvas.finish("Worst case", pivot.title, basis)


def _scale(cases: list[Entry]) -> ScalarMappable:
    """Where a diverged run is off the scale, the worst shade is left to it."""
    means = [case.estimate.mean * case.metric.scale for case in cases if case.estimate]
    finite = [mean for mean in means if np.isfinite(mean)] or [0]
    low, high, rising = min(finite), max(finite), cases[0].metric.sign > 0
    room = 0 if np.isfinite(means).all() else (high - low or 1) / 4
    shades, limits = ("cividis", (low - room, high)) if rising else ("cividis_r", (low, high + room))
    return ScalarMappable(Normalize(*limits), colormaps[shades].with_extremes(bad="white"))


def _fill(panel: Axes, pivot: Pivot, lines: list[Labels], across: list[str], scale: ScalarMappable) -> None:
    values = np.full((len(lines), len(across)), np.nan)
    for y, x in np.ndindex(values.shape):
        case, text, ink = pivot.entry((*lines[y], across[x]), WORST), "–", "#666666"
        if case.estimate:
            mean = case.estimate.mean
            values[y, x] = np.clip(mean * pivot.metric.scale, *scale.get_clim())
            text = (pivot.metric.text(mean) if np.isfinite(mean) else "diverged") + "*" * (not case.complete)
            ink = "white" if np.mean(scale.to_rgba(values[y, x])[:3]) < 0.48 else "black"
        panel.text(x, y, text, ha="center", va="center", color=ink)
    panel.imshow(scale.to_rgba(values), aspect="auto", interpolation="nearest")
    panel.set_xticks(range(len(across)), across)
    panel.set_yticks(range(len(lines)), [wrapped(line[-1], 42) for line in lines])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
