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
from orchestrator.analysis.figures.source import Sketch, Source
from orchestrator.analysis.pivot import Labels, Pivot, WorstCase
from orchestrator.analysis.wording import at_most

NEEDS = "several values of byzantine or mu"
_AXES = {"byzantine": "Byzantine clients f", "mu": "Non-iid degree μ"}


def sketches(source: Source) -> Iterator[Sketch]:
    if keys := [key for key in _AXES if source.varies(key)]:
        for pivot in source.by_attack(*keys):
            if len({row[1:] for row in pivot.rows}) > 1:
                yield Sketch(pivot.title, partial(_draw, source, pivot))


def _draw(source: Source, pivot: Pivot) -> Figure:
    cases = {row: pivot.worst_case(row) for row in pivot.rows}
    means = [case.entry.estimate.mean * pivot.metric.scale for case in cases.values() if case.entry.estimate]
    shades = colormaps["cividis" if pivot.metric.higher_is_better else "cividis_r"]
    scale = ScalarMappable(Normalize(min(means), max(means)), shades.with_extremes(bad="white"))
    methods = list(dict.fromkeys(row[0] for row in pivot.rows))
    *others, across = (
        sorted({row[position] for row in pivot.rows}, key=float) for position in range(1, len(pivot.row_keys))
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
    return canvas.finish("Worst case", pivot.title, caption_of(pivot, basis, source.notes))


def _fill(
    panel: Axes, lines: list[Labels], across: list[str], cases: dict[Labels, WorstCase], scale: ScalarMappable
) -> None:
    values = np.full((len(lines), len(across)), np.nan)
    for y, x in np.ndindex(values.shape):
        case, text, ink = cases.get((*lines[y], across[x])), "–", "#666666"
        if case and case.entry.estimate:
            metric = case.entry.metric
            values[y, x] = case.entry.estimate.mean * metric.scale
            text = f"{values[y, x]:.{metric.decimals}f}"
            ink = "white" if np.mean(scale.to_rgba(values[y, x])[:3]) < 0.48 else "black"
            text += "" if case.complete else "*"
        panel.text(x, y, text, ha="center", va="center", color=ink)
    panel.imshow(scale.to_rgba(values), aspect="auto", interpolation="nearest")
    panel.set_xticks(range(len(across)), across)
    panel.set_yticks(range(len(lines)), [wrapped(line[-1], 42) for line in lines])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
