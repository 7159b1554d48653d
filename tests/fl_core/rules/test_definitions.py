"""Each rule against a slow version written straight from its definition."""

from itertools import combinations, product

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from fl_core import Context, Infeasible, Rule, Updates, aggregate
from fl_core.ground.registry import resolve
from tests.trials import randn


def krum_scores(rows, f, p=2):
    count = max(len(rows) - f - 2, 1)
    return [
        sum(sorted(np.linalg.norm(row - other, p) ** 2 for j, other in enumerate(rows) if j != i)[:count])
        for i, row in enumerate(rows)
    ]


def around_median(rows, count):
    return np.array([np.mean(sorted(column, key=lambda v: abs(v - np.median(column)))[:count]) for column in rows.T])


def bulyan(rows, f):
    left, chosen = list(rows), []
    while len(chosen) < len(rows) - 2 * f:
        scores = krum_scores(left, f)
        remoteness = [sum(np.linalg.norm(row - other) for other in left) for row in left]
        chosen.append(left.pop(min(range(len(left)), key=lambda i: (scores[i], remoteness[i]))))
    return around_median(np.array(chosen), len(rows) - 4 * f)


def bulyan_by_median(rows, f):
    left, chosen = list(rows), []
    while len(chosen) < len(rows) - 2 * f:
        chosen.append(left.pop(np.argmin(np.linalg.norm(left - np.median(left, axis=0), axis=1))))
    return np.sort(chosen, axis=0)[f : len(chosen) - f].mean(axis=0)


def best_subset(rows, f, cost):
    return min((rows[list(kept)] for kept in combinations(range(len(rows)), len(rows) - f)), key=cost).mean(axis=0)


def caf(rows, f):
    weights, found = np.ones(len(rows)), []
    while not found or weights.sum() > len(rows) - 2 * f:
        mean = weights @ rows / weights.sum()
        values, vectors = np.linalg.eigh((rows - mean).T * weights @ (rows - mean) / weights.sum())
        found.append((values[-1], mean))
        scores = ((rows - mean) @ vectors[:, -1]) ** 2
        weights = weights * (1 - scores / scores[weights > 0].max())
    return min(found, key=lambda pair: pair[0])[1]


def dnc(rows, f):
    centred = rows - rows.mean(axis=0)
    return rows[np.argsort((centred @ np.linalg.svd(centred)[2][0]) ** 2)[: len(rows) - f]].mean(axis=0)


def nearest(rows, row, count):
    return rows[np.argsort(np.linalg.norm(rows - row, axis=1))[:count]].mean(axis=0)


def clipped(rows, radius):
    return rows * np.minimum(1, radius / np.linalg.norm(rows, axis=1, keepdims=True))


def arc(rows, f):
    n = len(rows)
    return clipped(rows, sorted(np.linalg.norm(rows, axis=1), reverse=True)[2 * f * (n - f) // n]).mean(axis=0)


CLIP_TO_2 = {"name": "clip", "radius": 2}
DEFINITIONS = [
    ("mean", lambda rows, f: rows.mean(axis=0)),
    ("comed", lambda rows, f: np.median(rows, axis=0)),
    ("trimmed_mean", lambda rows, f: np.sort(rows, axis=0)[f : len(rows) - f].mean(axis=0)),
    ("meamed", lambda rows, f: around_median(rows, len(rows) - f)),
    ("krum", lambda rows, f: rows[np.argmin(krum_scores(rows, f))]),
    ({"name": "krum", "p": 1}, lambda rows, f: rows[np.argmin(krum_scores(rows, f, 1))]),
    ({"name": "krum", "p": 13}, lambda rows, f: rows[np.argmin(krum_scores(rows, f, 13))]),
    ("multi_krum", lambda rows, f: rows[np.argsort(krum_scores(rows, f))[: len(rows) - f]].mean(axis=0)),
    ("medoid", lambda rows, f: min(rows, key=lambda row: np.linalg.norm(rows - row, axis=1).sum())),
    ({"name": "monna", "pivot": 1}, lambda rows, f: nearest(rows, rows[1], len(rows) - f)),
    ("centered_clipping", lambda rows, f: clipped(rows, np.median(np.linalg.norm(rows, axis=1)) / 2).mean(axis=0)),
    ("bulyan", bulyan),
    ({"name": "bulyan", "selection": "comed", "final": "trimmed_mean"}, bulyan_by_median),
    (
        "brute_force",
        lambda rows, f: best_subset(
            rows, f, lambda kept: sorted((np.linalg.norm(a - b) for a, b in combinations(kept, 2)), reverse=True)
        ),
    ),
    ("smea", lambda rows, f: best_subset(rows, f, lambda kept: np.linalg.eigvalsh(np.cov(kept.T))[-1])),
    ("caf", caf),
    ("dnc", dnc),
    ({"name": "centered_clipping", "radius": 2}, lambda rows, f: clipped(rows, 2).mean(axis=0)),
    ({"name": "mean", "pre": CLIP_TO_2}, lambda rows, f: clipped(rows, 2).mean(axis=0)),
    ({"name": "mean", "pre": "clip"}, lambda rows, f: clipped(rows, np.median(np.linalg.norm(rows, axis=1))).mean(0)),
    ({"name": "mean", "pre": "arc"}, arc),
    ({"name": "comed", "pre": "nnm"}, lambda rows, f: np.median([nearest(rows, r, len(rows) - f) for r in rows], 0)),
]


@pytest.mark.parametrize(("rule", "definition"), DEFINITIONS, ids=[str(rule) for rule, _ in DEFINITIONS])
@pytest.mark.filterwarnings("ignore:centered_clipping has a memory")
def test_rule_equals_its_definition(rule, definition):
    for f, spare in product((0, 1, 2), (1, 2, 3)):
        rows = randn(4 * f + 3 + spare, 7, seed=10 * f + spare)
        np.testing.assert_allclose(aggregate(rule, rows, f), definition(rows.double().numpy(), f), atol=2e-5)


@pytest.mark.parametrize(("n", "d", "copies"), list(product((3, 4, 9), (2, 8), (1, 3))))
def test_no_point_has_a_smaller_sum_of_distances_than_geomed(n, d, copies):
    rows = randn(n, d)
    rows[-copies:] = rows[-1].clone()

    def cost(point):
        return np.linalg.norm(rows.numpy() - point, axis=1).sum()

    found = aggregate("geomed", rows, 1).numpy()
    assert cost(found) <= minimize(cost, found.astype(float) + 0.01).fun * (1 + 1e-4) + 1e-6


def test_geomed_with_another_norm_is_a_fixed_point_of_its_iteration():
    rows = randn(9, 40)
    found = aggregate({"name": "geomed", "p": 5}, rows, 2)
    weights = 1 / (rows - found).norm(p=5, dim=1)
    torch.testing.assert_close(found, weights @ rows / weights.sum(), atol=1e-4, rtol=0)
    assert not torch.allclose(found, aggregate("geomed", rows, 2), atol=1e-3)


def test_krum_counts_the_papers_neighbours_and_byzfls_on_request():
    points = torch.tensor([[6.0, 2], [6, 4], [2, 1], [9, 0], [5, 4], [6, 8]])
    assert aggregate("krum", points, 1).tolist() == [6, 4]
    assert aggregate({"name": "krum", "neighbours": "byzfl"}, points, 1).tolist() == [6, 2]


def test_a_huge_value_does_not_swamp_the_trimmed_mean():
    assert aggregate("trimmed_mean", torch.tensor([[1.0], [2], [3], [4], [1e30]]), 1).item() == 3


def test_comed_averages_the_middle_two():
    assert aggregate("median", torch.tensor([[1.0], [2], [4], [9]]), 1).item() == 3


@pytest.mark.parametrize(
    "rule", ["krum", "medoid", "brute_force", "multi_krum", {"name": "krum", "pre": "nnm"}], ids=str
)
def test_ties_fall_by_content_and_not_by_slot(rule):
    corners = torch.tensor([[1.0, 1, 0], [1, -1, 0], [-1, 1, 0], [-1, -1, 0], [0, 0, 9], [0, 0, -9]])
    orders = [np.random.default_rng(seed).permutation(6) for seed in range(12)]
    assert len({tuple(aggregate(rule, corners[order], 1).round(decimals=4).tolist()) for order in orders}) == 1


def test_steps_apply_from_left_to_right():
    rows = 3 * randn(9, 5)
    first_clipped = aggregate({"name": "mean", "pre": "nnm"}, torch.from_numpy(clipped(rows.numpy(), 2)), 2)
    torch.testing.assert_close(aggregate({"name": "mean", "pre": [CLIP_TO_2, "nnm"]}, rows, 2), first_clipped)
    assert not torch.allclose(aggregate({"name": "mean", "pre": ["nnm", CLIP_TO_2]}, rows, 2), first_clipped)


def test_bucketing_averages_disjoint_random_groups():
    rule = resolve(Rule, {"name": "mean", "pre": {"name": "bucketing", "size": 3}})
    groups = [rule.pre[0].transform(Updates(torch.eye(7)), Context(1, np.random.default_rng(s))).rows for s in (0, 1)]
    assert (groups[0] > 0).sum(dim=1).tolist() == [3, 3, 1]
    assert (groups[0] > 0).sum(dim=0).tolist() == [1] * 7
    torch.testing.assert_close(groups[0].sum(dim=1), torch.ones(3))
    assert not torch.equal(*groups)


def test_centered_clipping_starts_from_the_last_aggregate():
    context = Context(0, np.random.default_rng(0), previous=torch.tensor([10.0, 0]))
    rule = resolve(Rule, {"name": "centered_clipping", "radius": 1, "iterations": 2})
    assert rule.apply(Updates(torch.tensor([[10.0, 8]])), context).vector.tolist() == [10, 2]


def test_a_copied_update_shares_its_weight_with_the_original():
    rows = torch.tensor([[0.0], [5], [-6], [9], [0]])
    weights = resolve(Rule, "krum").apply(Updates(rows), Context(1, np.random.default_rng(0))).weights
    assert weights.tolist() == [0.5, 0, 0, 0, 0.5]


@pytest.mark.parametrize(
    ("rule", "n", "f", "reason"),
    [
        ("krum", 6, 2, r"krum needs n >= 2f \+ 3, but n = 6 and f = 2"),
        ("bulyan", 12, 4, r"n >= 4f \+ 3"),
        ({"name": "uniform_mix", "pool": ["comed", "bulyan"]}, 12, 4, "in the pool, bulyan"),
        ({"name": "uniform_mix", "pool": "paper64"}, 12, 4, "in the pool, bulyan"),
        ({"name": "krum", "pre": "bucketing"}, 12, 2, "n = 6"),
        ("brute_force", 50, 20, "at most 200,000 subsets, not 47,129,212,243,960"),
        ("trimmed_mean", 4, 2, r"n >= 2f \+ 1"),
    ],
)
def test_a_rule_refuses_what_it_cannot_serve(rule, n, f, reason):
    with pytest.raises(Infeasible, match=reason):
        aggregate(rule, randn(n, 3), f)
