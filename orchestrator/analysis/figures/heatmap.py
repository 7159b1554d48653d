"""The worst case over the attacks, as the number of attackers and the skew of the data change."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from orchestrator.analysis.figures.canvas import Canvas, caption_of, seeds_phrase, wrapped
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.matching import number
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import Labels, Pivot, WorstCase
from orchestrator.analysis.wording import at_most

NEEDS = "several values of byzantine or mu"
_AXES = {"byzantine": "Byzantine clients f", "mu": "Non-iid degree μ"}


def plots(data: PlotData) -> Iterator[Plot]:
    if keys := [key for key in _AXES if data.varies(key)]:
        for pivot in data.by_attack(*keys):
            if len({row[1:] for row in pivot.rows}) > 1:
                yield Plot(pivot.title, partial(_draw, data, pivot))


def _draw(data: PlotData, pivot: Pivot) -> Figure:
    cases = {row: pivot.worst_case(row) for row in pivot.rows}
    scale = _scale(pivot.metric, [case.entry.estimate.mean for case in cases.values() if case.entry.estimate])
    methods = list(dict.fromkeys(row[0] for row in pivot.rows))
    *others, across = (
        sorted({row[position] for row in pivot.rows}, key=lambda label: number(label) or 0)
        for position in range(1, len(pivot.row_keys))
    )
    width = 0.6 * len(across)
    if others:
        canvas = Canvas(len(methods), size=(max(3.0, width + 1), max(2.2, 0.35 * len(others[0]) + 1.2)))
        for panel, method in zip(canvas.panels, methods, strict=True):
            canvas.name(panel, method)
            _fill(panel, [(method, label) for label in others[0]], across, cases, scale)
            panel.set_ylim(-0.5, len(others[0]) - 0.5)
    else:
        canvas = Canvas(1, size=(width + 3.5, 0.45 * len(methods) + 0.6))
        _fill(canvas.panels[0], [(method,) for method in methods], across, cases, scale)
    canvas.label_axes(_AXES[pivot.row_keys[-1]], _AXES["byzantine"] if others else "", grid=False)
    canvas.figure.colorbar(scale, ax=canvas.panels, label=wrapped(pivot.metric.heading, 40), aspect=30)
    attacks = ", ".join(at_most(12, [column[0] for column in pivot.columns]))
    basis = f"The worst of: {attacks}. {seeds_phrase(pivot.entries.values())}"
    if not all(case.complete for case in cases.values()):
        basis += " * is incomplete: a cell or a seed is lacking. – has no figure."
    return canvas.finish("Worst case", pivot.title, caption_of(pivot, basis, data.notes))


def _scale(metric: ShownMetric, means: list[float]) -> ScalarMappable:
    """Where a diverged run is off the scale, the worst shade is left to it."""
    finite = [mean * metric.scale for mean in means if np.isfinite(mean)] or [0]
    low, high = min(finite), max(finite)
    room = 0 if np.isfinite(means).all() else (high - low or 1) / 4
    shades, limits = ("cividis", (low - room, high)) if metric.sign > 0 else ("cividis_r", (low, high + room))
    return ScalarMappable(Normalize(*limits), colormaps[shades].with_extremes(bad="white"))


def _fill(
    panel: Axes, lines: list[Labels], across: list[str], cases: dict[Labels, WorstCase], scale: ScalarMappable
) -> None:
    values = np.full((len(lines), len(across)), np.nan)
    for y, x in np.ndindex(values.shape):
        case, text, ink = cases.get((*lines[y], across[x])), "–", "#666666"
        if case and case.entry.estimate:
            metric = case.entry.metric
            mean = case.entry.estimate.mean
            values[y, x] = np.clip(mean * metric.scale, *scale.get_clim())
            text = metric.text(mean) if np.isfinite(mean) else "diverged"
            ink = "white" if np.mean(scale.to_rgba(values[y, x])[:3]) < 0.48 else "black"
            text += "" if case.complete else "*"
        panel.text(x, y, text, ha="center", va="center", color=ink)
    panel.imshow(scale.to_rgba(values), aspect="auto", interpolation="nearest")
    panel.set_xticks(range(len(across)), across)
    panel.set_yticks(range(len(lines)), [wrapped(line[-1], 42) for line in lines])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
