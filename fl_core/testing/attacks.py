"""The contract of an attack."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from fl_core.contracts.attack import Attack, Forgery, View, forge, require_fit
from fl_core.contracts.capabilities import alters_training
from fl_core.contracts.poisoning import AttackingClient, RoundStart
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import InputError
from fl_core.ground.registry import resolve
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.data.samples import Samples
from fl_core.material.updates import Updates
from fl_core.pieces.rules.comed import Comed
from fl_core.testing.bench import (
    ROUNDS,
    Spec,
    for_many_sizes,
    probe,
    random_rows,
    require_figures,
    restored,
    same,
    same_state,
    served_sizes,
    twin_of,
)


def check_attack(attack: Spec | Attack) -> None:
    """Raise `AssertionError` unless the attack sends f rows, repeats for one random stream, and changes no input.

    Over many rounds, in some of which it has no client, it must go on from a checkpoint as if there had been none.
    """
    adversary = resolve(Attack, attack)
    model = _model_for(adversary)

    def check(n: int, f: int) -> None:
        Comed().check(n, f)
        adversary.check(n, f)
        adversary.check_target(Comed(), n, f)

    def holds(n: int, f: int, rng: np.random.Generator) -> None:
        rows = random_rows(n, rng, len(model.parameters))
        before = rows.clone()
        first, second = (_play(adversary, rows, f, _start(1, n, f, {}, None, model)) for _ in range(2))
        assert same(first.rows, second.rows), "the same input and random stream gave another result"
        assert same(rows, before), "it changed its input"

    for_many_sizes(check, holds, least_f=1)
    _check_rounds(adversary, model, *served_sizes(check, least_f=1)[-1])


def _model_for(attack: Attack) -> Probe:
    """On a small table, or on images where the attack refuses that."""
    try:
        require_fit(attack, probe().network.problem)
    except InputError:
        images = probe((1, 32, 32), 10)
        require_fit(attack, images.network.problem)
        return images
    return probe()


def _check_rounds(attack: Attack, model: Probe, n: int, most: int) -> None:
    rng, d = np.random.default_rng(0), len(model.parameters)
    state: State = {}
    previous = None
    for round in range(1, ROUNDS + 1):
        when, rows, f = f"in round {round},", random_rows(n, rng, d), 0 if round % 5 == 0 else most
        saved, before = restored(state, when), restored(state, when)
        forgery = _play(attack, rows, f, _start(round, n, f, state, previous, model))
        assert same_state(state, before), (
            f"{when} it changed the state that it was handed, instead of returning a new one"
        )
        require_figures(forgery.metrics, when)
        state = forgery.state
        stored = restored(state, when)
        again = _play(twin_of(attack), rows, f, _start(round, n, f, saved, previous, model))
        assert same(again.rows, forgery.rows) and same_state(again.state, stored), (
            f"{when} its result differs after a restore: it remembers something outside the state that it returns"
        )
        _check_triggered(attack, model.samples, stored)
        previous = rows.mean(dim=0)
        model = replace(model, parameters=model.after(previous))


def _check_triggered(attack: Attack, samples: Samples, state: State) -> None:
    handed = Samples(samples.x.clone(), samples.y.clone())
    for marked in attack.triggered_samples(handed, state).values():
        assert marked.x.shape == (len(marked), *samples.x.shape[1:]), (
            "triggered_samples must return Samples like its own"
        )
    assert same(handed.x, samples.x) and same(handed.y, samples.y), "triggered_samples changed the held-out samples"


def _start(round: int, n: int, f: int, state: State, previous: Tensor | None, model: Probe) -> RoundStart:
    own = np.arange(n - f, n)
    return RoundStart(round, n, own, own, stream(0, "prepare", round), state, previous, model)


def _play(attack: Attack, rows: Tensor, f: int, start: RoundStart) -> Forgery:
    preparation, model, n = attack.prepare(start), start.own_data, len(rows)
    if not f:
        return Forgery(rows[:0], preparation.state)
    own = rows[-f:]
    if alters_training(attack):
        own = own.clone()
        for rank, row in enumerate(own):
            row.copy_(_local_step(attack, start, rank, preparation.instructions))
    view = View(
        Updates(rows[:-f], layout=model.network.layout),
        n,
        f,
        f,
        stream(0, "adversary", start.round),
        start.round,
        preparation.state,
        start.previous,
        defense=Comed(),
        own_updates=own if attack.uses_own_updates else None,
        own_data=model,
        public=model if attack.knows_public_data else None,
        public_classes=(0, 1) if attack.knows_public_classes else None,
    )
    return forge(attack, view)


def _local_step(attack: Attack, start: RoundStart, rank: int, instructions: State) -> Tensor:
    model, rng = start.own_data, stream(0, "attacking client", rank, start.round)
    network, sent = model.network, restored(instructions, "among its instructions,")
    client = AttackingClient(
        int(start.drawn[rank]),
        rank,
        start.f,
        start.round,
        rng,
        sent,
        model.parameters,
        model.lr,
        network.classes,
        network.layout,
    )
    batch = model.at_most(model.batch_size, rng)
    poisoned = attack.poison(batch, client)
    assert isinstance(poisoned, Samples) and poisoned.x.shape[1:] == batch.x.shape[1:], (
        "poison must return Samples like its own"
    )
    return attack.constrain(model.update_on(poisoned, rng), client)
