import numpy as np
import pytest
import torch

from tests.fl_core.attacks.rows import honest_rows, sent_rows
from tests.trials import digits, new_trial, rounds_of


@pytest.mark.long
@pytest.mark.parametrize("family", ["reverse", "alie"])
def test_it_sends_what_byzfl_sends(family):
    byzfl = pytest.importorskip("byzfl")
    attack, defense = (
        {"name": "line_search", "family": family},
        {"name": "trimmed_mean", "pre": [{"name": "clip", "radius": 2}, "nnm"]},
    )
    (played,) = rounds_of(1, attack=attack, defense=defense, mu=0.9)
    theirs = byzfl.Optimal_ALittleIsEnough if family == "alie" else byzfl.Optimal_InnerProductManipulation
    expected = theirs(byzfl.TrMean(2), [byzfl.Clipping(2.0), byzfl.NNM(2)], f=2)(honest_rows(played))
    # Past the clipping radius all strengths are alike, and rounding decides among them.
    found, expected = (row * min(1, 2 / row.norm()) for row in (sent_rows(played)[0], expected))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-3)


def test_similarity_can_deal_all_the_data_to_the_honest_clients():
    trial = new_trial(partition={"name": "similarity", "share": 0, "among": 10})
    shards = trial._clients._shards
    assert sorted(np.concatenate([shards[client] for client in range(10)])) == list(range(len(digits().y_train)))
    assert np.array_equal(shards[11], shards[1])
