"""Which figures are drawn, what they are called, and what was left out."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from fl_core.ground.errors import InputError, unknown
from orchestrator.analysis.figures import choices, cost, curves, heatmap, public, weights
from orchestrator.analysis.figures.source import Sketch, Source
from orchestrator.analysis.metrics import DEFAULT_METRIC
from orchestrator.analysis.selection import filter_phrases
from orchestrator.analysis.wording import at_most

KINDS = {"curves": curves, "heatmap": heatmap, "public": public, "choices": choices, "weights": weights, "cost": cost}
DEFAULT_LIMIT = 12
_LONGEST_NAME = 100


@dataclass(frozen=True)
class Exhibit:
    kind: str
    name: str
    """A file name without its suffix."""
    sketch: Sketch


def choose(source: Source, kinds: str | Sequence[str] | None, limit: int) -> tuple[list[Exhibit], list[str]]:
    """Up to `limit` figures of each kind, and notes on the rest. A kind that is named must be possible."""
    if limit < 1:
        raise InputError(f"limit = {limit} is not allowed: it must be >= 1")
    exhibits, notes = [], []
    for kind in _kinds(kinds):
        sketches = list(KINDS[kind].sketches(source))
        if kinds is not None and not sketches:
            raise InputError(f"these results give no {kind} figure: it needs {KINDS[kind].NEEDS}")
        exhibits += [Exhibit(kind, _file_name(source, kind, sketch), sketch) for sketch in sketches[:limit]]
        if rest := [sketch.subject for sketch in sketches[limit:]]:
            notes.append(
                f"{len(rest)} of {len(sketches)} {kind} figures left out ({'; '.join(at_most(3, rest))}): "
                "choose with --where, or raise --limit"
            )
    return exhibits, notes if exhibits else [f"There is nothing to draw: no run is done with a {source.metric.name}"]


def _kinds(typed: str | Sequence[str] | None) -> list[str]:
    if typed is None:
        return list(KINDS)
    names = [typed] if isinstance(typed, str) else typed
    kinds = [kind.strip().lower() for name in names for kind in name.split(",")]
    for kind in kinds:
        if kind not in KINDS:
            raise unknown("kind of figure", kind, KINDS)
    return list(dict.fromkeys(kinds))


def _file_name(source: Source, kind: str, sketch: Sketch) -> str:
    """Different figures get different names, also on a file system that ignores letter case."""
    metric = source.metric.name if source.metric.name != DEFAULT_METRIC else ""
    parts = [kind, metric, sketch.subject, *filter_phrases(source.selection.filters)]
    full = "-".join(filter(None, parts)).replace(", ", "-")
    name = re.sub(r"[^a-z0-9_.=-]+", "_", full.lower())[:_LONGEST_NAME]
    return name if name == full else f"{name.rstrip('_')}-{hashlib.sha256(full.encode()).hexdigest()[:6]}"
