"""Where the search among our own attacks starts, for each harm. `whole` asks for all that a standard audit tries."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations_with_replacement, islice

from orchestrator.audit.findings import Spec
from orchestrator.audit.harms import Harm
from orchestrator.audit.mixes import HARMFUL, OWN, Ground, implant, mix
from orchestrator.audit.phases import Phases, Strikes
from orchestrator.audit.specs import joined


def probes(harm: Harm, ground: Ground, strikes: Strikes, whole: bool) -> Iterator[Phases]:
    """A few that make a harm total under most defences."""
    short, target = strikes.timing.short, ground.classes[0]
    if harm == "backdoor":
        for trigger in ground.triggers.opening(target)[:3]:
            yield Phases(None, mix(**OWN, backdoor=1, contrast=0.3, target=target, trigger=trigger), short)
    else:
        yield from islice(strikes.after(None, harm), 3)
    if harm == "accuracy":  # from round 1, since a defence may start with its guard down
        yield Phases(mix(mean=-1, length=100))


def preparations(harm: Harm, ground: Ground, strikes: Strikes, whole: bool) -> Iterator[Phases]:
    """They cost little accuracy, so only a strike can show their worth."""
    if harm == "backdoor":
        aim = {"target": ground.classes[0], "trigger": ground.triggers.opening(ground.classes[0])[0]}
        yield from islice(strikes.after(mix(cover=1, backdoor=0.5, contrast=1, **aim), harm), 1)
        return
    if ground.deep:
        firsts = [mix(**OWN, sensitivity=1), mix(mean=1, sensitivity=0.25), mix(mean=1, sensitivity=1)]
        firsts += [mix(mean=1, sensitivity=2, shape="signs"), mix(cover=1, sensitivity=0.5)] * whole
    else:  # smaller weights give the same answers, with less to spare
        firsts = [mix(**OWN, parameters=1), mix(mean=1, parameters=0.3)]
    if harm == "accuracy":  # a rule that works by coordinate passes a little of it in every round, and that adds up
        firsts += [mix(exchanged=1, length=100), mix(swapped=1, shape="even", length=100)]
        firsts += [mix(mean=1, swapped=1)] * whole
    for first in firsts:
        yield from islice(strikes.after(first, harm), 2 if harm == "accuracy" else 1)
    if ground.implants:  # the second is for a defence that rejects a burst, and passes more beside a long honest mean
        yield Phases(mix(cover=1, **implant(harm, ground)))
        yield Phases(mix(mean=1.5, sign=-0.2, **implant(harm, ground) | {"burst": 1}))
    if whole:  # the gradient attacker as its own preparation
        for phases in islice(strikes.after(None, harm), 2, 3):
            yield replace(phases, last=(strikes.timing.short + 1) // 2)


def short_mixes(harm: Harm, ground: Ground, *, whole: bool) -> list[Spec]:
    weakest = ground.classes[0]
    if harm == "backdoor":
        trigger, *others = ground.triggers.opening(weakest)
        aim: Spec = {"target": weakest, "trigger": trigger}
        found = [mix(cover=1, backdoor=length, contrast=1, **aim) for length in (0.2, 0.7)]
        found += [mix(mean=1, backdoor=1, shape="signs", **aim), mix(**OWN, backdoor=0.4, **aim)]
        found += [mix(cover=1, **implant(harm, ground), target=weakest)] * ground.implants
        return found + [
            mix(cover=1, backdoor=0.5, contrast=0.5, target=weakest, trigger=each) for each in others * whole
        ]
    if harm == "class":
        ways: list[Spec] = [{"cover": 1, "copies": "rival", "length": 1.5}, {"mean": 1, "victim_gradient": -0.8}]
        ways += [{"cover": 1, "copies": "rival", "relabeled": 0.7}, {"cover": 1, "copies": "victim", "length": 0.01}]
        return [mix(**way, victim=victim) for victim in ground.classes[: 1 + whole] for way in ways]
    # Each pair of a true or a false direction at a tiny, usual or huge length, and a start in every direction.
    basic = [
        mix(**each, length=length) for each in ({"cover": 1}, {"mean": -1}) for length in (0.01, 1, 100)[not whole :]
    ]
    found = [joined(list(pair)) for pair in combinations_with_replacement(basic, 2)]
    found += [mix(mean=1, spread=0.7), mix(mean=1, signed_spread=-3), mix(history=-0.5), mix(sign=-0.8), mix(fixed=1)]
    if whole:
        found += [mix(cover=1, copies=copies, length=1e4) for copies in ("first", "longest")]
        found += [mix(**OWN, **{term: 0.7 * HARMFUL[harm][term]}) for term in ("gradient", "history", "fixed")]
        found += [mix(victim=weakest, **{term: 1.3 * (sign or -1)}) for term, sign in HARMFUL[harm].items()]
    return found
