import numpy as np
import pytest
import torch

from fl_core import Updates
from fl_core.pieces.rules.krum import Krum
from fl_core.pieces.rules.repeated_krum import repeated_krum
from tests.trials import randn

FORGED = {
    "plain": lambda rows, f: rows[-f:],
    "central twins": lambda rows, f: rows.mean(dim=0),
    "huge": lambda rows, f: rows[-f:] * torch.logspace(5, 30, f)[:, None],
    "NaN": lambda rows, f: np.nan,
}


@pytest.mark.parametrize("whole_numbers", [False, True])
@pytest.mark.parametrize("forged", FORGED)
@pytest.mark.parametrize(("n", "f", "attackers"), [(7, 1, 1), (12, 2, 7), (31, 7, 7)])
def test_it_chooses_what_krum_chooses_from_each_remainder(n, f, attackers, forged, whole_numbers):
    rows = randn(n, 3).round() if whole_numbers else randn(n, 3)  # which gives many ties
    rows[-attackers:] = FORGED[forged](rows, attackers)
    updates, left, expected = Updates(rows), np.arange(n), []
    found = repeated_krum(updates, updates.geometry.squared_distances, f, n - 2 * f)
    for _ in found:
        expected.append(left[Krum().ranking(updates.subset(left), f)[0]])
        left = left[left != expected[-1]]
    assert len(set(found)) == n - 2 * f
    torch.testing.assert_close(rows[found], rows[expected], rtol=0, atol=0, equal_nan=True)
