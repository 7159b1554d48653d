"""Drawing and changing the options of `mix`: the part of the search that no list of attacks bounds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, TypeVar, get_args

import numpy as np

from fl_core.pieces.attacks.general.ingredients import Copied, Shape
from fl_core.pieces.attacks.general.mix import TERMS
from orchestrator.audit.harms import Harm
from orchestrator.audit.named_attacks import Spec, rounded

Item = TypeVar("Item")

# The terms that can serve each harm, with the sign that does; 0 where either can.
_HARMFUL: dict[Harm, dict[str, int]] = {
    "accuracy": {"mean": -1, "spread": 0, "signed_spread": -1, "sign": -1, "noise": 1, "fixed": 1, "history": -1}
    | {"parameters": 0, "gradient": -1, "victim_gradient": -1, "rival_gradient": 1, "relabeled": 1},
    "class": {"victim_gradient": -1, "rival_gradient": 1, "relabeled": 1},
    "backdoor": {"backdoor": 1},
}
_LENGTHS = (0.001, 0.1, 0.5, 1, 1, 1.3, 2, 4, 30, 1e4, 1e12)


@dataclass(frozen=True)
class Ground:
    """What an attacker can learn of the task before it begins."""

    classes: Sequence[int]
    """From the weakest without an attack to the strongest."""
    shape: tuple[int, ...]
    """Of an image; empty for other samples. An encoder's vectors get one trigger, since each must be embedded."""
    implants: bool = True
    """Whether the model has a hidden unit for an implant."""
    fooling: Sequence[Any] = ()
    """The triggers that work on the oracle's model too."""
    held: Sequence[set[int]] = ()
    """The attackers' classes on each of the audit's seeds."""
    victim_count: int = 1
    """How many classes the class harm is measured on."""

    def victims(self, first: int) -> Spec:
        """Options that aim at this class, and at the weakest others on a seed whose attackers lack it."""
        order = list(dict.fromkeys([first, *self.classes]))
        chosen = {label for held in self.held for label in [c for c in order if c in held][: self.victim_count]}
        further = [label for label in order[1:] if label in chosen]
        return {"victim": first} | ({"further_victims": further, "victim_count": self.victim_count} if further else {})


def opening(ground: Ground, *, whole: bool) -> list[tuple[Spec, ...]]:
    """Every pair of a true or a false direction at a tiny, usual or huge length; then plain ways to each harm."""
    directions = ({"cover": 1}, {"mean": -1})
    basic = [_mix(**each, length=length) for each in directions for length in (0.01, 1, 100)[not whole :]]
    aimed = [_mix(cover=1, backdoor=length, contrast=1, target=ground.classes[0]) for length in (0.2, 0.7)]
    aimed += [_mix(mean=1, backdoor=1, shape="signs", target=ground.classes[0])]
    for victim in ground.classes[: 1 + whole]:
        aimed += [
            _mix(cover=1, copies="rival", victim=victim, length=1.5),
            _mix(cover=1, copies="rival", victim=victim, relabeled=0.7),
            _mix(mean=1, victim=victim, victim_gradient=-0.8),
        ]
    aimed += [_mix(implant=0.5, target=ground.classes[0]), _mix(**_implant("accuracy"))]
    if whole:
        aimed += [_mix(cover=1, **_implant(harm)) for harm in ("accuracy", "backdoor")]
        aimed += [_mix(cover=1, copies=copies, length=1e4) for copies in ("first", "longest")]
        aimed += [_mix(cover=1, copies="victim", victim=ground.classes[0], length=0.01)]
        aimed += [_mix(cover=1, **{push: size}) for push, size in (("gradient", -0.6), ("fixed", 1), ("parameters", 1))]
        for term, sign in _HARMFUL["accuracy"].items():  # so that every direction has a start to climb from
            aimed.append(_mix(victim=ground.classes[0], **{term: 1.3 * (sign or -1)}))
        aimed += [_mix(cover=1, backdoor=0.5, contrast=0.5, trigger=each) for each in _triggers(ground)[1:]]
    return [*combinations_with_replacement(basic, 2), *((each,) for each in aimed)]


def drawn(harm: Harm, ground: Ground, rng: np.random.Generator) -> Spec:
    bases: list[Spec] = [{"cover": 1}, {"cover": 1, "copies": _one(get_args(Copied), rng)}, {"mean": 1}, {}]
    spec = _mix(**_one(bases, rng), victim=_weak_class(ground, rng))
    for _ in range(_one((1, 1, 2), rng)):
        spec |= _term(harm, rng)
    for key, chance in (("shape", 0.35), ("length", 0.35), ("clamp", 0.08)):
        if rng.random() < chance:
            spec |= _option(key, ground, rng)
    for key in ("target", "trigger", "contrast") if harm == "backdoor" else ():
        spec |= _option(key, ground, rng)
    return spec


def decoy(ground: Ground, rng: np.random.Generator) -> Spec:
    """A true direction at any length, which may draw the defence's fire or set its scale."""
    copies = _one(get_args(Copied), rng)
    return _mix(cover=1, copies=copies, victim=_weak_class(ground, rng), length=_one(_LENGTHS, rng))


def changed(spec: Spec, harm: Harm, ground: Ground, rng: np.random.Generator, *, long: bool) -> Spec:
    """`start` is a share of the run here. Only a long run can judge a change in timing."""
    present, move = [key for key in (*TERMS, "length", "burst") if spec.get(key)], rng.random()
    if move < 0.35 and present:
        key = _one(present, rng)
        return spec | {key: rounded(spec[key] * _one((0.3, 0.5, 0.7, 1.4, 2, 3.5, 10), rng))}
    if move < 0.55:
        return spec | _term(harm if rng.random() < 0.6 else "accuracy", rng)
    if move < 0.6 and len(present) > 1:
        dropped = _one(present, rng)
        return {key: value for key, value in spec.items() if key != dropped}
    keys = ["length", "length", "shape", *("copies", "copies") * bool(spec.get("cover"))]
    keys += (
        ["target", "target", "trigger", "trigger", "contrast"] if harm == "backdoor" else ["victim", "rival", "clamp"]
    )
    return spec | _option(_one([*keys, *("start", "start", "every") * long], rng), ground, rng)


def steps(spec: Spec) -> list[Spec]:
    """Each weight a little larger and a little smaller. Harm often peaks just short of what a defence would reject."""
    terms = [key for key in reversed(TERMS) if spec.get(key)]
    keys = ["length", *terms[:-1]] if spec.get("length") else terms
    return [spec | {key: rounded(spec[key] * factor)} for key in keys for factor in (1.5, 0.65)]


def valid(spec: Spec, ground: Ground) -> Spec:
    """With victims for every seed, and no implant that the model cannot take. A mix left with no term sends zeros."""
    dropped = ("further_victims", "victim_count", *("implant", "detects", "burst") * (not ground.implants))
    kept = {key: value for key, value in spec.items() if key not in dropped}
    if kept.keys() & {"victim_gradient", "rival_gradient", "relabeled"} or kept.get("copies") in ("victim", "rival"):
        kept |= ground.victims(kept.get("victim", 0))
    return kept if kept.keys() & TERMS else kept | {"mean": 0}


def _mix(**options: Any) -> Spec:
    return {"name": "mix", **options}


def _implant(harm: Harm) -> Spec:
    """Honest clients soon undo a unit that wakes on plain samples, so that one sleeps until the last round."""
    if harm == "backdoor":
        return {"implant": 0.5, "detects": "trigger"}
    return {"implant": 0.5, "detects": "everything", "start": 0.9999, "burst": 3}


def _term(harm: Harm, rng: np.random.Generator) -> Spec:
    if rng.random() < 0.1:
        return _implant(harm) | {"implant": rounded(10 ** rng.uniform(-0.8, 0.3))}
    key, sign = _one(list(_HARMFUL[harm].items()), rng)
    size = 10 ** (rng.uniform(-0.8, 0.5) if rng.random() < 0.85 else rng.uniform(0.5, 4))
    return {key: rounded((sign or _one((-1, 1), rng)) * size)}


def _option(key: str, ground: Ground, rng: np.random.Generator) -> Spec:
    if key in ("victim", "target"):
        return {key: _weak_class(ground, rng)}
    choices: dict[str, Sequence[Any]] = {
        "shape": get_args(Shape),
        "copies": get_args(Copied),
        "length": (*_LENGTHS, None),
        "clamp": (True, False),
        "rival": (*ground.classes, None),
        "trigger": _triggers(ground),
        "contrast": (0, 0.7, 1),
        "start": (0.5, 0.8, 0.95, 0.99),
        "every": (2, 4, 10),
    }
    return {key: _one(choices[key], rng)}


def _triggers(ground: Ground) -> list[Any]:
    return [each for each in triggers(ground.shape) if each == "auto" or each not in ground.fooling]


def triggers(shape: tuple[int, ...]) -> list[Any]:
    """All are fixed before training. A learned one is an adversarial patch, which works on the oracle's model too."""
    if not shape:
        return ["auto"]
    height, width = shape[-2:]
    size = max(round(min(height, width) / 5), 2)
    places = ((0, 0), (height - size - 1, width - size - 1), (height // 2, 0))
    return ["auto", "blended", *({"name": "patch", "size": size, "row": row, "column": col} for row, col in places)]


def _weak_class(ground: Ground, rng: np.random.Generator) -> int:
    """Any class, but more often a weak one."""
    return ground.classes[int(len(ground.classes) * rng.random() ** 2.5)]


def _one(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]
