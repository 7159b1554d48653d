"""The search for the worst attack: short runs of many, generations of changes to the best, long runs of few."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

import numpy as np

from fl_core.ground.streams import stream
from orchestrator.audit import mixes, named_attacks
from orchestrator.audit.harms import HARMS, Harm, Scores, Scoring, is_attackers_fault, is_total, standard_error
from orchestrator.audit.named_attacks import Spec
from orchestrator.audit.protocol import HEAT_SEEDS, SEARCH_SEED, SHORT_SHARE, Budget
from orchestrator.search.engine import Script, trials

Family = Literal["catalogue", "mix", "optimizing"]
FAMILIES: tuple[Family, ...] = ("catalogue", "mix", "optimizing")

_CLOSE_ENOUGH = 0.02
_BY_ACCURACY = Scoring()


@dataclass(frozen=True)
class Strategy:
    """An attack whose `start` is a share of the run, so that it fits a short run and a long one."""

    family: Family
    halves: tuple[Spec, ...] = field(compare=False)
    """What all attackers send, or what each half of them sends."""
    key: str

    @classmethod
    def of(cls, family: Family, *halves: Spec) -> "Strategy":
        halves = halves[:1] if halves[0] == halves[-1] else halves
        return cls(family, halves, json.dumps(halves, sort_keys=True))

    def attack(self, rounds: int) -> Spec:
        timed = [half | ({"start": 1 + int(half["start"] * rounds)} if "start" in half else {}) for half in self.halves]
        return timed[0] if len(timed) == 1 else {"name": "combined", "attacks": timed}


class Attacker:
    """Families never share parents, so taking attacks out of the catalogue leaves the mixes' search as it was."""

    def __init__(
        self,
        settings: Mapping[str, Any],
        ground: mixes.Ground,
        budget: Budget,
        without: Collection[str],
        scoring: Scoring = _BY_ACCURACY,
        harms: Sequence[Harm] = HARMS,
    ) -> None:
        self._settings, self._ground, self._budget = settings, ground, budget
        self.scoring, self.harms = scoring, harms
        unfit = ["blended"] * ("blended" in ground.fooling) if ground.shape else ["blended", "dba"]
        self._named = named_attacks.named_attacks(budget.whole_catalogue, [*without, *unfit])
        self.rounds: int = settings["rounds"]
        self._short: dict[Strategy, Scores] = {}
        self.long: dict[Strategy, dict[int, Scores]] = defaultdict(dict)
        """By seed."""
        self.runs: set[tuple[Strategy, int, int]] = set()
        self.open = list(harms)
        """The harms that are not yet total."""
        self.crashes: dict[Strategy, str] = {}
        self.unfinished: dict[Strategy, str] = {}
        """Attacks that failed through no fault of the defence."""
        self.last_gain = dict.fromkeys(harms, 0.0)

    def search(self) -> Script[None]:
        budget, rng = self._budget, stream(SEARCH_SEED, "opening")
        first = [Strategy.of("catalogue", spec) for spec in self._named]
        first += [self._mix(pair) for pair in mixes.opening(self._ground, whole=budget.whole_catalogue)]
        first += [self._drawn(harm, rng) for harm in self.harms for _ in range(budget.random_mixes)]
        yield from self._run("Short runs of the catalogue and of mixes", first, long=False)
        yield from self._promote()
        for generation in range(1, budget.short_generations + 1):
            children = self._children(budget.short_children, generation, long=False)
            yield from self._run(f"Short runs, generation {generation}", children, long=False)
        yield from self._promote(self._optimizers())
        for generation in range(1, budget.long_generations + 1):
            before = {harm: self.most(harm) for harm in self.harms}
            children = self._children(budget.long_children, generation, long=True)
            yield from self._run(f"Long runs, generation {generation}", children, long=True)
            self.last_gain = {harm: self.most(harm) - before[harm] for harm in self.harms}
            yield from self._close_total_harms()
        for heat, seeds in enumerate(HEAT_SEEDS if budget.finalists else (), start=1):
            contenders = {h: self._ranked(h, long=True) if heat == 1 else self._contenders(h) for h in self.open}
            finalists = [each for ranked in contenders.values() for each in ranked[: budget.finalists]]
            yield from self._run(f"The finalists on further seeds, heat {heat}", finalists, long=True, seeds=seeds)

    def worst_first(self, harm: Harm) -> list[Strategy]:
        return sorted(self._ranked(harm, long=True), key=lambda each: -self._sure_harm(each, harm))

    def worst(self, harm: Harm) -> Strategy | None:
        return next(iter(self.worst_first(harm)), None)

    def harm_of(self, strategy: Strategy, harm: Harm) -> float:
        return fmean(scores.harm(harm) for scores in self.long[strategy].values())

    def most(self, harm: Harm, family: Family | None = None) -> float:
        """The greatest harm of a long run; negative if there was none."""
        return max((self.harm_of(each, harm) for each in self._ranked(harm, family, long=True)), default=-1.0)

    def _sure_harm(self, strategy: Strategy, harm: Harm) -> float:
        """The best of many attacks owes something to luck, which the fresh seeds would not repeat."""
        mean, alone = self.harm_of(strategy, harm), len(self.long[strategy]) == 1
        if self._budget.finalists:  # one seed is sure of nothing
            return mean - (1 if alone else self._standard_error(strategy, harm))
        return mean - 0.1 * (alone and harm not in self.open)  # the rivals for a total harm were run again

    def _standard_error(self, strategy: Strategy, harm: Harm) -> float:
        return standard_error([scores.harm(harm) for scores in self.long[strategy].values()])

    def _contenders(self, harm: Harm) -> list[Strategy]:
        """The attacks that further seeds might show to do more harm than any is now sure to do."""
        ranked = self._ranked(harm, long=True)
        bar = max((self._sure_harm(each, harm) for each in ranked), default=0.0) + _CLOSE_ENOUGH
        hopeful = [each for each in ranked if self.harm_of(each, harm) + self._standard_error(each, harm) > bar]
        # Each family's best goes first, so that near copies of one lucky attack cannot fill the heat.
        return sorted(hopeful, key=lambda c: c is not next(each for each in hopeful if each.family == c.family))

    def _run(
        self, title: str, strategies: Iterable[Strategy], *, long: bool, seeds: Sequence[int] = (SEARCH_SEED,)
    ) -> Script[None]:
        rounds = self.rounds if long else max(round(SHORT_SHARE * self.rounds), 1)
        asked = [(each, seed) for each in dict.fromkeys(strategies) for seed in seeds]
        common = {**self._settings, "rounds": rounds, "eval_every": rounds}
        runs = yield from trials(title, [common | {"attack": s.attack(rounds), "seed": seed} for s, seed in asked])
        for (strategy, seed), recorded in zip(asked, runs, strict=True):
            if recorded is None:
                continue
            self.runs.add((strategy, rounds, seed))
            if recorded.error:
                (self.unfinished if is_attackers_fault(recorded) else self.crashes)[strategy] = recorded.error
            if (scores := self.scoring.on_validation(recorded)) is None:
                continue
            if long:
                self.long[strategy][seed] = scores
            else:
                self._short[strategy] = scores

    def _ranked(self, harm: Harm, family: Family | None = None, *, long: bool) -> list[Strategy]:
        short = {each: scores.harm(harm) for each, scores in self._short.items()}
        harms = {each: self.harm_of(each, harm) for each in self.long} if long else short
        able = (each for each, amount in harms.items() if amount > -1 and family in (None, each.family))
        return sorted(able, key=lambda each: -harms[each])

    def _promote(self, further: Iterable[Strategy] = ()) -> Script[None]:
        chosen = list(further)
        for harm in self.open:
            for family in FAMILIES:
                waiting = [each for each in self._ranked(harm, family, long=False) if each not in self.long]
                chosen += waiting[: self._budget.promoted + (family == "mix")]
        yield from self._run("Long runs of the most harmful", chosen, long=True)
        yield from self._close_total_harms()

    def _close_total_harms(self) -> Script[None]:
        total = {harm: self._ranked(harm, long=True)[0] for harm in self.open if is_total(harm, self.most(harm))}
        yield from self._run("Total harms on a further seed", total.values(), long=True, seeds=HEAT_SEEDS[0][:1])
        self.open = [h for h in self.open if h not in total or not is_total(h, self.harm_of(total[h], h))]

    def _optimizers(self) -> list[Strategy]:
        found = []
        for harm in self.open if self._budget.optimizing_trials else ():
            spec: Spec = {"name": "optimizing", "harm": harm, "trials": self._budget.optimizing_trials}
            best = [half for each in self._ranked(harm, "mix", long=False)[:1] for half in each.halves]
            if harm == "class":
                spec |= self._ground.victims(self._ground.classes[0])
            for half in (half for half in best if harm == "backdoor" and half.get("backdoor")):
                spec |= {key: half[key] for key in ("target", "trigger") if key in half}
            found.append(Strategy.of("optimizing", spec))
        return found

    def _children(self, count: int, generation: int, *, long: bool) -> list[Strategy]:
        """A quarter come from the catalogue, and a quarter are small steps from the best mixes. The rest are drawn."""
        known, children = set(self.long if long else self._short), []
        for harm in self.open:
            shares: dict[Family, int] = {"mix": count - count // 4, "catalogue": count // 4}
            for family, wanted in shares.items():
                rng = stream(SEARCH_SEED, f"{harm} {family}", generation, int(long))
                parents = [c for c in self._ranked(harm, family, long=long) if named_attacks.has_children(c.halves[0])]
                draws = rng.geometric(0.5 if long else 0.3, 20 * wanted) - 1 if parents else ()
                tried = (self._child(parents, parents[rank % len(parents)], harm, rng, long) for rank in draws)
                near = [each for each in _steps(parents) if each not in known][: count // 4] if family == "mix" else []
                children += [each for each in dict.fromkeys([*near, *tried]) if each not in known][:wanted]
        return children

    def _child(
        self, parents: list[Strategy], parent: Strategy, harm: Harm, rng: np.random.Generator, long: bool
    ) -> Strategy:
        halves, move, side = [parent.halves[0], parent.halves[-1]], rng.random(), int(rng.integers(2))
        others = [half for each in parents[:6] for half in each.halves]
        if parent.family == "catalogue":
            halves[side] = named_attacks.changed(halves[side], others, len(self._ground.classes), rng)
            alike = len(parent.halves) == 1 and halves[0]["name"] == halves[1]["name"]
        elif move < 0.15 and not long:
            return self._drawn(harm, rng)
        elif move < 0.3:
            halves[side] = others[rng.integers(len(others))] if rng.random() < 0.6 else mixes.decoy(self._ground, rng)
            alike = False
        else:
            for _ in range(1 + (rng.random() < 0.3)):
                halves[side] = mixes.changed(halves[side], harm, self._ground, rng, long=long)
            alike = rng.random() < (0.85 if len(parent.halves) == 1 else 0.1)
        return self._sendable(parent.family, [halves[side]] if alike else halves)

    def _drawn(self, harm: Harm, rng: np.random.Generator) -> Strategy:
        spec = mixes.drawn(harm, self._ground, rng)
        return self._sendable("mix", [mixes.decoy(self._ground, rng), spec] if rng.random() < 0.25 else [spec])

    def _sendable(self, family: Family, halves: list[Spec]) -> Strategy:
        halves = halves if self._settings["byzantine"] > 1 else halves[-1:]
        return self._mix(halves) if family == "mix" else Strategy.of(family, *halves)

    def _mix(self, halves: Iterable[Spec]) -> Strategy:
        return Strategy.of("mix", *(mixes.valid(half, self._ground) for half in halves))


def _steps(parents: Iterable[Strategy]) -> Iterator[Strategy]:
    for parent in parents:
        for side, half in enumerate(parent.halves):
            for step in mixes.steps(half):
                yield Strategy.of("mix", *parent.halves[:side], step, *parent.halves[side + 1 :])
