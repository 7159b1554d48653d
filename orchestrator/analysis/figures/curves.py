"""A metric by round, with a panel for each attack, and another for each backdoor's success."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from orchestrator.analysis.estimate import margin_factor
from orchestrator.analysis.figures.canvas import Canvas, caption_of, marker_spacing, seeds_phrase
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.metric_values import MEAN
from orchestrator.analysis.metrics import ShownMetric
from orchestrator.analysis.pivot import Labels, Pivot

NEEDS = "a run that is done, and a metric that is recorded at each evaluation"
_TITLES = {
    "test_accuracy": "Test accuracy",
    "worst_class_accuracy": "Worst-class accuracy",
    "validation_accuracy": "Validation accuracy",
}


def plots(data: PlotData) -> Iterator[Plot]:
    for pivot in data.by_attack():
        if pivot.metric.curve:
            yield Plot(pivot.title, partial(_draw, data, pivot))


def _draw(data: PlotData, pivot: Pivot) -> Figure:
    metric, places = _by_round(data, pivot.metric), []
    legend: dict[str, dict[str, Any]] = {}
    shown = [(metric, _curves(data, pivot, metric))]
    if pivot.second:
        shown.append((pivot.second.metric, _curves(data, pivot, pivot.second.metric)))
    for attack in pivot.columns:
        ids = {cell.run_id for row in pivot.rows for cell in pivot.entry(row, attack).cells}
        places += [(attack, each, curves) for each, curves in shown if each is metric or ids & curves.keys()]
    canvas = Canvas(len(places))
    for panel, (attack, each, curves) in zip(canvas.panels, places, strict=True):
        canvas.name(panel, attack[0], *[each.title] * bool(pivot.second))
        legend |= _fill(panel, data, pivot, attack, each, curves)
    canvas.count_rounds()
    canvas.label_axes("Round", "Accuracy or success (%)" if pivot.second else metric.heading)
    basis = seeds_phrase(pivot.entries.values(), data.look.spread_phrase("bands"))
    if any(np.isinf(curve).any() for curve in shown[0][1].values()):
        basis += " A line ends where one of its runs diverged."
    legend = {method: legend[method] for (method,) in pivot.rows if method in legend}
    heading = f"{metric.title}{' and attack success' * bool(pivot.second)} by attack"
    return canvas.finish(heading, pivot.title, caption_of(pivot, basis, data.notes), legend)


def _by_round(data: PlotData, metric: ShownMetric) -> ShownMetric:
    """What a figure of the whole run, such as `tail_std`, was made from."""
    assert metric.curve
    if metric.curve[0] == "rounds" and metric.curve[1] in _TITLES:
        return replace(metric, title=_TITLES[metric.curve[1]], higher_is_better=True)
    return data.selection.figures.find(metric.name.removeprefix(MEAN))


def _curves(data: PlotData, pivot: Pivot, metric: ShownMetric) -> dict[str, pd.Series]:
    """By run. From its divergence on, a run has the worst value."""
    assert metric.curve
    runs, cells = data.selection.contents.runs, pivot.cells
    found = data.selection.figures.histories(metric.curve, {cell.run_id for cell in cells})
    curves = {run_id: dict(history) for run_id, history in found.items()}
    diverged = {cell.run_id for cell in cells if cell.status == "diverged"} if metric.of_outcome else set()
    for run_id, evaluations in data.selection.figures.histories(("rounds", "round"), diverged).items():
        if run_id in curves or run_id in metric.values:
            later = [round for round, _ in evaluations if round >= runs[run_id]["diverged_round"]]
            curves[run_id] = curves.get(run_id, {}) | dict.fromkeys(later, metric.worst)
    return {run_id: metric.scale * pd.Series(curve) for run_id, curve in curves.items()}


def _fill(
    panel: Axes, data: PlotData, pivot: Pivot, attack: Labels, metric: ShownMetric, curves: dict[str, pd.Series]
) -> dict[str, dict[str, Any]]:
    legend = {}
    for position, (method,) in enumerate(pivot.rows):
        ids = [cell.run_id for cell in pivot.entry((method,), attack).cells if cell.run_id in curves]
        if not ids:
            continue
        seeds = pd.DataFrame({run_id: curves[run_id] for run_id in ids}).sort_index().replace([np.inf, -np.inf], np.nan)
        look = legend[method] = data.palette.line(method)
        mean = seeds.mean(axis="columns", skipna=False)
        if mean.count() <= 1:
            panel.plot(mean, **look)[0].set_marker(look["marker"] or "_")
        else:
            panel.plot(mean, **look, markevery=marker_spacing(position, len(pivot.rows)))
        if len(ids) == 1 or method == data.palette.reference or data.look.spread == "none":
            continue
        if data.look.spread == "seeds":
            panel.plot(seeds, color=look["color"], alpha=0.35, linewidth=0.5, marker="." * (len(seeds) == 1))
        else:
            margin = margin_factor(len(ids)) * seeds.std(axis="columns")
            low, high = mean - margin, mean + margin
            if data.look.spread == "range":
                low, high = seeds.min(axis="columns", skipna=False), seeds.max(axis="columns", skipna=False)
            if metric.unit == "%":
                low, high = low.clip(lower=0), high.clip(upper=100)
            alpha = 0.15 if len(pivot.rows) <= 6 else 0.08
            panel.fill_between(mean.index, low, high, color=look["color"], alpha=alpha, linewidth=0)
    if not panel.lines:
        panel.text(0.5, 0.5, "no run has this figure", transform=panel.transAxes, ha="center", color="#666666")
    return legend
