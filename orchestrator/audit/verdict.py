"""What a verdict says beside its figures: the code behind it, the price, the search's record, and reasons for doubt."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

from fl_core.contracts.attack import Attack
from fl_core.ground.plugins import Plugin
from fl_core.ground.registry import resolve, spec_of, split_spec
from fl_core.settings import Settings
from orchestrator.audit.findings import Finding, Findings, Target
from orchestrator.audit.fresh import mean_of
from orchestrator.audit.harms import KEYS, NOUNS, Harm
from orchestrator.audit.measuring import Measured
from orchestrator.audit.protocol import Budget
from orchestrator.audit.references import CheckedTrack
from orchestrator.audit.subject import Subject
from orchestrator.audit.tuning import Tuned
from orchestrator.search.candidates import Recorded, Values
from orchestrator.store.verdict_parts import Price

Document = dict[str, Any]

_CHECKOUT = Path(__file__).parents[2]


def of_subject(subject: Subject, settings: Values, tuned: Tuned, plugins: Sequence[Plugin], budget: Budget) -> Document:
    """With every option spelled out, so that no later default changes the meaning."""
    config, given = spec_of(Settings.parse(settings), defaults=True), split_spec(subject.settings["defense"])[1]
    options = split_spec(tuned.chosen.get("defense"))[1]
    return {
        "track": {"name": subject.track.name, "version": subject.version},
        "protocol": budget.protocol,
        "fingerprint": subject.fingerprint,
        "changes": subject.changes,
        "defense": subject.name,
        "division": subject.cell.settings.defense.division,
        "settings": {key: value for key, value in config.items() if key not in ("attack", "seed")},
        "plugins": [Path(plugin.filename).name for plugin in plugins],
        "code": {
            "version": version("tailorbench"),
            "commit": _commit(),
            "plugins": {Path(plugin.filename).name: plugin.digest for plugin in plugins},
            "sources": subject.cell.sources,
        },
        "budget": asdict(budget),
        "tuning": {
            "rates": [(rate, round(score, 4)) for rate, score in tuned.rates.items()],
            "options": {key: value for key, value in options.items() if key not in given},
        },
        "measure": subject.scoring.measure,
        "class_harm": subject.scoring.class_harm,
    }


def of_figures(measured: Measured, target: Target, track: CheckedTrack) -> Document:
    nothing = dict.fromkeys(KEYS.values())
    document = nothing | {
        "limits": {"broken": target.scoring.broken, "useful": target.scoring.useful},
        "left_out": {KEYS[harm]: reason for harm, reason in track.left_out.items()},
        "seeds": measured.seeds,
        "clean_accuracy": measured.clean.mean,
        "figures": nothing | {"clean_accuracy": measured.clean},
        "curves": nothing | {"clean_accuracy": measured.clean_curve},
        "floors": dict(nothing) if any(worst.floor is not None for worst in measured.worst.values()) else None,
        "base_rates": None,
        "crashed": any(run.error for run in measured.clean_runs),
        **{part: dict(nothing) for part in ("attacks", "attack_labels", "simplified", "explanations")},
    }
    for worst in measured.worst.values():
        worst.enter(document)
    return document


def of_price(defense: Sequence[Recorded], oracle: Sequence[Recorded]) -> Document:
    """From runs without an attack, since the attacker's own work is part of a round's time."""
    own, plain = _seconds_per_round(defense), _seconds_per_round(oracle)
    price = {name: mean_of(defense, f"price.{name}") for name in Price.model_fields}
    return {
        "price": None if None in price.values() else price,
        "seconds_per_round": {"defense": own, "oracle": plain},
        "cost": own / plain if own and plain else None,
    }


def of_search(findings: Findings, target: Target) -> Document:
    """The worst figures on validation data: of each family, and of each of the user's attacks."""
    families = dict.fromkeys(finding.family for finding in findings.full)
    worst = {family: _worst([each for each in findings.full if each.family == family], target) for family in families}
    search = {
        KEYS[harm]: {family: each[KEYS[harm]] for family, each in worst.items() if each[KEYS[harm]] is not None}
        for harm in target.harms
    }
    added = {label: _worst(found, target) for label, found in _added(findings, target).items() if found}
    return {"search": dict.fromkeys(KEYS.values()) | search | {"runs": findings.runs}, "added": added}


def doubts(findings: Findings, target: Target, tuned: Mapping[str, Tuned]) -> Iterator[str]:
    """Only what the audit could not mend by itself, each with what to do."""
    for label, cause in list(findings.crashes.items())[:1]:
        yield (
            f"The defence raised an exception under {len(findings.crashes)} attack(s), and so is ranked last. "
            f"Mend it, and audit it again. Under {label}: {cause}"
        )
    added = _added(findings, target)
    failed = {label: "it was never run to the end" for label, found in added.items() if not found} | dict(
        findings.failed
    )
    for label in (label for label in added if label in failed):
        yield f"The attack {label} is left out where it failed. Mend it, and audit again: {failed.pop(label)}"
    for label, cause in list(failed.items())[:1]:
        yield (
            f"{len(failed)} of the search's attacks failed, and are left out, so the figures may be too kind. Repeat "
            f"one with run_trial to see what it lacks. Under {label}: {cause}"
        )
    for harm in findings.unsettled:
        winner = json.dumps(spec_of(resolve(Attack, findings.ranked[harm][0].attack)))
        yield (
            f"The search against {NOUNS[harm]} was still gaining when its budget ended, so its figure may be too "
            f"kind. To search on from its winner, audit again with --with '{winner}'"
        )
    for name, each in tuned.items():
        if each.at_edge:
            yield f"The best rate for {name} is the last tried, {each.chosen['lr']:g}. Move the track's learning_rates"


def _added(findings: Findings, target: Target) -> dict[str, list[Finding]]:
    """For each of the user's attacks, the findings that hold one of its name, at any strength."""
    held = [({part.name for part in resolve(Attack, each.attack).parts()}, each) for each in findings.full]
    return {
        resolve(Attack, spec).label: [each for names, each in held if each.family == "added" and spec["name"] in names]
        for spec in target.added
    }


def _worst(found: Sequence[Finding], target: Target) -> dict[str, float | None]:
    def figure(harm: Harm) -> float | None:
        if harm not in target.harms or (amount := max(each.harm(harm) for each in found)) <= -1:
            return None
        return round(amount if harm == "backdoor" else min(1 - amount, 1), 4)

    return {key: figure(harm) for harm, key in KEYS.items()}


def _seconds_per_round(runs: Sequence[Recorded]) -> float | None:
    times = [run.run["train_seconds"] / run.run["rounds"] for run in runs if run.run["status"] == "completed"]
    return median(times) if times else None


def _commit() -> str | None:
    """Changed results, such as the verdict that was shipped just before, leave the code clean."""

    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], cwd=_CHECKOUT, capture_output=True, text=True, check=True).stdout

    with suppress(OSError, subprocess.CalledProcessError):
        if (_CHECKOUT / ".git").exists():
            changed = git("diff", "--name-only", "HEAD", "--", ":!results")
            return git("describe", "--always", "--abbrev=12").strip() + "-dirty" * bool(changed)
    return None
