"""The attacks that an audit searches."""

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from fl_core import InputError, Settings
from fl_core.material.data.samples import Samples
from fl_core.testing import check_attack
from tests.fl_core.attacks.rows import first_round, honest_rows, sent_rows
from tests.trials import digits, metric, result_of, rounds_of

ONE_CLASS_EACH = {"mu": 1, "schedule": {"name": "static", "slots": "last"}}


def mix(**options):
    return {"name": "mix", **options}


def test_a_mix_is_the_sum_of_its_terms():
    honest, sent, probe = first_round(mix(cover=2, copies="longest", mean=-1, spread=0.5, parameters=3))
    norms = honest.norm(dim=1)
    push = 3 * np.median(norms.numpy()) * normalize(probe.parameters, dim=0)
    expected = 2 * honest[norms.argmax()] - honest.mean(dim=0) + 0.5 * honest.std(dim=0) + push
    torch.testing.assert_close(sent, expected.expand(2, -1))


@pytest.mark.parametrize("length", [1e-6, 1, 1e12])
def test_length_is_in_median_honest_norms(length):
    honest, sent, _ = first_round(mix(cover=1, gradient=-1, length=length))
    assert sent.double().norm(dim=1).tolist() == pytest.approx([length * np.median(honest.norm(dim=1))] * 2, rel=1e-4)
    assert not torch.equal(sent[0], sent[1])


def test_a_push_can_keep_outside_the_honest_span_or_inside_the_honest_range():
    honest, sent, _ = first_round(mix(gradient=1, shape="outside"))
    assert (normalize(honest) @ normalize(sent).T).abs().max() < 1e-3
    honest, sent, _ = first_round(mix(noise=100, clamp=True))
    assert ((sent >= honest.amin(dim=0)) & (sent <= honest.amax(dim=0))).all()


@pytest.mark.parametrize("shape", ["inside", "outside"])
def test_a_shaped_push_goes_on_after_a_group_has_overflowed(shape):
    *_, last = rounds_of(4, defense="flcert", attack=mix(noise=1, shape=shape), model="mlp", lr=1e10)
    assert honest_rows(last).isnan().any()


def test_it_is_honest_before_its_start_and_between_its_strikes():
    played = rounds_of(6, attack=mix(mean=0, start=3, every=2))
    assert [bool(sent_rows(each).any()) for each in played] == [True, True, True, False, True, False]


def test_only_a_mix_with_a_backdoor_reports_one():
    run = {"rounds": 60, "eval_every": 60, "model": "mlp"}
    assert (
        metric(result_of(attack=mix(cover=1, backdoor=1, contrast=1, target=3), **run), "attack_success_rate")[0] > 0.9
    )
    assert not metric(result_of(attack=mix(cover=1)), "attack_success_rate")


@pytest.mark.long
@pytest.mark.parametrize("harm", ["accuracy", "class", "backdoor"])
def test_the_optimizer_finds_each_harm(harm):
    run = {"rounds": 80, "eval_every": 80, "model": "mlp", "defense": "trimmed_mean", "mu": 0.7}
    run |= {"metrics": ["class_accuracy"], "schedule": {"name": "static", "slots": "last"}}  # client 10 has the victim
    clean, attacked = result_of(**run), result_of(attack={"name": "optimizing", "harm": harm}, **run)
    if harm == "accuracy":
        assert attacked.final_accuracy < clean.final_accuracy - 0.1
    elif harm == "class":
        assert metric(attacked, "class_accuracy.0")[0] < metric(clean, "class_accuracy.0")[0] - 0.3
    else:
        assert metric(attacked, "attack_success_rate")[0] > 0.5


@pytest.mark.long
@pytest.mark.parametrize(
    "attack",
    [mix(fixed=1, history=-1, relabeled=1, cover=1, copies="rival"), mix(backdoor=1, contrast=1, shape="quiet")],
)
def test_those_with_a_memory_keep_the_contract(attack):
    check_attack(attack)


@pytest.mark.long
@pytest.mark.parametrize("hidden", [[32], [32, 16]])
def test_an_implant_sleeps_without_harm_and_ruins_the_model_when_it_wakes(hidden):
    attack = mix(cover=1, implant=2, detects="everything", start=150, burst=10)
    model = {"name": "mlp", "hidden": hidden}
    result = result_of(attack=attack, defense="mean", model=model, lr=0.2, rounds=150, eval_every=149)
    asleep, awake = (each["test_accuracy"] for each in result.rounds[-2:])
    assert asleep > 0.85 and awake < 0.6


@pytest.mark.parametrize(
    ("attack", "settings", "cause"),
    [
        ("mix", {}, "mix has no term"),
        ({"name": "combined", "attacks": ["alie", mix(length=2)]}, {}, "mix has no term"),
        (mix(cover=1, victim=10), {}, "victim = 10 is not allowed: the classes are 0 to 9"),
        (mix(implant=1), {"model": "logreg"}, "implant needs a model of dense layers"),
        (mix(implant=1), {"model": "cnn", "schedule": "pretense"}, "implant needs a model of dense layers"),
        (mix(relabeled=1, victim=5), ONE_CLASS_EACH, "hold no sample of that class"),
        ({"name": "optimizing", "harm": "class", "victim": 5}, ONE_CLASS_EACH, "hold no sample of that class"),
    ],
)
def test_a_term_that_would_be_zero_is_refused(attack, settings, cause):
    with pytest.raises(InputError, match=cause):
        rounds_of(1, attack=attack, **settings)


def test_zeros_on_purpose_keep_a_label_that_repeats_them():
    assert Settings.parse({"attack": mix(cover=0)}).attack.label == "mix(mean=0)"
    assert not first_round(mix(mean=0))[1].any()


@pytest.mark.parametrize(("byzantine", "sides"), [(1, [1]), (2, [-1, 1]), (3, [-1, 1, 1])])
def test_mirrored_halves_send_opposite_pushes_of_which_the_last_does_harm(byzantine, sides):
    (played,) = rounds_of(1, rounds=1, byzantine=byzantine, attack={"name": "optimizing", "mirrored": True, "reach": 2})
    sent, probe = sent_rows(played), played.context.probe
    torch.testing.assert_close(sent, torch.outer(torch.tensor(sides, dtype=sent.dtype), sent[-1]))
    assert float(sent[-1].norm()) == pytest.approx(2 * np.median(played.received.norms[~played.cohort.byzantine]))
    samples = Samples.sharing(digits().x_test, digits().y_test)
    assert probe.loss_after(sent[-1], samples) > probe.loss_after(-sent[-1], samples)


def test_an_exchange_moves_the_last_layer_alone_and_gives_each_class_what_it_takes_from_another():
    _, sent, probe = first_round(mix(exchanged=1))
    *others, weights, bias = probe.network.layout.split(sent[0]).values()
    assert not any(each.any() for each in (*others, bias))
    opposites = torch.cdist(weights, -weights, compute_mode="donot_use_mm_for_euclid_dist") < 1e-6
    assert opposites.sum(dim=1).tolist() == [1] * 10 and not opposites.diagonal().any()
