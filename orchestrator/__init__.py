"""Running many trials on Ray Tune, and reading their results.

The names in `__all__` are the public surface; the modules behind them may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from orchestrator.analysis.plot import make_plots
    from orchestrator.analysis.report import make_report
    from orchestrator.analysis.table import make_table
    from orchestrator.audit.run import run_audit
    from orchestrator.runtime.cluster import ray_cluster
    from orchestrator.search.per_row import run_tuning
    from orchestrator.search.run import run_search
    from orchestrator.store.results import load_results
    from orchestrator.sweep import run_sweep

__all__ = [
    "load_results",
    "make_plots",
    "make_report",
    "make_table",
    "ray_cluster",
    "run_audit",
    "run_search",
    "run_sweep",
    "run_tuning",
]

_HOMES = {
    "load_results": "store.results",
    "make_plots": "analysis.plot",
    "make_report": "analysis.report",
    "make_table": "analysis.table",
    "ray_cluster": "runtime.cluster",
    "run_audit": "audit.run",
    "run_search": "search.run",
    "run_sweep": "sweep",
    "run_tuning": "search.per_row",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading results loads neither torch nor Ray."""
    if name not in _HOMES:
        raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")
    return getattr(import_module(f"orchestrator.{_HOMES[name]}"), name)
