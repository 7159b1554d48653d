"""Where our definition is ByzFL's, both give the same on random input."""

import byzfl
import numpy as np
import pytest
import torch

from fl_core import Context, Updates, aggregate, craft
from fl_core.contracts.defense import Pre
from fl_core.ground.registry import resolve
from tests.trials import randn

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore:centered_clipping has a memory")]
SIZES = [(12, 2, 0), (9, 3, 1), (5, 0, 3)]
RULES = [
    ("mean", lambda f: byzfl.Average()),
    ("comed", lambda f: byzfl.Median()),
    ("trimmed_mean", byzfl.TrMean),
    ("meamed", byzfl.Meamed),
    ({"name": "monna", "pivot": 0}, byzfl.MoNNA),
    ({"name": "krum", "neighbours": "byzfl"}, byzfl.Krum),
    ({"name": "multi_krum", "neighbours": "byzfl"}, byzfl.MultiKrum),
    ({"name": "centered_clipping", "radius": 2, "iterations": 3}, lambda f: byzfl.CenteredClipping(tau=2.0, L=3)),
    ("geomed", lambda f: byzfl.GeometricMedian(nu=1e-9, T=100)),
]


@pytest.mark.parametrize(("n", "f", "seed"), SIZES)
@pytest.mark.parametrize(("ours", "theirs"), RULES, ids=[str(ours) for ours, _ in RULES])
def test_rules(ours, theirs, n, f, seed):
    rows = randn(n, 40, seed=seed)
    torch.testing.assert_close(aggregate(ours, rows, f), theirs(f)(rows.clone()), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("n", "f", "seed"), SIZES)
@pytest.mark.parametrize(("ours", "theirs"), [("brute_force", byzfl.MDA), ("smea", byzfl.SMEA)])
def test_subset_rules_where_the_best_subset_is_clear(ours, theirs, n, f, seed):
    rows = randn(n, 40, seed=seed)
    rows[:f] += 1000
    torch.testing.assert_close(aggregate(ours, rows, f), theirs(f)(rows.clone()), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("n", "f", "seed"), SIZES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("nnm", byzfl.NNM), ("arc", byzfl.ARC), ({"name": "clip", "radius": 2}, lambda f: byzfl.Clipping())],
)
def test_steps(ours, theirs, n, f, seed):
    rows = randn(n, 40, seed=seed)
    mixed = resolve(Pre, ours).transform(Updates(rows), Context(f, np.random.default_rng(0)))
    torch.testing.assert_close(mixed.rows, theirs(f)(rows.clone()))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"name": "reverse", "epsilon": 3}, byzfl.InnerProductManipulation(3.0)),
        ({"name": "reverse", "epsilon": 1}, byzfl.SignFlipping()),
        ({"name": "alie", "z": -1.5}, byzfl.ALittleIsEnough(1.5)),
        ({"name": "mimic", "target": 4}, byzfl.Mimic(4)),
        ({"name": "nonfinite", "value": "inf"}, byzfl.Inf()),
    ],
    ids=lambda value: str(value)[:40],
)
def test_attacks(ours, theirs):
    honest = randn(10, 40)
    torch.testing.assert_close(craft(ours, honest, 2)[0], theirs(honest.clone()).float())
