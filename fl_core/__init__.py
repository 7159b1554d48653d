"""The science of tailorbench: rules, attacks, data and the training loop. It needs neither Ray nor pyarrow.

The names in `__all__` are the public surface; the modules behind them may move.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fl_core.ground.errors import Infeasible, InputError

if TYPE_CHECKING:
    from fl_core.api.calls import aggregate, craft, run_trial
    from fl_core.contracts.attack import Attack, CraftedAttack, Forgery, View
    from fl_core.contracts.defense import Aggregate, Context, Rule
    from fl_core.ground.registry import register
    from fl_core.material.data.base import Dataset, DataSource, Files
    from fl_core.material.models.base import Model
    from fl_core.material.updates import Updates

__all__ = [
    "Aggregate",
    "Attack",
    "Context",
    "CraftedAttack",
    "DataSource",
    "Dataset",
    "Files",
    "Forgery",
    "Infeasible",
    "InputError",
    "Model",
    "Rule",
    "Updates",
    "View",
    "aggregate",
    "craft",
    "register",
    "run_trial",
]

_HOMES = (
    "ground.registry",
    "material.updates",
    "contracts.defense",
    "contracts.attack",
    "material.data.base",
    "material.models.base",
    "api.calls",
)


def __getattr__(name: str) -> Any:
    """Import on first use, so that commands which only read results never load torch."""
    if name in __all__:
        for home in _HOMES:
            if value := getattr(import_module(f"fl_core.{home}"), name, None):
                return value
    raise AttributeError(f"module 'fl_core' has no attribute {name!r}")
