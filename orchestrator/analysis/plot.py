"""Results as figures."""

import warnings
from collections.abc import Sequence

from orchestrator.analysis.figures.canvas import rendered
from orchestrator.analysis.figures.source import Source
from orchestrator.analysis.gallery import DEFAULT_LIMIT, choose
from orchestrator.analysis.metrics import DEFAULT_METRIC, find_metric
from orchestrator.analysis.output import Location, write_elsewhere, write_in_results
from orchestrator.analysis.selection import Where, select
from orchestrator.store.results import Results

__all__ = ["make_plots"]


def make_plots(
    results: Results,
    *,
    kinds: str | Sequence[str] | None = None,
    where: Where | None = None,
    metric: str = DEFAULT_METRIC,
    limit: int = DEFAULT_LIMIT,
    out: Location | None = None,
) -> list[str]:
    """Write figures as PNG and PDF to `out`, by default the results' `plots` folder, and return their paths.

    `kinds` are among `curves`, `heatmap`, `public`, `choices`, `weights` and `cost`: by default all that the
    data supports. At most `limit` figures of each kind are drawn, and a warning names those left out.
    """
    paths, notes = write_plots(results, kinds, where, metric, limit, out)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return paths


def write_plots(
    results: Results,
    kinds: str | Sequence[str] | None,
    where: Where | None,
    metric: str,
    limit: int,
    out: Location | None,
) -> tuple[list[str], list[str]]:
    """The paths written, and notes on what could not be drawn."""
    source = Source(select(results, where), find_metric(metric))
    exhibits, notes = choose(source, kinds, limit)
    paths = []
    for exhibit in exhibits:
        for suffix, content in rendered(exhibit.sketch.draw, ("png", "pdf")).items():
            name = f"{exhibit.name}.{suffix}"
            if out is None:
                paths.append(write_in_results(results.folder, f"plots/{name}", content))
            else:
                paths.append(write_elsewhere(out, content, name))
    return paths, [*notes, *source.damaged]
