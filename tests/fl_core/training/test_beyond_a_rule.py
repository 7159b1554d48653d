"""A defence's say in what clients do, and in what is deployed."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from fl_core import Aggregate, Attack, Defense, Handout, Infeasible, InputError, Metric, Rule, Settings, run_trial
from fl_core.ground.plugins import load_plugins
from fl_core.pieces.defenses.committee.flcert import FlCert
from tests.trials import SMALL, digits, finish, metric, new_trial, play, result_of, reverse, rounds_of, rows_of

FIVE = ["averaged", "fine_tuned", "balanced", "voting", "three_models"]
ALL = [*FIVE, "committee", "flcert"]
D = 64 * 8 + 8 + 8 * 10 + 10


@pytest.fixture(autouse=True)
def five_plug_ins():
    load_plugins([Path(__file__).parents[2] / "fixtures" / "beyond_a_rule.py"])


def named(piece):
    piece.name = piece.__name__.lower()
    return piece


@named
class Plain(Defense):
    def apply(self, updates, context):
        return Aggregate(updates.mean)


@named
class Usual(Plain):
    def client_update(self, client):
        return client.update()


@pytest.mark.parametrize("defense", ALL)
@pytest.mark.parametrize("more", [{"attack": "alie"}, {"attack": "backdoor", "clients_per_round": 5, "eval_every": 1}])
def test_it_goes_on_from_a_checkpoint_with_the_same_bits(defense, more):
    settings = {"defense": defense, "client_momentum": 0.5, "server_momentum": 0.5} | more
    first, second = new_trial(**settings), new_trial(**settings)
    first.advance()
    second.restore(first.checkpoint())
    assert rows_of(finish(second)) == rows_of(finish(first))
    assert first.result.status == "completed"


@pytest.mark.parametrize("defense", ALL)
def test_the_returned_model_is_the_one_that_was_scored(defense):
    result, data = run_trial(SMALL | {"defense": defense, "attack": reverse(3)}), digits()
    answers = result.model()(torch.tensor(data.x_test)).argmax(dim=1).numpy()
    assert (answers == data.y_test).mean() == pytest.approx(result.final_accuracy)


def test_the_division_follows_from_what_is_overridden():
    divisions = {name: Settings.parse({"defense": name}).defense.division for name in FIVE}
    assert [name for name, division in divisions.items() if division == "closed"] == ["averaged", "fine_tuned"]
    built_in = [
        Settings.parse({"defense": name}).defense.division for name in ("guarded_tailor", "committee", "flcert")
    ]
    assert built_in == ["closed", "open", "open"]


@pytest.mark.parametrize(
    "more", [{"attack": "label_flip", "client_momentum": 0.5}, {"attack": "alie", "local_epochs": 1, "augment": True}]
)
def test_a_clients_usual_update_is_the_usual_one(more):
    assert rows_of(result_of(defense=Usual(), **more)) == rows_of(result_of(defense=Plain(), **more))


@pytest.mark.parametrize("more", [{"attack": "alie", "local_steps": 3}, {"local_epochs": 1, "clients_per_round": 7}])
def test_clients_with_different_models_compute_together_what_they_would_one_by_one(more):
    @named
    class OneByOne(FlCert):
        def client_update(self, client):
            return client.update()

    assert rows_of(result_of(defense=OneByOne(), **more)) == rows_of(result_of(defense="flcert", **more))


def test_another_loss_changes_the_update():
    @named
    class Twice(Plain):
        def client_update(self, client):
            return client.update(loss=lambda outputs, targets: 2 * cross_entropy(outputs, targets))

    (twice,), (plain,) = rounds_of(1, defense=Twice()), rounds_of(1, defense=Plain())
    torch.testing.assert_close(twice.received.rows, 2 * plain.received.rows)


def test_the_average_is_scored_while_training_goes_on_from_the_last_model():
    trial = new_trial(defense="comed")
    models = [played.context.probe.after(played.aggregate.vector) for played in play(trial, 6)]
    deployed = run_trial(SMALL | {"defense": "averaged"}).model().parameters()
    torch.testing.assert_close(torch.nn.utils.parameters_to_vector(deployed), torch.stack(models[3:]).mean(dim=0))


def test_fine_tuning_comes_after_the_last_round():
    plain, tuned = (result_of(defense=defense).rounds for defense in (Plain(), "fine_tuned"))
    assert tuned[0] == plain[0] and tuned[1]["test_accuracy"] > plain[1]["test_accuracy"] + 0.3


def test_balanced_batches_help_the_median_under_skew():
    plain, balanced = (result_of(defense=each, mu=0.8, rounds=40, lr=0.3) for each in ("comed", "balanced"))
    assert balanced.final_accuracy > plain.final_accuracy + 0.2


@pytest.mark.parametrize(("attack", "factor"), [(reverse(5), -5), ("tuned", -1), ("fltrust_adaptive", -1)])
def test_attackers_lie_in_the_vote_too(attack, factor):
    played = rounds_of(2, defense="voting", attack=attack)[-1]
    votes, lying = played.context.reports.rows, played.cohort.byzantine
    torch.testing.assert_close(votes[lying], factor * votes[~lying].mean(dim=0).expand(2, -1))


def test_an_attack_can_choose_its_lie():
    @named
    class Second(Attack):
        def craft(self, view):
            return -100 * view.honest.mean

        def lie(self, view):
            return torch.tensor([1.0, 0.0])

    outvoted, in_majority = (
        result_of(defense="voting", attack=Second(), byzantine=f, rounds=3).rounds[-1]["test_loss"] for f in (2, 7)
    )
    assert outvoted < 2.5 and in_majority > 5


@pytest.mark.parametrize("defense", ["three_models", "flcert", "committee"])
def test_one_broken_member_is_no_divergence(defense):
    result = result_of(defense=defense, attack="nonfinite", byzantine=1, rounds=40, lr=0.3)
    assert result.status == "completed" and result.final_accuracy > 0.7


@pytest.mark.parametrize("attack", ["none", "alie", "sign_flip", "backdoor"])
def test_only_those_asked_take_part(attack):
    @named
    class OneAtATime(Plain):
        def hand_out(self, context):
            return Handout(asked=np.arange(context.clients) == context.round - 2)

    played = rounds_of(14, defense=OneAtATime(), attack=attack)
    assert [each and each.received.senders.tolist() for each in played] == [None, *([i] for i in range(12)), None]


def test_the_price_counts_bytes_samples_and_models():
    def price(**settings):
        result = result_of(**settings)
        return [metric(result, f"price.{name}") for name in ("bytes_sent", "client_samples", "prediction")]

    assert price(clients_per_round=6, local_steps=2) == [[6 * 6 * 4 * D], [6 * 6 * 2 * 10], [1]]
    assert price(local_epochs=1)[1] == [6 * len(digits().y_train)]
    assert price(defense="three_models") == [[6 * 12 * 4 * D], [6 * 12 * 10], [3]]
    assert price(defense="voting")[:2] == [[12 * 4 * (6 * D + 5 * 2)], [12 * (6 * 10 + 5 * 20)]]


def test_reading_the_public_set_without_saying_so_is_recorded():
    @named
    class Peeking(Plain):
        def deployed_parameters(self, context):
            return context.probe.parameters + 0 * context.probe.samples.x.sum()

    seen = [metric(result_of(defense=each), "undeclared.public_data") for each in (Peeking(), "averaged", "fine_tuned")]
    assert seen == [[1, 1], [], []]


def test_a_metric_cannot_score_the_servers_model_in_place_of_the_deployed_one():
    @named
    class Slope(Metric):
        def measure(self, evaluation):
            return evaluation.network.gradient(evaluation.parameters, evaluation.samples).norm()

    with pytest.raises(InputError, match="deploys a module of its own"):
        result_of(defense="three_models", metrics=[Slope()])


def test_such_a_defence_is_refused_inside_another():
    @named
    class Halved(Rule):
        def combine(self, updates, context):
            return updates.median

        def deployed_parameters(self, context):
            return context.probe.parameters / 2

    with pytest.raises(Infeasible, match="halved decides more than the aggregation"):
        new_trial(defense={"name": "uniform_mix", "pool": ["comed", Halved()]})


@pytest.mark.parametrize(
    ("method", "returned", "message"),
    [
        ("client_update", lambda client: torch.zeros(3), "client_update of wrong must return a tensor of shape"),
        ("client_report", lambda client: client.labels.unique()[: client.number], "equally many numbers"),
        ("deployed_parameters", lambda context: None, "deployed_parameters of wrong must return"),
        ("deployed_module", lambda context: torch.nn.Flatten(), r"outputs of shape \(360, 10\), not \(360, 64\)"),
    ],
)
def test_a_wrong_result_names_its_method(method, returned, message):
    wrong = named(type("Wrong", (Plain,), {method: lambda self, given: returned(given), "__module__": __name__}))
    with pytest.raises(TypeError, match=message):
        result_of(defense=wrong())
