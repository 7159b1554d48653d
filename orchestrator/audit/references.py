"""The references, which are the same for every defence on a track: tuned, checked, and measured on fresh seeds."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from fl_core.ground.registry import split_spec
from fl_core.material.data.base import Dataset
from orchestrator.audit.fresh import Fresh, Plan, figure, figure_of, recording
from orchestrator.audit.harms import HARMS, KEYS, Harm, Scoring
from orchestrator.audit.protocol import Budget
from orchestrator.audit.subject import Subject
from orchestrator.audit.together import together
from orchestrator.audit.track_check import harms_left_out, require_a_gap
from orchestrator.audit.tuning import Cases, Tuned, tune_options, tune_rate
from orchestrator.search.candidates import Values
from orchestrator.search.engine import Script
from orchestrator.store.audits import SHIPPED, Verdict, verdicts_in

_LONE_CLIENTS = 20  # so many show which rate suits them


@dataclass(frozen=True)
class CheckedTrack:
    references: dict[str, dict[str, Any]]
    """Their tuned settings."""
    tuned: dict[str, Tuned]
    left_out: dict[Harm, str]
    measured: dict[str, Any] | None = None
    """Their figures on the fresh seeds, where an earlier audit has given them."""

    @property
    def harms(self) -> list[Harm]:
        return [harm for harm in HARMS if harm not in self.left_out]


def check_track(subject: Subject, data: Dataset, budget: Budget) -> Script[CheckedTrack]:
    """Refuses a track that can tell nothing."""
    scoring, rates, settings = subject.scoring, subject.track.learning_rates, subject.references
    cases = {name: Cases.of_reference(each, scoring) for name, each in settings.items() if name != "local_only"}
    # The server's few samples leave it much the same at any rate.
    rivals = {
        name: each if name == "oracle" and budget.tuning_seeds > 1 else Cases(each.first)
        for name, each in cases.items()
    }
    contests = (tune_rate(name, each, rates, subject.judging()) for name, each in rivals.items())
    tuned = dict(zip(cases, (yield from together(*contests)), strict=True))
    checks = {name: [{**case, **tuned[name].chosen} for case in each.all] for name, each in cases.items()}
    oracle = yield from require_a_gap(subject, checks)
    left_out, tuned["local_only"] = yield from together(
        harms_left_out(checks["oracle"][0], oracle, data, scoring),
        _tune_local_only(settings["local_only"], rates, subject.judging()),
    )
    return CheckedTrack({name: each | tuned[name].chosen for name, each in settings.items()}, tuned, left_out)


def _tune_local_only(settings: Values, rates: Sequence[float], scoring: Scoring) -> Script[Tuned]:
    """The learning rate, and then whether batches are balanced, which hurts where some classes are rare."""
    name = "local_only"
    few = {"name": name, "most_clients": _LONE_CLIENTS}
    cases = Cases(Cases.of_reference({**settings, "defense": few}, scoring).first)
    tuned = yield from tune_rate(name, cases, rates, scoring)
    tuned = yield from tune_options(name, tuned, [few | {"balanced": False}], cases, scoring)
    return replace(tuned, chosen=tuned.chosen | {"defense": {"name": name, "balanced": "defense" not in tuned.chosen}})


def measure_references(fresh: Fresh, track: CheckedTrack, scoring: Scoring, budget: Budget) -> Script[dict[str, Any]]:
    """None reads an attacker's update, so one plain backdoor gives all three figures."""
    if track.measured:
        return track.measured
    seeds, attack = budget.final_seeds, fresh.plain_attack(track.references["oracle"], track.harms, budget)
    plans = [Plan(f"reference {name}", recording(each), attack, seeds) for name, each in track.references.items()]
    measured = {}
    for (name, settings), runs in zip(track.references.items(), (yield from fresh.run(*plans)), strict=True):
        figures = {harm: figure_of(runs, scoring, harm) for harm in HARMS if harm != "backdoor" or harm in track.harms}
        measured[name] = {"lr": settings["lr"], **split_spec(settings["defense"])[1], "backdoor": None} | figures
    return measured


def shipped_verdicts() -> list[Verdict]:
    return [verdict for _, verdict in verdicts_in(SHIPPED)]


def known_references(subject: Subject, budget: Budget, nearby: Iterable[Verdict]) -> CheckedTrack | None:
    """From a verdict on the very same track, be it shipped or `nearby`, which saves a third of an audit's own runs."""
    seeds = list(budget.final_seeds)
    for verdict in chain(shipped_verdicts(), nearby):
        same = (verdict.fingerprint, verdict.protocol) == (subject.fingerprint, budget.protocol)
        if same and verdict.seeds[: min(len(seeds), verdict.references.oracle.accuracy.seeds)] == seeds:
            settings, measured = {}, {}
            for name, each in subject.references.items():
                known = measured[name] = getattr(verdict.references, name).model_dump(by_alias=True, exclude_unset=True)
                known |= {harm: known[harm] and figure(known[harm]["values"][: len(seeds)]) for harm in HARMS}
                settings[name] = each | {"lr": known["lr"]}
            left_out = {harm: verdict.left_out[key] for harm, key in KEYS.items() if key in verdict.left_out}
            return CheckedTrack(settings, {}, left_out, measured)
    return None
