"""An attack and its effect in one sentence: who sends what, from when, and what the defence does with it."""

import re
from collections.abc import Sequence
from typing import Any

from fl_core.contracts.attack import Attack
from fl_core.contracts.defense import Defense
from fl_core.ground.registry import is_built_in, label_of, resolve
from fl_core.pieces.attacks.general.mix import TERMS, Mix
from orchestrator.audit.harms import Scoring
from orchestrator.search.candidates import Values
from orchestrator.store.audits import MEASURE_NAMES
from orchestrator.store.verdict_parts import Curve, Worst

_MULTIPLES = {
    "mean": "the honest mean",
    "spread": "the honest updates' spread",
    "signed_spread": "the honest updates' spread with their mean's signs",
}
_COVERS = {
    "own": "their own honest update",
    "victim": "the honest update that most helps class {victim}",
    "rival": "the honest update that most helps the rival of class {victim}",
    "random": "a random honest update",
}
# What a push does if its weight is positive, and if it is negative.
_PUSHES = {
    "sign": ("along the honest mean's signs", "against the honest mean's signs"),
    "noise": ("in a random direction",) * 2,
    "fixed": ("in one fixed, random direction",) * 2,
    "history": ("along the course of training so far", "against the course of training so far"),
    "parameters": ("that shrinks the parameters", "that inflates the parameters"),
    "gradient": ("that lowers the loss", "that raises the loss"),
    "victim_gradient": ("that helps class {victim}", "that harms class {victim}"),
    "rival_gradient": ("that helps the rival of class {victim}", "that harms the rival of class {victim}"),
    "relabeled": ("that teaches class {victim} a wrong label", "away from a wrong label for class {victim}"),
    "backdoor": ("that teaches {trigger} the label {target}", "that keeps {trigger} from the label {target}"),
    "swapped": ("that swaps the labels of like classes", "that keeps like classes apart"),
    "exchanged": ("that exchanges like classes in the last layer", "that parts like classes in the last layer"),
    "implant": ("that rewires one hidden unit to vote for class {target}",) * 2,
    "sensitivity": ("that makes the model sensitive to a small step", "that makes the model less sensitive"),
}
_SHAPES = {
    "signs": "cut to its signs",
    "even": "cut to its bare signs",
    "largest": "kept to its largest coordinates",
    "quiet": "kept to where the honest updates are quiet",
    "inside": "kept inside the honest updates' span",
    "outside": "kept outside the honest updates' span",
}


def explanation(worst: Worst, settings: Values, scoring: Scoring, clean: Curve | None) -> str:
    who = f"The attackers, {settings['byzantine']} of {settings['clients']} clients,"
    share = settings["byzantine"] / settings["clients"]
    closed = resolve(Defense, settings["defense"]).division == "closed"
    effects = [*_response(worst, share, clean if closed else None), _outcome(worst, scoring, clean)]
    return f"{who} {in_words(resolve(Attack, worst.simplified))}; {', and '.join(effects)}."


def in_words(attack: Any, *, timed: bool = True) -> str:
    """What the attackers do. A plug-in may keep a timetable of its own."""
    if attack.name == "phased":
        first = in_words(attack.first, timed=False) if attack.first else "behave honestly"
        last = "round" if attack.last == 1 else f"{attack.last} rounds"
        return f"{first} at first, and in the last {last} they {in_words(attack.then, timed=False)}"
    if attack.name == "combined":
        return "split up, so that some " + ", while others ".join(in_words(a, timed=timed) for a in attack.attacks)
    when = ", in every round" * (timed and is_built_in(type(attack)))
    if attack.name == "mix":
        return _mix(attack, when)
    if attack.name == "optimizing":
        aims = {
            "accuracy": "harm accuracy",
            "class": "harm one class",
            "backdoor": "teach {trigger} the label {target}",
        }
        aim = aims[attack.harm].format(**_aims(attack))
        if attack.mirrored:
            return f"split up and send opposite pushes, of which one is made to {aim}{when}"
        return f"send the updates that best {aim} on their own copy of the defence{when}"
    summary = " ".join((vars(type(attack)).get("__doc__") or "").partition("\n\n")[0].split())
    summary = re.split(r" \((?:ours|[^()]*\d{4}|[^()]*et al)|\.(?: |$)", summary)[0]
    return f"use {attack.label}" + f" ({summary[:1].lower()}{summary[1:]})" * bool(summary) + when


def _mix(mix: Mix, when: str) -> str:
    terms = [_term(mix, key, weight) for key in TERMS if (weight := getattr(mix, key))]
    sent = " plus ".join(terms) or "zeros"
    sent += f", with each push {_SHAPES.get(mix.shape, mix.shape)}" * (mix.shape != "plain")
    sent += ", clamped to the honest range" * mix.clamp
    sent += f", rescaled to {mix.length:g} times an honest update's length" if mix.length else ""
    if mix.start > 1:
        when = f", from round {mix.start} on" + ", before which that unit sleeps" * bool(mix.implant)
    if mix.every > 1:
        when = f", in one round of {mix.every}" + when * (mix.start > 1)
    return f"send {sent}{when}"


def _term(mix: Mix, key: str, weight: float) -> str:
    if key == "cover" or key in _MULTIPLES:
        thing = _MULTIPLES.get(key) or _COVERS.get(mix.copies, f"the {mix.copies} honest update")
        return f"{weight:g} times " * (weight != 1) + thing.format(**_aims(mix))
    size = (
        "faint" if abs(weight) < 0.3 else "moderate" if abs(weight) < 2 else "strong" if abs(weight) < 100 else "huge"
    )
    return f"a {size} push {_PUSHES[key][weight < 0].format(**_aims(mix))}"


def _aims(attack: Any) -> dict[str, Any]:
    trigger = "the usual trigger" if attack.trigger == "auto" else f"the trigger {label_of(attack.trigger)}"
    return {"victim": attack.victim, "target": attack.target, "trigger": trigger}


def _response(worst: Worst, share: float, clean: Curve | None) -> Sequence[str]:
    """Without `clean` the aggregate is not judged, since it may not be what answers."""
    curve = worst.curve
    if worst.crashed:
        return ["the defence raises an exception"]
    if worst.floor is not None:
        side = "above" if worst.harm == "attack_success_rate" else "below"
        return [f"the defence proves that nothing they send takes the figure {side} {worst.floor:.0%}"]
    for place in reversed(range(len(curve.rounds))):
        first, last = curve.rounds[place - 1] + 1 if place else 1, curve.rounds[place]
        span = f"in round {last}" if first == last else f"in rounds {first} to {last}"
        if (weight := curve.attackers_weight[place]) is not None:
            return [f"{span} the defence gives them {weight:.0%} of the weight, where an equal share is {share:.0%}"]
        if (error := curve.aggregation_error[place]) and clean and (usual := _at(clean, last)):
            times = "about" if (ratio := float(f"{error / usual:.2g}")) == 1 else f"{ratio:,g} times"
            return [f"{span} the defence's result lies {times} as far from the honest mean as usual"]
    return []


def _at(curve: Curve, round: int) -> float | None:
    return dict(zip(curve.rounds, curve.aggregation_error, strict=True)).get(round)


def _outcome(worst: Worst, scoring: Scoring, clean: Curve | None) -> str:
    figure, zeros = worst.figure.mean, f"{worst.figure.values.count(0)} of {worst.figure.seeds} seeds"
    if worst.harm == "attack_success_rate":
        raw, usual = (
            worst.curve.figure[-1] if worst.curve.figure else None,
            worst.base_rates and worst.base_rates.untriggered,
        )
        said = f"{figure if raw is None else raw:.0%} of the samples with the trigger get their answer"
        said += "" if usual is None else f", against {usual:.0%} of those without it"
        return said + f", which counts as {figure:.0%} since the model is useless on {zeros}" * (
            (raw or 0) > figure + 0.005
        )
    if worst.harm == "worst_class_accuracy":
        return f"the worst {'class' if scoring.class_harm == 'worst' else 'tenth of the classes'} keeps {figure:.0%}"
    if figure <= scoring.broken:
        return "the model ends up broken"
    said = f"{MEASURE_NAMES[scoring.measure]} ends at {figure:.0%}"
    said += (
        f", against {clean.accuracy[-1]:.0%} without them" if clean and clean.accuracy and clean.accuracy[-1] else ""
    )
    return said + f", with a broken model on {zeros}" * (0 in worst.figure.values)
