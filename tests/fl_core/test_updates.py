"""The fast paths against plain float64 arithmetic, hostile numbers included."""

from itertools import combinations, product

import numpy as np
import pytest
import torch

from fl_core import Updates
from fl_core.material.updates.geometry import norms
from fl_core.material.updates.sorting import sort_columns
from tests.trials import randn

HOSTILE = [np.nan, np.inf, -np.inf, 1e38, 0.0]


def plain_distances(rows, p=2):
    distances = (rows.double()[:, None] - rows.double()).abs().nan_to_num(np.inf, np.inf)
    largest = distances.amax(dim=2, keepdim=True).clamp_min(1e-300)
    return ((distances / largest).norm(p=p, dim=2) * largest[..., 0]).nan_to_num(np.inf, np.inf).fill_diagonal_(0)


@pytest.mark.parametrize("n", [1, 2, 3, 5, 8, 12])
def test_the_network_sorts_every_pattern_of_zeros_and_ones(n):
    patterns = torch.tensor(list(product([0.0, 1.0], repeat=n))).T.contiguous()
    expected = patterns.sort(dim=0).values
    assert torch.equal(sort_columns(patterns), expected)
    for start, stop in combinations(range(n + 1), 2):
        assert torch.equal(sort_columns(patterns, range(start, stop)), expected[start:stop])


@pytest.mark.parametrize("n", [21, 32, 33])
def test_sorting_equals_torch_across_blocks(n):
    rows = randn(n, 16_011)
    for index, value in enumerate(HOSTILE):
        rows[randn(n, 16_011, seed=index + 1) > 1.5] = value
    expected = rows.sort(dim=0).values
    for ranks in (range(n), range(n // 2 - 1, n // 2 + 1)):
        torch.testing.assert_close(sort_columns(rows, ranks), expected[ranks], rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e-25), (0, 1e25)])
@pytest.mark.parametrize("hostile", [None, *HOSTILE])
def test_distances(offset, scale, hostile):
    rows = randn(6, 9000) * scale + offset
    if hostile is not None:
        rows[-1] = hostile
    np.testing.assert_allclose(Updates(rows).distances(), plain_distances(rows), rtol=1e-4)


@pytest.mark.parametrize("p", [1, 3, 16])
@pytest.mark.parametrize("hostile", HOSTILE)
def test_lp_distances(p, hostile):
    rows = randn(5, 100) * 1e-5
    rows[-1] = hostile
    np.testing.assert_allclose(Updates(rows).distances(p), plain_distances(rows, p), rtol=1e-4)


def test_norms_neither_overflow_nor_underflow():
    np.testing.assert_allclose(norms(torch.tensor([[3e37, 4e37], [3e-30, 4e-30], [0, 0]])), [5e37, 5e-30, 0], rtol=1e-6)


@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize("forged", ["reverse", "copy", *HOSTILE])
def test_copies_of_one_row_equal_the_whole_stack(copies, forged):
    honest = Updates(randn(6, 3000))
    row = {"reverse": -0.5 * honest.mean, "copy": honest.row(2).clone()}.get(forged)
    row = torch.full((3000,), forged) if row is None else row
    at = np.random.default_rng(copies).permutation(6 + copies) < copies
    rows = row.repeat(6 + copies, 1)
    rows[~at] = honest.rows
    quick, plain = honest.joined(row, copies, at), Updates(rows)
    for stack in (quick, honest.joined(rows[at], copies, at)):
        torch.testing.assert_close(stack.rows, rows, equal_nan=True)
        assert stack.senders[~at].tolist() == list(range(6))
    for ranks in (range(1), range(2, 5), range(plain.n)):
        found = torch.stack(list(quick.order_statistics(ranks)))
        torch.testing.assert_close(found, rows.sort(dim=0).values[ranks], equal_nan=True)
    np.testing.assert_allclose(quick.distances(), plain.distances(), rtol=1e-4)
    np.testing.assert_array_equal(quick.twins, plain.twins)
    for radius in (1e-3, float(np.median(honest.norms))):
        torch.testing.assert_close(quick.clipped(radius).rows, plain.clipped(radius).rows, rtol=1e-5, atol=1e-9)
        np.testing.assert_array_equal(quick.clipped(radius).twins, plain.clipped(radius).twins)
        np.testing.assert_array_equal(quick.clipped(radius).senders, quick.senders)
    if forged != 1e38:
        torch.testing.assert_close(quick.mean, plain.mean, equal_nan=True)


@pytest.mark.parametrize("chosen", [[0, 1, 2], [4, 0, 2, 2]])
def test_a_subset_is_like_a_copy_whatever_the_other_rows_hold(chosen):
    rows = randn(5, 100)
    rows[3] = np.nan
    subset, copied = Updates(rows).subset(chosen), Updates(rows[chosen])
    torch.testing.assert_close(subset.mean, copied.mean)
    assert torch.equal(subset.rows, copied.rows) and subset.senders.tolist() == chosen


def test_rows_that_differ_in_one_entry_are_not_twins():
    rows = randn(1, 10_000).repeat(3, 1)
    rows[2, 1] += 1
    assert Updates(rows).twins.tolist() == [[True, True, False], [True, True, False], [False, False, True]]


def test_a_row_with_no_weight_cannot_spoil_a_sum():
    updates = Updates(torch.tensor([[1.0, 2], [3, 4], [np.inf, np.nan]]))
    assert updates.weighted_sum(np.array([0.5, 0.5, 0])).tolist() == [2, 3]
    mixed = updates.mixed(np.array([[0.5, 0.5, 0], [0, 0.5, 0.5]])).rows
    assert mixed[0].tolist() == [2, 3] and mixed[1].isnan().all()


def test_clipping_and_cosines_survive_huge_rows():
    updates = Updates(torch.tensor([[0.3, 0.4], [3e37, 4e37], [np.nan, 1]]))
    torch.testing.assert_close(updates.clipped(1e-3).rows, torch.tensor([[6e-4, 8e-4], [6e-4, 8e-4], [0, 0]]))
    np.testing.assert_allclose(updates.cosines(torch.tensor([100.0, 0])), [0.6, 0.6, 0], rtol=1e-6)


@pytest.mark.filterwarnings("error")
def test_scores_may_be_a_tensor():
    assert list(Updates(randn(3, 4)).ranking(torch.tensor([2, np.nan, 1]))) == [2, 0, 1]
