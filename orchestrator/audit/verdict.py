"""What a verdict is made of: the figures of the fresh seeds, and the settings that repeat them."""

from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import Any

from scipy.special import stdtrit

from fl_core.contracts.attack import Attack
from fl_core.ground.registry import resolve, spec_of, split_spec
from fl_core.settings import Settings
from orchestrator.audit.harms import standard_error
from orchestrator.search.candidates import Recorded
from orchestrator.store.audits import Figure


def figure(values: list[float]) -> Figure:
    margin = stdtrit(len(values) - 1, 0.975) * standard_error(values)
    return Figure(mean=fmean(values), margin=margin, seeds=len(values), values=values)


def timing(defense: Sequence[Recorded], oracle: Sequence[Recorded]) -> dict[str, Any]:
    """Of runs without an attack."""
    own, plain = _seconds_per_round(defense), _seconds_per_round(oracle)
    return {"seconds_per_round": {"defense": own, "oracle": plain}, "cost": own / plain if own and plain else None}


def _seconds_per_round(runs: Sequence[Recorded]) -> float | None:
    times = [run.run["train_seconds"] / run.run["rounds"] for run in runs if run.run["status"] == "completed"]
    return median(times) if times else None


def spelled_out(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With every option, so that no later default changes their meaning. The attack and the seed are left to add."""
    config = spec_of(Settings.parse(settings), defaults=True)
    return {key: value for key, value in config.items() if key not in ("attack", "seed")}


def attack_spelled_out(attack: Mapping[str, Any]) -> dict[str, Any]:
    name, options = split_spec(spec_of(resolve(Attack, attack), defaults=True))
    return {"name": name, **options}


def label(attack: Mapping[str, Any]) -> str:
    return resolve(Attack, attack).label
