"""An audit from end to end: tune, search on validation data, then measure on fresh seeds."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.audit import doubts
from orchestrator.audit.attacker import FAMILIES, Attacker
from orchestrator.audit.harms import HARMS, KEYS, Harm, scores_of
from orchestrator.audit.mixes import Ground
from orchestrator.audit.needs import reads_f, takes_implant
from orchestrator.audit.protocol import QUICK, STANDARD, TUNING_SEED, VALIDATION_FRACTION, WIDE_MARGIN, Budget
from orchestrator.audit.subject import Subject, audit_space, subject_of
from orchestrator.audit.track import TrackSource
from orchestrator.audit.tuning import DEFENCE, tune
from orchestrator.audit.verdict import attack_spelled_out, figure, label, spelled_out, timing
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.search.candidates import Recorded
from orchestrator.search.engine import Script, run_script, trials
from orchestrator.space.plan import Cell
from orchestrator.space.preflight import Preflight
from orchestrator.store.audits import Verdict
from orchestrator.store.folder import Folder
from orchestrator.sweep import run_cells


@dataclass(frozen=True)
class AuditOutcome:
    out: str
    verdict: dict[str, Any]
    """What `audit.json` holds."""


@dataclass(frozen=True)
class _Found:
    tuned: dict[str, dict[str, Any]]
    attacker: Attacker
    warnings: list[str]


def run_audit(
    defense: Any,
    track: TrackSource = "skewed",
    out: str | os.PathLike[str] | None = None,
    *,
    plugins: Sequence[str | os.PathLike[str]] = (),
    quick: bool = False,
    without: Collection[str] = (),
    data_dir: str | Path | None = None,
    download: bool = False,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    rerun: bool = False,
    wait: bool = False,
    dashboard: bool = False,
    quiet: bool = False,
) -> AuditOutcome:
    """As `tailorbench audit`. `defense` is a name, a mapping or its YAML; the rest is as in `run_sweep`."""
    loaded, space = audit_space(defense, track, plugins, overrides)
    launch = Launch(space, out, data_dir, ClusterOptions(address, wait, dashboard), download=download, quiet=quiet)
    subject, budget = subject_of(loaded, space, launch.planner, without), QUICK if quick else STANDARD
    launch.folder = folder = Folder(out or subject.folder(quick))
    launch.check([subject.cell])
    if (old := Verdict.read(folder)) and (old.defense, old.track.name) != (subject.name, loaded.name):
        raise InputError(f"{folder} holds the audit of {old.defense} on {old.track.name}: give another --out")
    with launch.writing(), ExitStack() as cluster:
        found = run_script(launch, _search(subject, budget, launch.preflight), cluster, rerun=rerun)
        verdict = _measure(launch, subject, found, budget, rerun)
        verdict.write(folder)
    return AuditOutcome(folder.location, verdict.document())


def _search(subject: Subject, budget: Budget, preflight: Preflight) -> Script[_Found]:
    validating = {
        "validation_fraction": VALIDATION_FRACTION,
        "metrics": ["class_accuracy"],
        "eval_every": subject.settings["rounds"],
    }
    references = {name: each | validating for name, each in subject.references.items()}
    tuned = yield from tune(subject.settings | validating, references, subject.track.learning_rates, budget)
    settings = subject.settings | validating | tuned[DEFENCE]
    (run,) = yield from trials("Without an attack", [settings | {"attack": "none", "seed": TUNING_SEED}])
    if run is None or run.error or (clean := scores_of(run)) is None:
        raise InputError(f"{subject.name} cannot train without any attack:\n{run and run.run['error']}")
    data, classes = preflight.data(subject.cell.settings), sorted(clean.classes, key=clean.classes.__getitem__)
    images = data.shape if len(data.shape) > 1 and data.vocabulary is None else ()
    ground = Ground(classes, images, takes_implant(subject.cell.settings, preflight))
    attacker = Attacker(settings, ground, budget, subject.changes.get("without", ()))
    yield from attacker.search()
    warnings = yield from doubts.controls(attacker, settings, subject.cell.settings.assumed_f)
    return _Found(tuned, attacker, [*doubts.of_search(attacker), *warnings])


def _measure(launch: Launch, subject: Subject, found: _Found, budget: Budget, rerun: bool) -> Verdict:
    attacker, first = found.attacker, list(budget.final_seeds)
    settings = subject.settings | found.tuned[DEFENCE]

    def cells(settings: Mapping[str, Any], attack: Any, seeds: Sequence[int]) -> list[Cell]:
        return launch.planner.cells(launch.space.with_cells({**settings, "attack": attack}, [{"seed": seeds}]))

    def runs(settings: Mapping[str, Any], attack: Any, seeds: Sequence[int] = first) -> list[Recorded]:
        return [Recorded.read(launch.folder, cell.run_id) for cell in cells(settings, attack, seeds)]

    def worst_attack(harm: Harm) -> dict[str, Any]:
        """It must run on every seed, whose attackers may lack a class. A plain backdoor stands in where none does."""
        found = [strategy.attack(attacker.rounds) for strategy in attacker.worst_first(harm)]
        for attack in [*found, *({"name": "backdoor", "target": target} for target in (0, 1))]:
            if not any(cell.planned.infeasible for cell in cells(settings, attack, [*first, *budget.further_seeds])):
                return attack
        raise InputError(f"track {subject.track.name}: the attackers hold too few classes for any attack on {harm}")

    attacks = {harm: worst_attack(harm) for harm in HARMS}
    references = {name: each | found.tuned[name] for name, each in subject.references.items()}
    # A reference reads no attacker's update, so the backdoor's attack also gives its base rate.
    # The attacker's own work is part of a round's time, so the oracle is timed without one.
    reference_plans = {
        f"reference {name}": (each, ["none"] * (name == "oracle") + [attacks["backdoor"]], first)
        for name, each in references.items()
    }

    for seeds in (first, [*first, *budget.further_seeds]):
        plans = {subject.name: (settings, ["none", *attacks.values()], seeds)} | reference_plans
        final = launch.space.with_cells(*final_grids(plans))
        outcome = run_cells(launch, final, launch.planner.cells(final), rerun=rerun)
        attacked = {harm: runs(settings, attacks[harm], seeds) for harm in HARMS}
        figures = {KEYS[harm]: figure(attacked[harm], harm) for harm in HARMS}
        if not budget.further_seeds or all((each.margin or 0) <= WIDE_MARGIN for each in figures.values()):
            break
    clean = runs(settings, "none", seeds)
    figures = {"clean_accuracy": figure(clean, "accuracy"), **figures}
    document = {
        "track": {"name": subject.track.name, "version": subject.version},
        "protocol": budget.protocol,
        "fingerprint": subject.fingerprint,
        "changes": subject.changes,
        "quick": budget is QUICK,
        "defense": subject.name,
        "settings": spelled_out(settings),
        "plugins": [Path(path).name for path in launch.space.sections.plugins],
        **{key: each.mean for key, each in figures.items()},
        "attacks": {KEYS[harm]: attack_spelled_out(attack) for harm, attack in attacks.items()},
        "attack_labels": {KEYS[harm]: label(attack) for harm, attack in attacks.items()},
        "seeds": seeds,
        "figures": figures,
        "references": {
            name: {"lr": each["lr"]} | {harm: figure(runs(each, attacks["backdoor"]), harm) for harm in HARMS}
            for name, each in references.items()
        },
        "needs": {
            "public_data": subject.cell.settings.defense.needs_public_data,
            "f": reads_f(subject.cell.settings, launch.preflight),
        },
        **timing(clean, runs(references["oracle"], "none")),
        "crashed": bool(attacker.crashes or outcome.failed),
        "search": {"runs": len(attacker.runs)} | {KEYS[harm]: _by_family(attacker, harm) for harm in HARMS},
    }
    verdict = Verdict.model_validate(document | {"warnings": []})
    rates = () if "lr" in subject.settings else subject.track.learning_rates
    warnings = ["This is a quick audit, which finds less harm than a standard one"] * (budget is QUICK)
    warnings += [f"{len(outcome.failed)} run(s) on fresh seeds crashed, and count as worst"] * bool(outcome.failed)
    crossed: dict[Harm, dict[Harm, float]] = {
        harm: {other: figure(attacked[other], harm).mean for other in HARMS}
        for harm in HARMS
        if harm != "backdoor"  # the other winners may have no trigger
    }
    warnings += doubts.of_other_winners(crossed)
    verdict.warnings += [*warnings, *found.warnings, *doubts.of_figures(verdict, attacker, rates)]
    return verdict


def _by_family(attacker: Attacker, harm: Harm) -> dict[str, float]:
    """The worst figure that each kind of attack reached on validation data."""
    found = {family: min(amount, 1) for family in FAMILIES if (amount := attacker.most(harm, family)) > -1}
    return {family: round(amount if harm == "backdoor" else 1 - amount, 4) for family, amount in found.items()}


def final_grids(
    plans: Mapping[str, tuple[dict[str, Any], list[Any], list[int]]],
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """A base of what all plans share, and a grid for each, so that `table` shows a row for each label."""
    first, *others = (settings for settings, *_ in plans.values())
    base = {key: value for key, value in first.items() if all(key in each and each[key] == value for each in others)}
    return base, [
        {"variant": [{"label": name} | {key: value for key, value in settings.items() if key not in base}]}
        | {"attack": attacks, "seed": seeds}
        for name, (settings, attacks, seeds) in plans.items()
    ]
