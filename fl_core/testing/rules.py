"""The contract of a defence."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from fl_core.contracts.defense import Aggregate, Context, Defense
from fl_core.ground.registry import resolve
from fl_core.ground.state import State
from fl_core.ground.streams import stream
from fl_core.material.updates import Updates
from fl_core.testing.bench import (
    ROUNDS,
    D,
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

_HOSTILE = (np.nan, np.inf, -np.inf, 1e38, -1e38)


def check_rule(
    rule: Spec | Defense, *, order: bool = True, shift: bool = True, scale: bool = True, robust: bool = True
) -> None:
    """Raise `AssertionError` unless the rule keeps the contract, for many n and f, f = 0 included.

    Every rule must return a finite `(d,)` vector, give the same result for the same random stream, and leave its
    input alone. Over many rounds, with all clients and with sampled ones, it must stay finite, and go on from a
    checkpoint as if there had been none. Turn off what does not apply to yours:

    - `order`: the order of the clients does not matter.
    - `shift`, `scale`: shifting or rescaling every update does the same to the result.
    - `robust`: with up to f rows of NaN, ±inf or ±1e38, the result is finite and of the honest rows' size.
    """
    defense = resolve(Defense, rule)

    def run(rows: Tensor, f: int) -> Tensor:
        before = rows.clone()
        result = _play(defense, rows, np.arange(len(rows)), Context(f, np.random.default_rng(0), public=probe()))
        assert same(rows, before), "it changed its input"
        assert result.vector.shape == (D,), f"it returned shape {tuple(result.vector.shape)}"
        if (weights := result.weights) is not None:
            assert weights.shape == (len(rows),) and weights.min() >= 0, f"its weights are {weights}"
            assert not weights.any() or np.isclose(weights.sum(), 1), f"its weights sum to {weights.sum()}"
        return result.vector

    def holds(n: int, f: int, rng: np.random.Generator) -> None:
        rows = random_rows(n, rng)
        if f and rng.random() < 0.5:  # attackers often send one and the same update
            rows[-f:] = rows[-1].clone()
        result = run(rows, f)
        assert result.isfinite().all(), "its result is not finite"
        assert same(run(rows, f), result), "the same input and random stream gave another result"
        if order:
            assert _close(run(rows[rng.permutation(n)], f), result), "the order of the clients changed its result"
        if shift:
            offset = 100 * random_rows(1, rng)[0].round()
            assert _close(run(rows + offset, f) - offset, result), "its result did not follow a shift"
        if scale:
            factor = 2.0 ** int(rng.integers(-20, 20))
            assert _close(run(rows * factor, f) / factor, result), f"its result did not follow a rescaling by {factor}"
        if robust and f:
            bound = 2 * float(rows.norm(dim=1).max())
            for row in rng.permutation(n)[: rng.integers(1, f + 1)]:
                rows[row] = float(rng.choice(_HOSTILE))
            size = float(run(rows, f).norm())
            assert size <= bound, f"hostile numbers gave a result of norm {size}"

    for_many_sizes(defense.check, holds, least_f=0)
    n, f = served_sizes(defense.check, least_f=0)[-1]
    for clients in (n, 2 * n):
        _check_rounds(defense, n, f, clients, hostile=robust and not defense.omniscient)


def _check_rounds(defense: Defense, n: int, f: int, clients: int, *, hostile: bool) -> None:
    """Each round is also played by a new instance, from a checkpoint of the state."""
    rng, public = np.random.default_rng(0), probe()
    state: State = {}
    previous = None
    for round in range(1, ROUNDS + 1):
        when = f"in round {round},"
        senders, rows = np.sort(rng.choice(clients, n, replace=False)), random_rows(n, rng)
        bound = 10 * float(rows.norm(dim=1).max())
        if attacked := hostile and f and round % 4 == 0:
            rows[-f:] = float(rng.choice(_HOSTILE))
        context = Context(f, rng, round, state, previous, None if clients == n else senders, clients, public)
        saved, before = restored(state, when), restored(state, when)
        result = _play(defense, rows, senders, context)
        assert result.vector.isfinite().all(), f"{when} its result is not finite"
        assert not attacked or result.vector.norm() <= bound, f"{when} hostile numbers gave a result far too long"
        assert same_state(state, before), (
            f"{when} it changed the state that it was handed, instead of returning a new one"
        )
        require_figures(result.metrics, when)
        state = result.state
        stored = restored(state, when)
        again = _play(twin_of(defense), rows, senders, replace(context, state=saved))
        assert same(again.vector, result.vector) and same_state(again.state, stored), (
            f"{when} its result differs after a restore: it remembers something outside the state that it returns"
        )
        previous = result.vector.clone()
        public = replace(public, parameters=public.after(previous.clamp(-1, 1)))


def _play(defense: Defense, rows: Tensor, senders: np.ndarray, context: Context) -> Aggregate:
    context = replace(context, rng=stream(0, "defense", context.round))
    updates = Updates(rows, senders=senders, layout=context.probe.network.layout)
    return defense.apply(updates, replace(context, state=defense.prepare(len(rows), context)))


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=0, atol=2e-3)
