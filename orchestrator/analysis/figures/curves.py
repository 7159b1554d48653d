"""Accuracy by round, with a panel for each attack."""

from collections.abc import Iterator
from functools import partial

from matplotlib.figure import Figure

from orchestrator.analysis.estimate import margin_factor
from orchestrator.analysis.figures.canvas import Canvas, caption_of, marker_spacing, seeds_phrase
from orchestrator.analysis.figures.source import Sketch, Source
from orchestrator.analysis.pivot import Pivot

NEEDS = "a run that is done, and an accuracy as the metric"
_CURVES = {
    "final_accuracy": ("test_accuracy", "Test accuracy"),
    "tail_accuracy": ("test_accuracy", "Test accuracy"),
    "tail_std": ("test_accuracy", "Test accuracy"),
    "worst_class_accuracy": ("worst_class_accuracy", "Worst-class accuracy"),
    "validation_accuracy": ("validation_accuracy", "Validation accuracy"),
}


def sketches(source: Source) -> Iterator[Sketch]:
    if source.metric.name in _CURVES:
        for pivot in source.by_attack():
            yield Sketch(pivot.title, partial(_draw, source, pivot))


def _draw(source: Source, pivot: Pivot) -> Figure:
    column, title = _CURVES[source.metric.name]
    rounds = source.rows("rounds", pivot.cells, ["round", column])
    canvas, legend = Canvas(len(pivot.columns)), {}
    for panel, attack in zip(canvas.panels, pivot.columns, strict=True):
        canvas.name(panel, attack[0])
        for position, (method,) in enumerate(pivot.rows):
            ids = [cell.run_id for cell in pivot.entry((method,), attack).cells]
            seeds = rounds[rounds["run_id"].isin(ids)].pivot(index="round", columns="run_id", values=column)
            if (seeds := 100 * seeds.dropna(axis="columns")).empty:
                continue
            look = legend[method] = source.palette.line(method)
            mean = seeds.mean(axis="columns")
            if len(mean) == 1:
                panel.plot(mean, **look)[0].set_marker(look["marker"] or "_")
            else:
                panel.plot(mean, **look, markevery=marker_spacing(position, len(pivot.rows)))
            if seeds.shape[1] > 1 and method != source.palette.reference:
                margin = margin_factor(seeds.shape[1]) * seeds.std(axis="columns")
                low, high = (mean - margin).clip(lower=0), (mean + margin).clip(upper=100)
                alpha = 0.15 if len(pivot.rows) <= 6 else 0.08
                panel.fill_between(mean.index, low, high, color=look["color"], alpha=alpha, linewidth=0)
        if not panel.lines:
            panel.text(0.5, 0.5, "no run is done", transform=panel.transAxes, ha="center", color="#666666")
    canvas.count_rounds()
    canvas.label_axes("Round", f"{title} (%)")
    basis = seeds_phrase(pivot.entries.values(), "bands are 95% intervals")
    legend = {method: legend[method] for (method,) in pivot.rows if method in legend}
    return canvas.finish(f"{title} by attack", pivot.title, caption_of(pivot, basis, source.notes), legend)
