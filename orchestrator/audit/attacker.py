"""The search for the worst attack: many short ones, a few for the whole run, and many strikes after the best."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from math import ceil

import numpy as np

from fl_core.ground.streams import stream
from orchestrator.audit import mixes, named_attacks, openings
from orchestrator.audit.findings import Spec, Target
from orchestrator.audit.harms import Harm
from orchestrator.audit.ledger import Ledger, Strategy
from orchestrator.audit.phases import Phases, Strikes, Timing
from orchestrator.audit.protocol import HEAT_SEEDS, SEARCH_SEED, Budget
from orchestrator.audit.specs import halves, is_timed, joined, plants
from orchestrator.search.engine import Script

OURS = ("mix", "optimizing")
"""The families that owe nothing to a list of attacks. The second holds all in which the gradient attacker strikes."""

_NOTABLE = {"accuracy": 0.02, "class": 0.1, "backdoor": 0.1}
_PREPARATIONS_STRUCK, _STRIKES_A_FINALIST = 2, 2
_LIKELIEST_WINNERS = 12


class Attacker:
    """Our own families take no parent from the others, so leaving those out changes only which harms are open."""

    def __init__(self, target: Target, ground: mixes.Ground, budget: Budget, timing: Timing, ledger: Ledger) -> None:
        self._target, self._ground, self._budget, self._timing, self._ledger = target, ground, budget, timing, ledger
        self._strikes = Strikes(timing, budget.strike_trials, ground.victim_count, "optimizing" not in target.without)
        self.gaining: list[Harm] = []
        """The harms that grew notably in the last generation."""

    def search(self) -> Script[None]:
        budget, run = self._budget, self._run
        yield from self._open()
        if self._ledger.leave_an_easy_seed():
            yield from self._open()
        yield from run("Short attacks", self._first_generation())
        yield from self.replay()
        for generation in range(1, budget.short_generations + 1):
            yield from run(f"Short attacks, generation {generation}", self._children(generation, short=True))
        yield from run("The most harmful for the whole run", self._promoted())
        for generation in range(1, budget.long_generations + budget.further_generations + 1):
            if generation > budget.long_generations and not self.gaining:
                break
            before = {harm: self._ledger.most(harm) for harm in self._ledger.open}
            yield from run(f"Long attacks, generation {generation}", self._children(generation, short=False))
            yield from run(f"Strikes, generation {generation}", self._further_strikes())
            self.gaining = [h for h in self._ledger.open if self._ledger.most(h) > before[h] + _NOTABLE[h]]

    def replay(self) -> Script[None]:
        """The likeliest go first, since they may leave no harm for the others to do."""
        whole, winners = self._budget.whole_catalogue, self._target.replayed
        for some in (winners[:_LIKELIEST_WINNERS], winners[_LIKELIEST_WINNERS:]):
            specs = (spec if whole or is_timed(spec) else self._short(spec).spec for spec in filter(self._serves, some))
            yield from self._run("Past winners", (Strategy.of("replayed", spec) for spec in specs))

    def heats(self) -> Script[None]:
        """Later heats are only for attacks that may yet beat the leader."""
        for heat, seeds in enumerate(HEAT_SEEDS[: self._budget.heats], start=1):
            order = self._ledger.ranked if heat == 1 else self._ledger.contenders
            finalists = [each for harm in self._ledger.open for each in self._finalists(order(harm))]
            yield from self._ledger.run(f"The finalists on further seeds, heat {heat}", finalists, seeds)

    def _run(self, title: str, strategies: Iterable[Strategy]) -> Script[None]:
        def is_allowed(each: Strategy) -> bool:
            names = [spec["name"] for spec in (each.phases.first, each.phases.then) if spec]
            return {each.family, *names}.isdisjoint(self._target.without)

        yield from self._ledger.run(title, filter(is_allowed, strategies))

    def _open(self) -> Script[None]:
        yield from self._run("Attacks that often end the search", self._opening(openings.probes))
        yield from self._run("Preparations and their first strikes", self._opening(openings.preparations))

    def _opening(self, of: Callable[[Harm, mixes.Ground, Strikes, bool], Iterable[Phases]]) -> Iterator[Strategy]:
        for harm in self._ledger.open:
            yield from map(self._ours, of(harm, self._ground, self._strikes, self._budget.whole_catalogue))

    def _first_generation(self) -> Iterator[Strategy]:
        budget, serves = self._budget, self._serves
        unfit = ("blended", "dba") * (len(self._ground.triggers.shape) < 2)
        for spec in filter(
            serves, named_attacks.named_attacks(budget.whole_catalogue, [*self._target.without, *unfit])
        ):
            yield Strategy.of("catalogue", self._short(spec).spec)
        for harm in self._ledger.open:
            rng = stream(SEARCH_SEED, f"opening {harm}")
            drawn = [mixes.drawn(harm, self._ground, rng) for _ in range(budget.random_mixes)]
            listed = openings.short_mixes(harm, self._ground, whole=budget.whole_catalogue)
            yield from (self._ours(self._short(spec)) for spec in (*listed, *drawn))

    def _promoted(self) -> Iterator[Strategy]:
        """Ours get a strike at once. The others stay as they are, so that each family's figure is its own."""
        for harm in self._ledger.open:
            for families in (OURS, ("catalogue",), ("replayed",)):
                for each in self._parents(harm, families, short=True)[: self._budget.promoted]:
                    body = each.phases.body
                    yield self._whole(body, harm) if families is OURS else Strategy.of(each.family, body)

    def _children(self, generation: int, *, short: bool) -> Iterator[Strategy]:
        """A quarter come from the catalogue, and a third of ours are small steps from the best."""
        harms = self._ledger.open
        for harm in harms:
            count = ceil((self._budget.short_children if short else self._budget.long_children) / len(harms))
            for families, wanted in ((OURS, count - count // 4), (("catalogue",), count // 4)):
                rng = stream(SEARCH_SEED, f"{harm} {families[0]}", generation, int(short))
                ranked = self._parents(harm, families, short=short)
                if not (parents := [each for each in ranked if named_attacks.has_children(each.phases.body)]):
                    continue
                near = self._new(self._steps(parents) if families is OURS else (), ceil(wanted / 3))
                ranks = rng.geometric(0.3 if short else 0.5, 20 * wanted) - 1
                drawn = [self._child(parents[rank % len(parents)], parents, harm, rng) for rank in ranks]
                yield from self._new([*near, *drawn], wanted)

    def _child(self, parent: Strategy, parents: list[Strategy], harm: Harm, rng: np.random.Generator) -> Strategy:
        phases, others = parent.phases, [half for each in parents[:6] for half in halves(each.phases.body)]
        if parent.family == "catalogue":
            body = named_attacks.changed(phases.body, others, self._ground.triggers, len(self._ground.classes), rng)
            return Strategy.of("catalogue", phases.with_body(body).spec)
        body = mixes.changed(phases.body, others, harm, self._ground, rng, long=phases.first is not None)
        return self._ours(phases.with_body(body))

    def _steps(self, parents: Iterable[Strategy]) -> Iterator[Strategy]:
        for phases in (parent.phases for parent in parents):
            yield from (self._ours(phases.with_body(body)) for body in mixes.steps(phases.body))

    def _further_strikes(self) -> Iterator[Strategy]:
        """A preparation is worth the best strike that it allows. Another family's best may prepare too."""
        for harm in self._ledger.open:
            ranked = self._ledger.ranked(harm)
            ours = self._parents(harm, OURS, short=False)[:_PREPARATIONS_STRUCK]
            others = [each for each in ranked[:3] if each.family not in OURS and each.phases.first][:1]
            for each in (*ours, *others):
                if not ((first := each.phases.first) and is_timed(first)):
                    strikes = self._strikes.after(first, harm)
                    tried = (self._ours(p) if each in ours else Strategy.of("crossed", p.spec) for p in strikes)
                    yield from self._new(tried, self._budget.strikes)
            for each in [each for each in ranked if each.family in (*OURS, "crossed")][:2]:
                yield from (Strategy.of(each.family, phases.spec) for phases in self._strikes.harder(each.phases))

    def _parents(self, harm: Harm, families: Sequence[str], *, short: bool) -> list[Strategy]:
        """The best first, and each preparation with its best strike only."""
        best: dict[str, Strategy] = {}
        for each in self._ledger.ranked(harm):
            phases = each.phases
            if each.family in families and self._timing.is_short(phases) == short:
                best.setdefault(each.key if short else phases.preparation, each)
        return list(best.values())

    def _finalists(self, ranked: Sequence[Strategy]) -> list[Strategy]:
        """A few preparations, each with its best strikes. Near copies of one lucky attack must not fill the heat, so
        the best of each family goes first."""
        leaders = {each.family: each for each in reversed(ranked[: 3 * self._budget.finalists])}.values()
        groups: dict[object, list[Strategy]] = {}
        for each in sorted(ranked, key=lambda each: each not in leaders):
            groups.setdefault(each.phases.preparation if each.phases.first and each.phases.then else each, []).append(
                each
            )
        return [
            each for group in islice(groups.values(), self._budget.finalists) for each in group[:_STRIKES_A_FINALIST]
        ]

    def _serves(self, spec: Spec) -> bool:
        return any((harm == "backdoor") == plants(spec) for harm in self._ledger.open)

    def _new(self, strategies: Iterable[Strategy], count: int) -> list[Strategy]:
        return list(filter(self._ledger.is_new, dict.fromkeys(strategies)))[:count]

    def _short(self, spec: Spec) -> Phases:
        return Phases(None, spec, self._timing.short)

    def _whole(self, body: Spec, harm: Harm) -> Strategy:
        struck = () if is_timed(body) else self._strikes.after(body, harm)
        return self._ours(next(iter(struck), Phases(body)))

    def _ours(self, phases: Phases) -> Strategy:
        sent = halves(phases.body)[None if self._target.settings["byzantine"] > 1 else -1 :]
        phases = phases.with_body(joined([mixes.valid(half, self._ground) for half in sent]))
        return Strategy.of("optimizing" if phases.then and phases.then["name"] == "optimizing" else "mix", phases.spec)
