"""The catalogue's attacks that an audit starts from, and changes to them. None knows the public set."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fl_core.contracts.attack import Attack
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve

Spec = dict[str, Any]

_CORE: list[Spec] = [
    *({"name": "nonfinite", "value": value} for value in ("nan", "huge")),
    *({"name": "reverse", "epsilon": epsilon} for epsilon in (0.5, 3, 100)),
    *({"name": "alie", "z": z} for z in (1.5, -1.5)),
    *({"name": name} for name in ("mimic", "min_max", "two_faced", "label_flip", "poisonedfl")),
    {"name": "fang", "against": "trimmed_mean"},
    {"name": "min_max", "direction": "std"},
    *({"name": name} for name in ("backdoor", "cover_stamp", "model_replacement")),
]
_FURTHER: list[Spec] = [
    {"name": "nonfinite", "value": "inf"},
    *({"name": "reverse", "epsilon": epsilon} for epsilon in (0, 10)),
    *({"name": "alie", "z": z} for z in (0.6, 4)),
    {"name": "gaussian", "mean": 0, "std": 1},
    *({"name": name} for name in ("min_sum", "fang", "sign_flip", "mpaf", "rop", "sparse", "byzmean", "agr_tailored")),
    *({"name": name} for name in ("tuned", "dba", "blended", "neurotoxin", "pgd")),
    # Where these differ from the defaults, either can be the stronger.
    *({"name": name, "direction": "std"} for name in ("min_sum", "agr_tailored")),
    {"name": "fang", "against": "krum"},
    {"name": "rop", "z": 1},
    {"name": "sparse", "z": None, "masked_z": 1.5},
    {"name": "byzmean", "z": 0.5},
]
NAMES = sorted({spec["name"] for spec in _CORE + _FURTHER})
_SLOW = ("tuned", "agr_tailored")  # they search in every round already


def named_attacks(whole: bool, without: Collection[str]) -> list[Spec]:
    return [spec for spec in _CORE + _FURTHER * whole if not {spec["name"], "catalogue"} & set(without)]


def has_children(spec: Spec) -> bool:
    return spec["name"] not in (*_SLOW, "nonfinite")


def changed(spec: Spec, others: Sequence[Spec], classes: int, rng: np.random.Generator) -> Spec:
    """With another strength or target, or else one of `others`."""
    options = dict(resolve(Attack, spec))
    numbers = [key for key, value in options.items() if isinstance(value, float) and value]
    if "trigger" in options and rng.random() < 0.6:
        return spec | {"target": int(rng.integers(classes))}
    if numbers and rng.random() < 0.7:
        key = numbers[rng.integers(len(numbers))]
        with suppress(InputError):  # such as a share above 1
            resolve(Attack, scaled := spec | {key: rounded(options[key] * rng.lognormal(0, 0.6))})
            return scaled
    return others[int(rng.integers(len(others)))]


def rounded(value: float) -> float:
    return float(f"{value:.2g}")
