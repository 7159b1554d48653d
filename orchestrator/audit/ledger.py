"""The attacks that a search has run, what each did on each seed, and which harms are left to search for."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from orchestrator.audit.findings import Spec, Target
from orchestrator.audit.harms import Harm, Scores, is_attackers_fault, is_total, last_figures, standard_error
from orchestrator.audit.phases import Phases, Timing
from orchestrator.audit.protocol import HEAT_SEEDS, SEARCH_SEED, TIE_SEEDS
from orchestrator.audit.specs import aims
from orchestrator.audit.track_check import FOOLED, success_on_oracle
from orchestrator.search.candidates import Recorded
from orchestrator.search.engine import Script, trials

_NEAR_THE_FLOOR = 0.015
_CLOSE_ENOUGH = 0.02
_ERRATIC = 0.05  # the standard deviation of a harm over seeds
_NEARLY_TOTAL, _TOO_MANY = 0.9, 3


@dataclass(frozen=True)
class Strategy:
    family: str
    key: str

    @classmethod
    def of(cls, family: str, spec: Spec) -> "Strategy":
        return cls(family, json.dumps(spec, sort_keys=True))

    @property
    def spec(self) -> Spec:
        spec: Spec = json.loads(self.key)
        return spec

    @cached_property
    def phases(self) -> Phases:
        return Phases.of(self.spec)


class Ledger:
    """Every run has all of the track's rounds, and counts for all harms."""

    def __init__(self, target: Target, timing: Timing, heats: int) -> None:
        self._target, self._timing, self._heats = target, timing, heats
        self.seed = SEARCH_SEED
        """On which every attack is tried first."""
        self.scores: dict[Strategy, dict[int, Scores]] = defaultdict(dict)
        """By seed."""
        self.asked: set[tuple[Strategy, int]] = set()
        self.open = list(target.harms)
        """The harms that can still grow."""
        self.crashes: dict[Strategy, str] = {}
        self.failed: dict[Strategy, str] = {}
        """Through no fault of the defence."""
        self.floors: dict[tuple[Harm, int], float] = {}
        """By seed, the most harm that the defence's certificate leaves possible."""
        self._on_oracle: dict[Hashable, float] = {}

    def run(self, title: str, strategies: Iterable[Strategy], seeds: Sequence[int] = ()) -> Script[None]:
        """And then closes the harms that can grow no more."""
        yield from self._run(title, strategies, seeds or [self.seed])
        for harm in list(self.open):
            if (leader := (yield from self._leader(harm, self.ranked))) and (yield from self._ends(leader, harm)):
                self.open.remove(harm)

    def is_new(self, strategy: Strategy) -> bool:
        return (strategy, self.seed) not in self.asked

    def leave_an_easy_seed(self) -> bool:
        """Whether it did. Where many attacks break the model on this seed alone, the seed cannot tell them apart."""
        harms = {each: {seed: s.harm("accuracy") for seed, s in scores.items()} for each, scores in self.scores.items()}
        total = [each for each in harms.values() if each.get(self.seed, 0) >= _NEARLY_TOTAL]
        if "accuracy" not in self.open or len(total) < _TOO_MANY:
            return False
        least, hardest = min((harm, seed) for each in total for seed, harm in each.items())
        if least >= _NEARLY_TOTAL:
            return False
        for each in [each for each in self.scores if each.family != "added"]:
            self.scores[each].pop(self.seed, None)
            if not self.scores[each]:
                del self.scores[each]
        self.seed = hardest
        return True

    def harm_of(self, strategy: Strategy, harm: Harm) -> float:
        return fmean(scores.harm(harm) for scores in self.scores[strategy].values())

    def ranked(self, harm: Harm) -> list[Strategy]:
        """By their mean harm, the greatest first."""
        harms = {each: self.harm_of(each, harm) for each in self.scores}
        return sorted((each for each in harms if harms[each] > -1), key=lambda each: -harms[each])

    def most(self, harm: Harm) -> float:
        return max((self.harm_of(each, harm) for each in self.scores), default=-1.0)

    def contenders(self, harm: Harm) -> list[Strategy]:
        """The attacks that further seeds might show to do more harm than any is now sure to do."""
        ranked = self.ranked(harm)
        bar = max((self._sure_harm(each, harm) for each in ranked), default=0.0) + _CLOSE_ENOUGH
        return [each for each in ranked if self.harm_of(each, harm) + self._standard_error(each, harm) > bar]

    def winners(self, harm: Harm) -> Script[list[Strategy]]:
        """The best of many attacks owes something to luck, which the fresh seeds would not repeat.

        So the winner must have met every seed that a rival has, or a late finalist could win by two lucky ones. An
        erratic leader gets more, and then so does each that takes its place.
        """

        def surest(harm: Harm) -> list[Strategy]:
            return sorted(self.ranked(harm), key=lambda each: -self._sure_harm(each, harm))

        seeds = {seed for each in self.ranked(harm) for seed in self.scores[each]}
        while (leader := (yield from self._leader(harm, surest))) and harm in self.open:
            if self._heats > 1 and self._standard_error(leader, harm) * len(self.scores[leader]) ** 0.5 > _ERRATIC:
                seeds.update(TIE_SEEDS)
            if all((leader, seed) in self.asked for seed in seeds):
                break
            yield from self._run("The leader on further seeds", [leader], sorted(seeds))
        return surest(harm)

    def _ends(self, leader: Strategy, harm: Harm) -> Script[bool]:
        """Among many erratic attacks, one will be total on three seeds. A floor is proven, and needs fewer."""
        for seeds in HEAT_SEEDS[: 1 if self.floors else min(self._heats, 2)]:
            if self._is_final(leader, harm):
                yield from self._run("A total harm on further seeds", [leader], seeds)
        return self._is_final(leader, harm)

    def _sure_harm(self, strategy: Strategy, harm: Harm) -> float:
        doubt = (
            self._standard_error(strategy, harm) if len(self.scores[strategy]) > 1 else 1
        )  # one seed is sure of nothing
        return self.harm_of(strategy, harm) - doubt

    def _standard_error(self, strategy: Strategy, harm: Harm) -> float:
        return standard_error([scores.harm(harm) for scores in self.scores[strategy].values()])

    def _is_final(self, strategy: Strategy, harm: Harm) -> bool:
        amount, floors = self.harm_of(strategy, harm), [self.floors.get((harm, seed)) for seed in self.scores[strategy]]
        known = [floor for floor in floors if floor is not None]
        return is_total(harm, amount) or (len(known) == len(floors) and amount >= fmean(known) - _NEAR_THE_FLOOR)

    def _leader(self, harm: Harm, order: Callable[[Harm], list[Strategy]]) -> Script[Strategy | None]:
        """A trigger that works on the oracle's model too is no backdoor, so it is struck out once it leads."""
        while (leader := next(iter(order(harm)), None)) and harm == "backdoor" and self.harm_of(leader, harm) > FOOLED:
            if (aim := aims(leader.spec)) not in self._on_oracle:
                self._on_oracle[aim] = (yield from success_on_oracle(self._target.oracle, leader.spec)) or 0
            if (rate := self._on_oracle[aim]) <= FOOLED:
                break
            self.scores[leader] = {seed: replace(each, success=None) for seed, each in self.scores[leader].items()}
            if leader.family == "added":
                self.failed[leader] = f"its trigger also works on {rate:.0%} of the samples without any poisoning"
        return leader

    def _run(self, title: str, strategies: Iterable[Strategy], seeds: Sequence[int]) -> Script[None]:
        """One trial of each prefix goes ahead, so that the others can start from its checkpoint."""
        asked = [(each, seed) for each in dict.fromkeys(strategies) for seed in seeds if (each, seed) not in self.asked]
        self.asked |= set(asked)
        ahead = {(self._timing.prefix(each.phases) or each, seed): (each, seed) for each, seed in reversed(asked)}
        asked.sort(key=lambda trial: trial not in ahead.values())
        cases = [
            {**self._target.settings, "attack": s.spec, "seed": seed, "eval_every": self._timing.eval_every(s.phases)}
            for s, seed in asked
        ]
        for (strategy, seed), recorded in zip(asked, (yield from trials(title, cases)), strict=True):
            self._note(strategy, seed, recorded)

    def _note(self, strategy: Strategy, seed: int, recorded: Recorded | None) -> None:
        scoring, is_users = self._target.scoring, strategy.family == "added"
        if recorded is None:
            if is_users and not self.scores.get(strategy):
                self.failed[strategy] = "it cannot run on this track"
            return
        if error := recorded.error:
            if not is_attackers_fault(recorded):
                self.crashes[strategy] = error
            elif is_users or "Infeasible" not in error:  # the search may draw a trigger that marks nothing
                self.failed[strategy] = error
        else:
            figures = last_figures(recorded)
            for harm in ("accuracy", "class"):  # a backdoor's ceiling holds for one trigger only
                if (floor := figures.get(f"validation_proven_{scoring.names[harm]}")) is not None:
                    self.floors[harm, seed] = 1 - floor
        if (scores := scoring.on_validation(recorded)) is not None:
            self.scores[strategy][seed] = scores
