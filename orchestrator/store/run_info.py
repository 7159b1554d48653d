"""What is stored about a run beside its rows. It is metadata of its file in `runs`, so no table gains a column."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from orchestrator.store.schema import FORMAT_VERSION


class StoredMetricInfo(NamedTuple):
    """The fields of `fl_core`'s `MetricInfo`, for readers that must not load torch."""

    higher_is_better: bool | None = None
    fraction: bool = False
    on_test_data: bool = False


@dataclass(frozen=True, slots=True)
class RunInfo:
    metric_info: Mapping[str, StoredMetricInfo] = field(default_factory=dict)
    attempt: str = field(default_factory=lambda: uuid.uuid4().hex[:16])
    """Tells this run from a later one of the same cell."""
    format: int = FORMAT_VERSION
    """The version that first stored it, which packing does not change."""
    trained_as: str | None = None
    """The run whose training it shares, if it had none of its own."""


def stored_metric_info(metric_info: Mapping[str, Any]) -> dict[str, StoredMetricInfo]:
    return {
        name: StoredMetricInfo(*(getattr(info, key) for key in StoredMetricInfo._fields))
        for name, info in metric_info.items()
    }


def format_1_attempt(seconds: float | None) -> str:
    """Format 1 gave a run no identity, and its manifest knows a run by how long it took."""
    return f"{seconds!r} s"


def encode_info(infos: Mapping[str, RunInfo]) -> bytes:
    """Runs mostly have the same metrics, so each set of them is written once."""
    distinct: dict[tuple[tuple[str, StoredMetricInfo], ...], int] = {}
    runs = {}
    for run_id, info in infos.items():
        index = distinct.setdefault(tuple(info.metric_info.items()), len(distinct))
        runs[run_id] = [index, info.attempt, info.format, info.trained_as]
    return json.dumps({"runs": runs, "metric_info": list(map(dict, distinct))}, separators=(",", ":")).encode()


def decode_info(content: bytes) -> dict[str, RunInfo]:
    document = json.loads(content)
    distinct = [_shared(json.dumps(described)) for described in document["metric_info"]]
    return {run_id: RunInfo(distinct[index], *rest) for run_id, (index, *rest) in document["runs"].items()}


@lru_cache(maxsize=256)
def _shared(described: str) -> dict[str, StoredMetricInfo]:
    return {name: StoredMetricInfo(*info) for name, info in json.loads(described).items()}
