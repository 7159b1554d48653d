"""Which figures are drawn, what they are called, and what was left out."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.figures import choices, cost, curves, heatmap, line, public, tradeoff, weights
from orchestrator.analysis.figures.plot_data import Plot, PlotData
from orchestrator.analysis.metrics import DEFAULT_METRIC
from orchestrator.analysis.selection import filter_phrases
from orchestrator.analysis.wording import at_most

KINDS = {
    "curves": curves,
    "heatmap": heatmap,
    "public": public,
    "line": line,
    "tradeoff": tradeoff,
    "choices": choices,
    "weights": weights,
    "cost": cost,
}
DEFAULT_LIMIT = 12
_LONGEST_NAME = 100


@dataclass(frozen=True)
class NamedPlot:
    kind: str
    name: str
    """A file name without its suffix."""
    plot: Plot


def choose(data: PlotData, kinds: str | Sequence[str] | None, limit: int) -> tuple[list[NamedPlot], list[str]]:
    """Up to `limit` figures of each kind, and notes on the rest. A kind that is named must be possible."""
    if limit < 1:
        raise InputError(f"limit = {limit} is not allowed: it must be >= 1")
    chosen, notes = [], []
    kinds = "line" if kinds is None and data.look.x else kinds
    for kind in _kinds(kinds):
        plots = list(KINDS[kind].plots(data))
        if kinds is not None and not plots:
            raise InputError(f"these results give no {kind} figure: it needs {KINDS[kind].NEEDS}")
        chosen += [NamedPlot(kind, _file_name(data, kind, plot), plot) for plot in plots[:limit]]
        if rest := [plot.subject for plot in plots[limit:]]:
            notes.append(
                f"{len(rest)} of {len(plots)} {kind} figures left out ({'; '.join(at_most(3, rest))}): "
                "choose with --where, or raise --limit"
            )
    return chosen, notes if chosen else [f"There is nothing to draw: no run is done with a {data.metric.name}"]


def _kinds(typed: str | Sequence[str] | None) -> list[str]:
    if typed is None:
        return list(KINDS)
    names = [typed] if isinstance(typed, str) else typed
    kinds = [kind.strip().lower() for name in names for kind in name.split(",")]
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind of figure", kind, KINDS)
    return list(dict.fromkeys(kinds))


def _file_name(data: PlotData, kind: str, plot: Plot) -> str:
    """Different figures get different names, also on a file system that ignores letter case."""
    metric = data.metric.name if data.metric.name != DEFAULT_METRIC else ""
    parts = [kind, metric, plot.subject, *filter_phrases(data.selection.filters), *data.look.marks]
    full = "-".join(filter(None, parts)).replace(", ", "-")
    name = re.sub(r"[^a-z0-9_.=-]+", "_", full.lower())[:_LONGEST_NAME]
    return name if name == full else f"{name.rstrip('_')}-{hashlib.sha256(full.encode()).hexdigest()[:6]}"
