import numpy as np
import pytest
import torch
from torch import nn

from examples.pytorch_loop import train
from fl_core import Aggregate, Aggregator, Infeasible, InputError, Rule, aggregate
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


def test_the_order_of_keys_matters_neither_within_a_round_nor_for_the_memory():
    def rounds(*orders):
        aggregator, update = Aggregator(CLIPPING), {"w": torch.tensor([9.0, 1.0]), "b": torch.tensor([-4.0])}
        results = [aggregator([{key: update[key] for key in keys} for keys in order]) for order in orders]
        return [(list(result), result["w"].tolist(), result["b"].tolist()) for result in results]

    plain, mixed = rounds(["wb"] * 3, ["wb"] * 3), rounds(["bw", "wb", "wb"], ["bw"] * 3)
    assert mixed[0] == plain[0] and mixed[1][1:] == plain[1][1:]


@pytest.mark.parametrize(
    ("make", "values", "expected"),
    [
        (lambda z: torch.tensor([z]), (1 + 2j, 2 + 4j, 9 + 9j), 4 + 5j),
        (lambda z: torch.tensor([z]).conj(), (1 + 2j, 2 + 4j, 9 + 9j), 4 + 5j),
        (np.asarray, (1 + 2j, 2 + 4j, 9 + 9j), 4 + 5j),
        (lambda x: torch.tensor([[0, x]]).to_sparse(), (1.0, 2.0, 9.0), 4.0),
        (lambda x: torch.tensor([x], dtype=torch.bfloat16), (1, 2, 9), 4),
        (lambda x: torch.tensor([x], dtype=torch.float16), (60000, 60000, 60000), 60000),
        (torch.tensor, (2**60 + 1, 2**60 + 3, 0), 2**60 + 1),
        (lambda x: np.array([x], np.uint64), (1, 2**63 + 1, 2**63 + 5), 2**63 + 1),
        (lambda x: torch.tensor([x]), (False, True, True), True),
        (lambda x: x, (1.0, 2.0, 9.0), 4.0),
        (lambda x: x, (None, None, None), None),
        (lambda x: x, ("v2", "v2", "v2"), "v2"),
    ],
)
def test_each_kind_of_entry_comes_back_right_and_as_its_kind(make, values, expected):
    result = Aggregator("mean")([{"w": torch.ones(2), "entry": make(value)} for value in values])["entry"]
    assert type(result) is type(make(expected))
    if isinstance(result, torch.Tensor | np.ndarray):
        torch.testing.assert_close(result, make(expected), rtol=0, atol=0)
    else:
        assert result == expected


@pytest.mark.parametrize(
    "entry", [{"scale": 1.0}, np.array(["a"]), [torch.ones(1), torch.ones(2)], torch.ones(1, device="meta"), object()]
)
def test_an_entry_that_no_rule_can_combine_is_named(entry):
    with pytest.raises(InputError, match="entry '_extra_state' is no array of numbers"):
        Aggregator("comed", 1)([{"w": torch.ones(2), "_extra_state": entry}] * 3)


@pytest.mark.parametrize(
    "hostile",
    [
        None,
        [torch.ones(2)],
        {},
        {"w": torch.ones(3)},
        {"w": None},
        {"w": object()},
        {"w": torch.ones(2) * 1j},
        {"w": torch.ones(2), 7: torch.ones(2)},
    ],
)
def test_a_malformed_first_update_counts_as_byzantine_at_the_rules_limit(hostile, caplog):
    aggregator, honest = Aggregator("krum", 1), [{"w": torch.full((2,), value)} for value in (1.0, 2.0, 2.5, 4.0)]
    assert aggregator([hostile, *honest])["w"].tolist() == [2, 2]
    assert aggregator.weights.tolist() == [0, 0, 1, 0, 0] and "in update 0" in caplog.text
    with pytest.raises(InputError):
        aggregator([hostile, hostile, *honest[1:]])


@pytest.mark.parametrize("hostile", [np.ones(2), torch.ones(2, dtype=int), torch.ones(2).to_sparse()])
def test_one_client_does_not_decide_the_type_of_the_answer(hostile):
    result = Aggregator("mean")([{"w": hostile}, {"w": torch.ones(2)}, {"w": torch.full((2,), 2.5)}])
    torch.testing.assert_close(result["w"], torch.full((2,), 1.5))


def test_missing_clients_lower_f_only_as_far_as_the_rule_demands():
    rows = torch.tensor([[1.0], [2.0], [3.0], [1e6]])
    assert float(Aggregator("trimmed_mean", 1)(rows, missing=1)) == 2.5
    assert float(Aggregator("trimmed_mean", 2)(rows, missing=1)) == 2.5
    with pytest.raises(Infeasible, match="only 4 of 7 updates are usable"):
        Aggregator("trimmed_mean", 2)(rows, missing=3)


def test_a_rule_that_remembers_clients_must_be_told_who_has_left():
    aggregator = Aggregator("foolsgold")
    aggregator(randn(4, 3))
    with pytest.raises(InputError, match="pass senders"):
        aggregator(randn(3, 3))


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
        (torch.ones(2, 3) * 1j, {}, "is complex"),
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


@pytest.mark.long
def test_the_example_loop_holds_where_the_mean_falls():
    assert train("mean") < 0.2 < 0.8 < train({"name": "centered_clipping", "radius": 0.3})
