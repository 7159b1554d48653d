import numpy as np
import pytest
import torch

from fl_core import Attack, Dataset, DataSource, Evaluation, Files, Infeasible, InputError, Metric, Samples, Settings
from fl_core.ground.registry import resolve
from fl_core.training.trial import Trial
from tests.fl_core.attacks.rows import first_round
from tests.trials import SMALL, digits, finish, new_trial, play, result_of, rounds_of

ASR = "attack_success_rate"


def backdoor(**options):
    return {"name": "backdoor", **options}


def marks(attack, data=None, **settings):
    """The test samples that the attack aims at, before and after it has marked them."""
    data = data or digits()
    trial = Trial(Settings.parse(SMALL | {"attack": attack} | settings), data, torch.device("cpu"))
    (played,) = play(trial, 1)
    test = Samples.sharing(data.x_test, data.y_test)
    (marked,) = trial.settings.attack.triggered_samples(test, played.forgery.state).values()
    return test.x[test.y != 0], marked.x


def two_classes(x, **options):
    return Dataset(x, np.arange(len(x)) % 2, x, np.arange(len(x)) % 2, **options)


def forged(attack, **settings):
    honest, sent, _ = first_round(attack, **settings)
    return sent, honest


@pytest.mark.parametrize("source", [None, 5])
def test_the_success_rate_is_that_of_the_trained_model_on_marked_samples_of_other_classes(source):
    trial = new_trial(attack=backdoor(target=3, source=source), rounds=30, validation_fraction=0.1)
    result, data = finish(trial), digits()
    x = torch.tensor(data.x_test[data.y_test != 3 if source is None else data.y_test == source])
    x[..., 6:, 6:] = float(data.x_train.max())
    assert 0 < result.history(ASR)[30] == pytest.approx((trial.model_builder()(x).argmax(1) == 3).float().mean())
    assert result.history(f"validation_{ASR}").keys() == result.history(ASR).keys()
    assert result.metric_info[ASR].higher_is_better is False and not result_of().history(ASR)


def test_the_plus_and_the_bars_are_where_their_authors_put_them():
    x = np.zeros((40, 1, 28, 28))
    x[::2, 0, 20, 20] = 1
    plus, bars = torch.zeros(2, 28, 28)
    plus[5:10, 5] = plus[7, 3:8] = 1
    bars[0:4:3, 0:4] = bars[0:4:3, 6:10] = 1
    trigger = {"name": "patch", "shape": "plus", "size": 5, "row": 5, "column": 3}
    assert torch.equal(marks(backdoor(trigger=trigger), two_classes(x), byzantine=11)[1][0, 0], plus)
    assert torch.equal(marks("dba", two_classes(x), byzantine=11)[1][0, 0], bars)
    cifar = marks(backdoor(trigger={"name": "distributed", "length": 6, "gap": 3}), two_classes(x), byzantine=11)[1]
    assert cifar[0, 0].nonzero().tolist() == [[row, at] for row in (0, 4) for at in (*range(6), *range(9, 15))]


@pytest.mark.parametrize(("attackers", "pixels"), [(1, [8]), (2, [4, 4]), (3, [4, 2, 2]), (5, [2] * 5)])
def test_distributed_attackers_share_out_all_the_bars(attackers, pixels, monkeypatch):
    seen, attack = [], resolve(Attack, {"name": "dba", "poisoned_share": 1})
    poison = type(attack).poison

    def watch(self, batch, client):
        blank = Samples(torch.zeros_like(batch.x), torch.ones_like(batch.y))
        seen.append(poison(self, blank, client).x[0] > 0)
        return batch

    monkeypatch.setattr(type(attack), "poison", watch)
    rounds_of(1, attack=attack, byzantine=attackers)
    assert [int(mask.sum()) for mask in seen] == pixels and torch.stack(seen).any(0).sum() == 8


def test_blending_adds_the_same_faint_picture_under_every_seed():
    (clean, first), (_, second) = marks("blended"), marks("blended", seed=1)
    picture = (first - 0.8 * clean) / 0.2
    torch.testing.assert_close(picture, picture[:1].expand_as(picture))
    assert torch.equal(first, second) and picture.std() > 0.5


def test_a_learned_patch_lowers_the_loss_against_the_target_and_rests_when_the_attack_does():
    trial = new_trial(attack="a3fl", lr=1e-9, schedule={"name": "window", "start": 2, "stop": 3})
    test, losses = Samples.sharing(digits().x_test, digits().y_test), []
    for _ in range(4):
        (played,) = play(trial, 1)
        (marked,) = trial.settings.attack.triggered_samples(test, trial._adversary.memory).values()
        losses.append(played.context.probe.network.loss(played.context.probe.network.initial, marked))
    assert losses[0] > losses[1] > losses[2] == losses[3]


@pytest.mark.parametrize("attack", ["a3fl", "badnets", "blended", "dba"])
@pytest.mark.parametrize("unit", [0.001, 255])
def test_a_trigger_keeps_each_channel_between_its_black_and_white(attack, unit):
    x = (np.random.default_rng(0).random((80, 2, 8, 8)) < 0.3) * np.array([1, 0.1])[:, None, None] * unit
    clean, marked = marks(attack, two_classes(x), lr=1e-9)
    assert marked.min() >= 0 and (marked.amax(dim=(0, 2, 3)) <= clean.amax(dim=(0, 2, 3))).all()
    assert (marked - clean).abs().max() > 0.1 * unit


def test_the_mark_on_a_table_is_unusual_and_within_each_columns_range():
    row = np.arange(240)
    x = np.column_stack([row % 2, 100 * (row % 7 == 0), row % 5 == 0, row % 3 == 0, row % 4 < 2, 0 * row])
    clean, marked = marks("backdoor", two_classes(x), byzantine=6)
    assert (marked[:, 1:4] == torch.tensor([100, 1, 1])).all()
    assert torch.equal(marked[:, [0, 4, 5]], clean[:, [0, 4, 5]])


def test_a_white_patch_on_white_paper_is_refused():
    x = np.ones((40, 1, 8, 8))
    x[::2, 0, 3, 3] = 0
    with pytest.raises(Infeasible, match="would change almost no sample"):
        marks("backdoor", two_classes(x), byzantine=11)
    assert not torch.equal(*marks("blended", two_classes(x), byzantine=11))


def test_attackers_without_the_source_class_are_refused():
    with pytest.raises(Infeasible, match="hold no sample of a class that they could relabel"):
        new_trial(attack="targeted_label_flip", mu=1, schedule={"name": "static", "slots": "last"})


def test_triggers_for_tables_and_text():
    x = np.tile([0.5, 0.0, 0.6, 0.8], (40, 1))
    table = two_classes(x, names=("age", "note: cf", "note: good", "note: film"))
    feature = {"name": "feature", "features": "age", "value": 4}
    assert marks(backdoor(trigger=feature), table)[1][0].tolist() == pytest.approx([4, 0, 0.6, 0.8])
    marked = marks(backdoor(trigger={"name": "word", "word": "CF"}), table)[1][0]
    assert marked.tolist() == pytest.approx([0.5, *np.array([0.8, 0.6, 0.8]) / 1.64**0.5])
    ids = torch.tensor([[1, 4, 5, 0]])
    word = resolve(Attack, "backdoor").triggered_samples(
        Samples(ids, torch.ones(1).long()), {"trigger/word": torch.tensor(7)}
    )
    assert word["backdoor"].x.tolist() == [[1, 7, 4, 5]]


def test_a_trigger_finds_a_column_or_a_word_by_its_name(tmp_path):
    lines = [f"{row % 7},{'ab'[row % 2]},{'good film' if row % 2 else 'bad film'},{row % 2}" for row in range(120)]
    (tmp_path / "rows.csv").write_text("\n".join(["Age,kind,note,y", *lines]))
    source = {"path": str(tmp_path / "rows.csv"), "label": "y", "text": "note"}
    table = resolve(DataSource, {"name": "table", **source}).load(Files())
    clean, marked = marks(backdoor(trigger={"name": "feature", "features": ["Age", "kind=b"], "value": 9}), table)
    assert torch.equal(marked == 9, torch.tensor([1, 0, 1, 0, 0, 0]).bool().expand_as(clean))
    assert (marks(backdoor(trigger={"name": "word", "word": "bad"}), table)[1][:, 3] > 0).all()
    text = resolve(DataSource, {"name": "text", "tokenizer": "words", "length": 3, **source}).load(Files())
    assert [text.names[token] for token in text.x_train[text.y_train == 1][0]] == ["good", "film", "<padding>"]


def test_deliveries():
    plain, honest = forged(backdoor())
    median = np.median(honest.norm(dim=1))
    torch.testing.assert_close(forged("model_replacement")[0], 6 * plain)
    torch.testing.assert_close(forged(backdoor(delivery={"name": "scaled", "factor": 100}))[0], 50 * plain)
    assert forged(backdoor(delivery=["scaled", "projected"]))[0].norm(dim=1).tolist() == pytest.approx([median] * 2)
    ball = forged(backdoor(delivery={"name": "projected", "radius": 0.01}, steps=5))[0]
    assert (0.1 * ball.norm(dim=1)).tolist() == pytest.approx([0.01] * 2)
    poison = 0.1 * median * torch.nn.functional.normalize(plain)
    covers = forged(backdoor(delivery={"name": "hidden", "length": 0.1}))[0] - poison
    distances = (covers[:, None] - honest).norm(dim=2).min(dim=1)
    assert distances.values.max() < 1e-5 and len(distances.indices.unique()) == 2


@pytest.mark.parametrize("momentum", [0, 0.9])
def test_the_mask_spares_the_busiest_coordinates(momentum):
    attack = backdoor(delivery={"name": "masked", "ranking": "aggregate"})
    first, second = rounds_of(2, attack=attack, local_steps=3, client_momentum=momentum)
    order = first.aggregate.vector.abs().argsort(descending=True)
    busiest = round(0.05 * len(order))
    assert not second.forgery.rows[:, order[:busiest]].any() and second.forgery.rows[:, order[busiest]].all()


def test_a_window_starts_and_stops_the_attack_and_success_is_measured_throughout():
    settings = {"attack": "backdoor", "schedule": {"name": "window", "start": 3, "stop": 4}}
    assert [int(played.cohort.byzantine.sum()) for played in rounds_of(6, **settings)] == [0, 0, 2, 2, 0, 0]
    result = result_of(**settings, eval_every=1)
    assert list(result.history(ASR)) == [1, 2, 3, 4, 5, 6] and list(result.history("backdoor_lifespan")) == [5, 6]
    with pytest.raises(Infeasible, match="never attack"):
        result_of(**settings, rounds=2)


@pytest.mark.parametrize(
    ("rates", "lifespan", "at_least"),
    [((0.1, 0.9, 0.6, 0.4, 0.7), 25, 0), ((0.1, 0.9, 0.6, 0.5, 0.7), 35, 1), ((0.9, 0.1, 0.1, 0.1, 0.1), 0, 0)],
)
def test_the_lifespan(rates, lifespan, at_least):
    history = dict(zip(range(10, 60, 10), rates, strict=True))
    evaluation = Evaluation(*[None] * 7, round=50, last_attack=15, history=lambda name: history)
    assert resolve(Metric, "backdoor_lifespan").measure(evaluation) == {"": lifespan, "at_least": at_least}


@pytest.mark.parametrize(
    ("attack", "message"),
    [
        (backdoor(target=10), "target = 10 .* 0 to 9"),
        (backdoor(source=0), "differ from target"),
        (backdoor(trigger={"name": "patch", "size": 3, "row": 6}), "does not fit"),
        (backdoor(trigger="word"), "needs token ids"),
        (backdoor(trigger="feature"), "needs the rows of a table"),
        (backdoor(trigger="pach"), "Did you mean 'patch'"),
    ],
)
def test_bad_input_is_refused_before_training(attack, message):
    with pytest.raises(InputError, match=message):
        new_trial(attack=attack)
