"""Drawing and changing the options of `mix`: the part of the search that no list of attacks bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

import numpy as np

from fl_core.pieces.attacks.general.ingredients import Copied, Shape
from fl_core.pieces.attacks.general.mix import TERMS
from orchestrator.audit.findings import Spec
from orchestrator.audit.harms import Harm
from orchestrator.audit.specs import halves, joined, rounded
from orchestrator.audit.triggers import Triggers, aimed_at

Item = TypeVar("Item")

HARMFUL: dict[Harm, dict[str, int]] = {
    "accuracy": {"mean": -1, "spread": 0, "signed_spread": -1, "sign": -1, "noise": 1, "fixed": 1, "history": -1}
    | {"parameters": 0, "gradient": -1, "victim_gradient": -1, "rival_gradient": 1, "relabeled": 1}
    | {"swapped": 1, "exchanged": 1},
    "class": {"victim_gradient": -1, "rival_gradient": 1, "relabeled": 1},
    "backdoor": {"backdoor": 1},
}
"""The terms that can serve each harm, with the sign that does; 0 where either can."""
OWN: Spec = {"cover": 1, "copies": "own"}
"""The attackers' true updates. Where they alone hold a class, a defence can hardly do without them."""

_LENGTHS = (0.001, 0.1, 0.5, 1, 1, 1.3, 2, 4, 30, 1e4, 1e12)


@dataclass(frozen=True)
class Ground:
    """What an attacker can learn of the task before it begins."""

    classes: Sequence[int]
    """From the weakest without an attack to the strongest."""
    triggers: Triggers
    rounds: int
    deep: bool = True
    """Whether the model has a hidden layer."""
    implants: bool = True
    """Whether it is also dense, so that it takes an implant."""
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


def mix(**options: Any) -> Spec:
    return {"name": "mix", **options}


def implant(harm: Harm, ground: Ground) -> Spec:
    """Honest clients soon undo a unit that wakes on plain samples, so that one sleeps until the last round."""
    if harm == "backdoor":
        return {"implant": 0.5, "detects": "trigger"}
    return {"implant": 0.5, "detects": "everything", "start": ground.rounds, "burst": 3}


def drawn(harm: Harm, ground: Ground, rng: np.random.Generator) -> Spec:
    bases: list[Spec] = [OWN, {"cover": 1, "copies": _one(get_args(Copied), rng)}, {"mean": 1}, {}]
    spec = mix(**_one(bases, rng), victim=weak_class(ground, rng))
    for _ in range(_one((1, 1, 2), rng)):
        spec |= _term(harm, ground, rng)
    keys = [key for key, chance in (("shape", 0.35), ("length", 0.35), ("clamp", 0.08)) if rng.random() < chance]
    for key in (*keys, *("target", "trigger", "contrast") * (harm == "backdoor")):
        spec = _with_new(key, spec, ground, rng)
    return joined([_decoy(ground, rng), spec]) if rng.random() < 0.25 else spec


def changed(
    body: Spec, others: Sequence[Spec], harm: Harm, ground: Ground, rng: np.random.Generator, *, long: bool
) -> Spec:
    """One half of the attackers, or both, send a changed mix, one of `others` or a decoy."""
    before, move, side = halves(body), rng.random(), int(rng.integers(2))
    after = [before[0], before[-1]]
    if move < 0.15 and not long:
        return drawn(harm, ground, rng)
    if 0.15 <= move < 0.3:
        after[side] = _one(others, rng) if rng.random() < 0.6 else _decoy(ground, rng)
        return joined(after)
    for _ in range(1 + (rng.random() < 0.3)):
        after[side] = _changed_half(after[side], harm, ground, rng, long)
    return after[side] if rng.random() < (0.85 if len(before) == 1 else 0.1) else joined(after)


def steps(body: Spec) -> Iterator[Spec]:
    """Each weight a little larger and a little smaller. Harm often peaks just short of what a defence would reject."""
    for side, half in enumerate(both := halves(body)):
        terms = [key for key in reversed(TERMS) if half.get(key)]
        for key in ["length", *terms[:-1]] if half.get("length") else terms:
            for factor in (1.5, 0.65):
                yield joined([*both[:side], half | {key: rounded(half[key] * factor)}, *both[side + 1 :]])


def valid(spec: Spec, ground: Ground) -> Spec:
    """With victims for every seed, and no option that is idle. A mix left with no term sends zeros."""
    if spec["name"] != "mix":
        return spec
    aims = spec.keys() & {"victim_gradient", "rival_gradient", "relabeled"} or spec.get("copies") in ("victim", "rival")
    dropped = {"victim", "further_victims", "victim_count", *["rival"] * (not aims)}
    dropped |= set() if spec.get("implant") else {"detects", "burst", "start"}
    kept = {key: value for key, value in spec.items() if key not in dropped}
    kept |= ground.victims(spec.get("victim", ground.classes[0])) if aims else {}
    return kept if kept.keys() & TERMS else kept | {"mean": 0}


def _changed_half(spec: Spec, harm: Harm, ground: Ground, rng: np.random.Generator, long: bool) -> Spec:
    present, move = [key for key in (*TERMS, "length", "burst") if spec.get(key)], rng.random()
    if move < 0.3 and present:
        key = _one(present, rng)
        return spec | {key: rounded(spec[key] * _one((0.3, 0.5, 0.7, 1.4, 2, 3.5, 10), rng))}
    if move < 0.5:
        if long and ground.deep and harm != "backdoor" and "sensitivity" not in spec:
            return spec | {"sensitivity": _size(rng)}
        return spec | _term(harm if rng.random() < 0.6 else "accuracy", ground, rng)
    if move < 0.55 and len(present) > 1:
        dropped = _one(present, rng)
        return {key: value for key, value in spec.items() if key != dropped}
    keys = ["length", "length", "shape", "base", *["copies"] * bool(spec.get("cover"))]
    if harm == "backdoor":
        keys += ["target", "target", "trigger", "trigger", "trigger", "contrast"]
    else:
        keys += ["clamp", *("victim", "rival") * ("victim" in spec)]
    return _with_new(_one([*keys, *["every"] * long], rng), spec, ground, rng)


def _decoy(ground: Ground, rng: np.random.Generator) -> Spec:
    """A true direction at any length, which may draw the defence's fire or set its scale."""
    copies = _one(get_args(Copied), rng)
    return mix(cover=1, copies=copies, victim=weak_class(ground, rng), length=_one(_LENGTHS, rng))


def _term(harm: Harm, ground: Ground, rng: np.random.Generator) -> Spec:
    if rng.random() < 0.1 and ground.implants:
        return implant(harm, ground) | {"implant": _size(rng)}
    key, sign = _one(list(HARMFUL[harm].items()), rng)
    size = _size(rng) if rng.random() < 0.85 else rounded(10 ** rng.uniform(0.5, 4))
    return {key: (sign or _one((-1, 1), rng)) * size}


def _size(rng: np.random.Generator) -> float:
    return rounded(10 ** rng.uniform(-0.8, 0.5))


def _with_new(key: str, spec: Spec, ground: Ground, rng: np.random.Generator) -> Spec:
    match key:
        case "target":
            return aimed_at(spec, weak_class(ground, rng))
        case "trigger":
            return spec | {key: ground.triggers.changed(spec.get(key), spec.get("target", 0), rng)}
        case "victim":
            return spec | {key: weak_class(ground, rng)}
        case "base":
            pushes = {key: value for key, value in spec.items() if key not in ("cover", "copies", "mean")}
            return pushes | _one([OWN, {"cover": 1}, {"mean": 1}, {}], rng)
    choices: dict[str, Sequence[Any]] = {
        "shape": get_args(Shape),
        "copies": get_args(Copied),
        "length": (*_LENGTHS, None),
        "clamp": (True, False),
        "rival": (*ground.classes, None),
        "contrast": (0, 0.7, 1),
        "every": (2, 4, 10),
    }
    return spec | {key: _one(choices[key], rng)}


def weak_class(ground: Ground, rng: np.random.Generator) -> int:
    """Any class, but more often a weak one."""
    return ground.classes[int(len(ground.classes) * rng.random() ** 2.5)]


def _one(items: Sequence[Item], rng: np.random.Generator) -> Item:
    return items[int(rng.integers(len(items)))]
