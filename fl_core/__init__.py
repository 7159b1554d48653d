"""The science of tailorbench: rules, attacks, data and the training loop. It needs neither Ray nor pyarrow.

The names in `__all__` are the public surface; the modules behind them may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fl_core.ground.errors import Infeasible, InputError

if TYPE_CHECKING:
    from fl_core.api.aggregator import Aggregator, aggregate
    from fl_core.api.calls import craft, run_trial
    from fl_core.contracts.attack import Attack, CraftedAttack, Forgery, View
    from fl_core.contracts.backdoor import Delivery, Trigger
    from fl_core.contracts.defense import Aggregate, Choice, Context, Defense, Pre, Rule
    from fl_core.contracts.measurement import Measurement
    from fl_core.contracts.metric import Evaluation, Metric
    from fl_core.contracts.optimizers import ClientOptimizer, LocalStep, Rates, ServerOptimizer
    from fl_core.contracts.poisoning import AttackingClient, Preparation, RoundStart
    from fl_core.contracts.probe import Probe
    from fl_core.contracts.schedule import LrSchedule, Population, Schedule
    from fl_core.ground.registry import register
    from fl_core.material.data.base import Dataset, DataSource, Files
    from fl_core.material.data.partitions.base import Partition, TrainingRows
    from fl_core.material.data.samples import Samples
    from fl_core.material.models.base import Model, Problem
    from fl_core.material.models.network import Network
    from fl_core.material.tasks.base import Task
    from fl_core.material.updates import Layout, Segment, Updates
    from fl_core.settings import Settings
    from fl_core.training.result import TrialResult

__all__ = [
    "Aggregate",
    "Aggregator",
    "Attack",
    "AttackingClient",
    "Choice",
    "ClientOptimizer",
    "Context",
    "CraftedAttack",
    "DataSource",
    "Dataset",
    "Defense",
    "Delivery",
    "Evaluation",
    "Files",
    "Forgery",
    "Infeasible",
    "InputError",
    "Layout",
    "LocalStep",
    "LrSchedule",
    "Measurement",
    "Metric",
    "Model",
    "Network",
    "Partition",
    "Population",
    "Pre",
    "Preparation",
    "Probe",
    "Problem",
    "Rates",
    "RoundStart",
    "Rule",
    "Samples",
    "Schedule",
    "Segment",
    "ServerOptimizer",
    "Settings",
    "Task",
    "TrainingRows",
    "TrialResult",
    "Trigger",
    "Updates",
    "View",
    "aggregate",
    "craft",
    "register",
    "run_trial",
]

_HOMES = (
    # Lower layers first, so that a name costs no import that it does not need.
    "ground.registry",
    "material.updates",
    "material.data.base",
    "material.data.samples",
    "material.data.partitions.base",
    "material.models.base",
    "material.models.network",
    "material.tasks.base",
    "contracts.defense",
    "contracts.attack",
    "contracts.backdoor",
    "contracts.poisoning",
    "contracts.probe",
    "contracts.measurement",
    "contracts.metric",
    "contracts.optimizers",
    "contracts.schedule",
    "settings",
    "training.result",
    "api.aggregator",
    "api.calls",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which only read results never load torch."""
    if name in __all__:
        for home in _HOMES:
            if value := getattr(import_module(f"fl_core.{home}"), name, None):
                return value
    raise AttributeError(f"module 'fl_core' has no attribute {name!r}")
