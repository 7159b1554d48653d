"""The metric against the amount of public data, with a panel for each attack."""

import math
from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from orchestrator.analysis.figures.canvas import Canvas, caption_of, seeds_phrase
from orchestrator.analysis.figures.plot_data import Plot, PlotData, subject_of
from orchestrator.analysis.matching import number
from orchestrator.analysis.pivot import Pivot

NEEDS = "several values of public_fraction or public_size"
_AXES = {"public_fraction": "Public fraction", "public_size": "Public samples"}


def plots(data: PlotData) -> Iterator[Plot]:
    for key in filter(data.varies, _AXES):
        for pivot in data.by_attack(key):
            if len(_amounts(pivot)) > 1:
                yield Plot(subject_of(pivot, key), partial(_draw, data, pivot))


def _amounts(pivot: Pivot) -> list[str]:
    """`public_size` is `none` where a fraction decides, which has no place on this axis."""
    return sorted({amount for _, amount in pivot.rows if number(amount) is not None}, key=lambda a: number(a) or 0)


def _draw(data: PlotData, pivot: Pivot) -> Figure:
    key, amounts, metric = pivot.row_keys[1], _amounts(pivot), pivot.metric
    places = [number(amount) or 0 for amount in amounts]
    canvas, legend = Canvas(len(pivot.columns)), {}
    for panel, attack in zip(canvas.panels, pivot.columns, strict=True):
        canvas.name(panel, attack[0])
        for method in dict.fromkeys(row[0] for row in pivot.rows):
            estimates = [pivot.entry((method, amount), attack).estimate for amount in amounts]
            if not any(estimates):
                continue
            look = legend[method] = data.palette.line(method)
            # NaN breaks the line at a cell that is lacking, or whose divergence puts it off the scale.
            means = [each.mean * metric.scale if each and math.isfinite(each.mean) else math.nan for each in estimates]
            margins = [each.margin * metric.scale if each and each.margin else math.nan for each in estimates]
            if method != data.palette.reference:
                panel.errorbar(places, means, margins, **look, capsize=2, elinewidth=0.7)
            elif len(known := [mean for mean in means if not math.isnan(mean)]) == 1:
                panel.axhline(known[0], **look)
            else:
                panel.plot(places, means, **look)[0].set_marker("_")
    first = canvas.panels[0]
    if places[-1] >= 10 * (least := places[0] or places[1]):
        first.set_xscale(**{"value": "log"} if places[0] else {"value": "symlog", "linthresh": least})
    first.set_xticks(places, amounts)
    first.xaxis.set_minor_locator(NullLocator())
    if len(amounts) > 5:
        for panel in canvas.panels:
            panel.tick_params("x", labelrotation=45)
    canvas.keep_in_range(metric)
    canvas.label_axes(_AXES[key], metric.heading)
    basis = seeds_phrase(pivot.entries.values(), "bars are 95% intervals")
    if any(amount not in amounts for _, amount in pivot.rows):
        basis += f" Cells with no {key} are not shown."
    return canvas.finish("The effect of public data", pivot.title, caption_of(pivot, basis, data.notes), legend)
