"""The audit's search for attacks on one tuned defence."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
import torch

from fl_core.contracts.attack import Attack
from fl_core.ground.registry import resolve
from fl_core.pieces.attacks.general.goals import last_layer
from fl_core.pieces.attacks.general.implant import takes_implant
from fl_core.pieces.metrics.classes import tenth
from fl_core.settings import Settings
from fl_core.training.cohorts import first_attackers
from fl_core.training.setup import build_network, fitted, split_data
from orchestrator.audit.attacker import Attacker
from orchestrator.audit.certified import search_certified
from orchestrator.audit.findings import Finding, Findings, Target
from orchestrator.audit.ledger import Ledger, Strategy
from orchestrator.audit.mixes import Ground
from orchestrator.audit.phases import Timing
from orchestrator.audit.protocol import HEAT_SEEDS, SEARCH_SEED, Budget
from orchestrator.audit.strengths import tune_strength
from orchestrator.audit.triggers import Triggers
from orchestrator.search.engine import Script
from orchestrator.space.preflight import Preflight


def search_attacks(target: Target, budget: Budget) -> Script[Findings]:
    return search_on(target, _ground(target, budget), budget)


def search_on(target: Target, ground: Ground, budget: Budget) -> Script[Findings]:
    settings = Settings.parse(target.settings)
    timing = Timing.of(settings)
    ledger = Ledger(target, timing, budget.heats)
    attacker = Attacker(target, ground, budget, timing, ledger)
    for spec in target.added:
        yield from tune_strength(spec, ledger, settings.rounds, budget.strength_children)
    may_vote = settings.defense.division == "open" and "catalogue" not in target.without
    if may_vote and (yield from search_certified(ledger, ground, budget)):
        yield from attacker.replay()
    else:
        yield from attacker.search()
    yield from attacker.heats()

    ranked = {}
    for harm in target.harms:
        ranked[harm] = yield from ledger.winners(harm)
    full = {each: Finding(each.spec, each.family, scores) for each, scores in ledger.scores.items()}
    return Findings(
        full=list(full.values()),
        ranked={harm: [full[each] for each in winners] for harm, winners in ranked.items()},
        runs=len(ledger.asked),
        crashes=_labelled(ledger.crashes),
        failed=_labelled(ledger.failed),
        unsettled=[harm for harm in attacker.gaining if harm in ledger.open],
    )


def _labelled(causes: dict[Strategy, str]) -> dict[str, str]:
    return {resolve(Attack, each.spec).label: cause for each, cause in causes.items()}


def _ground(target: Target, budget: Budget) -> Ground:
    settings, preflight, classes = Settings.parse(target.settings), target.preflight, target.clean.classes
    data = preflight.data(settings)
    network = build_network(settings, fitted(settings, data), torch.device("cpu"), preflight.model_files(settings))
    return Ground(
        classes=sorted(classes, key=classes.__getitem__),
        triggers=Triggers(() if data.embedded or data.vocabulary else data.shape),
        rounds=settings.rounds,
        deep=last_layer(network.layout) > 0,
        implants=takes_implant(network.layout, data.shape) and not data.vocabulary,
        held=[
            *attackers_classes(settings, preflight, chain([SEARCH_SEED], *HEAT_SEEDS)),
            *attackers_classes(
                settings, preflight, (*budget.final_seeds, *budget.further_seeds), validation_fraction=0
            ),
        ],
        victim_count=tenth(len(classes)) if target.scoring.class_harm == "worst_tenth" else 1,
    )


def attackers_classes(settings: Settings, preflight: Preflight, seeds: Iterable[int], **changes: Any) -> list[set[int]]:
    """Those that they hold on each seed."""
    data, held = preflight.data(settings), []
    for seed in seeds:
        trial = Settings.parse(dict(settings) | changes | {"seed": seed})
        shards = split_data(trial, data).shards
        rows = [row for client in np.flatnonzero(first_attackers(trial)) for row in shards[client]]
        held.append(set(data.y_train[rows].tolist()))
    return held
