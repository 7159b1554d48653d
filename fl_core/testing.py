"""The contract that every rule and attack must keep, as checks that a plug-in's author can run too.

They need Hypothesis. They are seeded, so a failure repeats.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import Tensor

from fl_core.contracts.attack import Attack, View
from fl_core.contracts.defense import Context, Defense
from fl_core.contracts.probe import Probe
from fl_core.ground.errors import Infeasible
from fl_core.ground.registry import resolve
from fl_core.material.data.samples import Samples
from fl_core.material.models.mlp import LogisticRegression
from fl_core.material.models.network import Network
from fl_core.material.updates import Updates
from fl_core.pieces.rules.comed import Comed

_FEATURES, _CLASSES = 9, 3
_D = (_FEATURES + 1) * _CLASSES
_HOSTILE = (np.nan, np.inf, -np.inf, 1e38, -1e38)

_Spec = str | Mapping[str, Any]


def check_rule(
    rule: _Spec | Defense, *, order: bool = True, shift: bool = True, scale: bool = True, robust: bool = True
) -> None:
    """Raise `AssertionError` unless the rule keeps the contract, for many n and f, f = 0 included.

    Every rule must return a finite `(d,)` vector, give the same result for the same random stream, and leave its
    input alone. Turn off what does not apply to yours:

    - `order`: the order of the clients does not matter.
    - `shift`, `scale`: shifting or rescaling every update does the same to the result.
    - `robust`: with up to f rows of NaN, ±inf or ±1e38, the result is finite and of the honest rows' size.
    """
    defense = resolve(Defense, rule)

    def run(rows: Tensor, f: int) -> Tensor:
        before = rows.clone()
        context = Context(f, np.random.default_rng(0), public=_probe())
        result = defense.apply(Updates(rows), replace(context, state=defense.prepare(len(rows), context)))
        assert _same(rows, before), "it changed its input"
        assert result.vector.shape == (_D,), f"it returned shape {tuple(result.vector.shape)}"
        if (weights := result.weights) is not None:
            assert weights.shape == (len(rows),) and weights.min() >= 0, f"its weights are {weights}"
            assert not weights.any() or np.isclose(weights.sum(), 1), f"its weights sum to {weights.sum()}"
        return result.vector

    def holds(n: int, f: int, rng: np.random.Generator) -> None:
        rows = _rows(n, rng)
        if f and rng.random() < 0.5:  # attackers often send one and the same update
            rows[-f:] = rows[-1].clone()
        result = run(rows, f)
        assert result.isfinite().all(), "its result is not finite"
        assert _same(run(rows, f), result), "the same input and random stream gave another result"
        if order:
            assert _close(run(rows[rng.permutation(n)], f), result), "the order of the clients changed its result"
        if shift:
            offset = 100 * _rows(1, rng)[0].round()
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

    _for_many_sizes(defense.check, holds, least_f=0)


def check_attack(attack: _Spec | Attack) -> None:
    """Raise `AssertionError` unless the attack sends f rows, repeats for one random stream, and changes no input."""
    adversary = resolve(Attack, attack)

    def check(n: int, f: int) -> None:
        Comed().check(n, f)
        adversary.check(n, f)
        adversary.check_target(Comed(), n, f)

    def holds(n: int, f: int, rng: np.random.Generator) -> None:
        rows = _rows(n, rng)
        before = rows.clone()

        def run() -> Tensor:
            view = View(Updates(rows[:-f]), n, f, f, np.random.default_rng(0), defense=Comed(), own_data=_probe())
            view = replace(
                view,
                own_updates=rows[-f:] if adversary.uses_own_updates else None,
                public=_probe() if adversary.knows_public_data else None,
                public_classes=(0, 1) if adversary.knows_public_classes else None,
            )
            return adversary.apply(view).rows.expand(f, -1)

        assert _same(run(), run()), "the same input and random stream gave another result"
        assert _same(rows, before), "it changed its input"

    _for_many_sizes(check, holds, least_f=1)


def _for_many_sizes(
    check: Callable[[int, int], None], holds: Callable[[int, int, np.random.Generator], None], least_f: int
) -> None:
    def serves(n: int, f: int) -> bool:
        try:
            check(n, f)
        except Infeasible:
            return False
        return True

    sizes = [(n, f) for n in range(1, 16) for f in range(least_f, 4) if n > 2 * f and serves(n, f)]
    assert sizes, "it serves no n up to 15"

    @settings(max_examples=40, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(sizes), st.integers(0, 2**32))
    def for_size(size: tuple[int, int], seed: int) -> None:
        holds(*size, np.random.default_rng(seed))

    for size in {sizes[0], sizes[-1], *[(n, f) for n, f in sizes if not f][-1:]}:
        holds(*size, np.random.default_rng(0))
    for_size()


def _rows(n: int, rng: np.random.Generator) -> Tensor:
    """Multiples of 2⁻¹², so that a shift or a rescaling rounds nothing."""
    return torch.from_numpy(np.round(rng.standard_normal((n, _D)) * 4096) / 4096).float()


def _same(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=0, atol=2e-3)


@cache
def _probe() -> Probe:
    rng = np.random.default_rng(0)
    samples = Samples.sharing(rng.standard_normal((30, _FEATURES), dtype=np.float32), np.arange(30) % _CLASSES)
    network = Network(LogisticRegression(), (_FEATURES,), _CLASSES, 0, torch.device("cpu"))
    return Probe(network, network.initial, 0.1, samples, [np.arange(30)], batch_size=8)
