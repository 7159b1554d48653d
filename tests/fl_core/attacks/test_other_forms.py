"""Options for the places where a paper, its other version and its authors' code disagree."""

import pytest
import torch

from fl_core import InputError, craft
from tests.trials import randn

HONEST = randn(10, 200) + 0.1


def test_alie_as_printed_at_neurips():
    attack = {"name": "alie", "formula": "neurips"}
    torch.testing.assert_close(craft(attack, HONEST, 2)[0], HONEST.mean(0))
    torch.testing.assert_close(craft(attack, HONEST[:6], 4)[0], HONEST[:6].mean(0) - 0.4307273 * HONEST[:6].std(0))
    with pytest.raises(InputError, match="no effect"):
        craft(attack | {"z": 1}, HONEST, 2)


def test_min_sum_as_in_the_authors_code():
    forged = craft({"name": "min_sum", "bound": "least"}, HONEST, 2)[0]
    least = torch.cdist(HONEST, HONEST).square().sum(dim=1).min()
    assert float((HONEST - forged).square().sum()) == pytest.approx(float(least), rel=1e-4)
