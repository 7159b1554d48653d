import numpy as np
import pytest
import torch
from torch import nn

from examples.pytorch_loop import train
from fl_core import Aggregate, Aggregator, InputError, Rule, aggregate
from tests.trials import randn

CLIPPING = {"name": "centered_clipping", "radius": 1}


def test_a_rule_keeps_its_centre():
    aggregator = Aggregator(CLIPPING)
    assert [float(aggregator(torch.full((3, 1), 10.0))) for _ in range(3)] == [1, 2, 3]


def test_aggregate_says_that_it_forgets():
    with pytest.warns(UserWarning, match="use Aggregator"):
        assert float(aggregate(CLIPPING, torch.full((3, 1), 10.0))) == 1


def test_a_rule_that_draws_draws_anew_in_each_round_and_repeats_for_a_seed():
    def rounds(seed):
        aggregator = Aggregator({"name": "comed", "pre": "bucketing"}, f=1, seed=seed)
        return [aggregator(randn(9, 4)).tolist() for _ in range(2)]

    assert rounds(0) == rounds(0) != rounds(1) and rounds(0)[0] != rounds(0)[1]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_array_and_lists_of_arrays_come_back_as_they_came(dtype):
    rows = np.arange(21, dtype=dtype).reshape(3, 7)
    flat = Aggregator("comed", 1)(rows)
    assert flat.dtype == dtype and flat.tolist() == rows[1].tolist()
    matrix, bias = Aggregator("comed", 1)([[row[:6].reshape(2, 3), row[6:]] for row in rows])
    assert matrix.dtype == dtype and matrix.tolist() == [[7, 8, 9], [10, 11, 12]] and bias.tolist() == [13]


def test_state_dicts_load_back_and_a_counter_sways_no_choice():
    models = [nn.BatchNorm1d(2).state_dict() for _ in range(5)]
    for model, weight, batches in zip(models, (1, 2, 2.1, 2.3, 90), (7, 7, 10**9, 7, 7), strict=True):
        model["weight"].fill_(weight)
        model["num_batches_tracked"].fill_(batches)
    models[2] = dict(reversed(models[2].items()))
    aggregator, layer = Aggregator("krum", 1), nn.BatchNorm1d(2)
    layer.load_state_dict(aggregator(models))
    assert layer.weight.tolist() == pytest.approx([2.1, 2.1]) and layer.num_batches_tracked == 7
    assert aggregator.weights.tolist() == [0, 0, 1, 0, 0]


def test_counts_weigh_and_senders_reach_the_rule():
    class LastSender(Rule):
        def combine(self, updates, context):
            return Aggregate(updates.mean * 0 + updates.senders[-1] + context.round / 10)

    assert float(Aggregator("mean")(torch.tensor([[0.0], [4.0]]), counts=[1, 3])) == 3
    aggregator = Aggregator(LastSender())
    assert [float(aggregator(torch.ones(2, 1), senders=[0, each])) for each in (7, 4)] == pytest.approx([7.1, 4.2])


@pytest.mark.parametrize(
    ("updates", "options", "reason"),
    [
        ([], {}, "one entry for each client"),
        ([{"a": torch.ones(2)}, {"b": torch.ones(2)}], {}, "entry 'a' has shape none in update 1"),
        ([[np.ones(2)], [np.ones(3)]], {}, "all updates must be of one model"),
        (torch.ones(2, 3), {"senders": [1, 1]}, "2 different whole numbers"),
        (torch.ones(2, 3), {"counts": [1, float("nan")]}, "numbers above 0"),
        (torch.ones(2, 4), {}, "differ in shape from the earlier rounds"),
    ],
)
def test_bad_updates_are_named(updates, options, reason):
    aggregator = Aggregator("mean")
    aggregator(torch.ones(2, 3))
    with pytest.raises(InputError, match=reason):
        aggregator(updates, **options)


def test_the_example_loop_holds_where_the_mean_falls():
    assert train("mean") < 0.2 < 0.8 < train({"name": "centered_clipping", "radius": 0.3})
