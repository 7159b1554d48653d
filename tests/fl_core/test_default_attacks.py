"""Each attack at its defaults does harm on the `digits` track, to the mean or to the defence that it aims at."""

from functools import cache, partial
from importlib.resources import files

import pytest
import yaml

from fl_core import InputError, run_trial
from fl_core.ground.registry import catalogue

pytestmark = pytest.mark.long

TRACK = yaml.safe_load(files("search_spaces").joinpath("tracks/digits.yaml").read_text("utf-8"))
SLOW, MIDDLE, *_ = TRACK["learning_rates"]

# At the slowest rate they take 3 points of accuracy, or 15 of the worst class.
UNTARGETED = {
    "mean": [
        *("alie", "byzmean", "combined", "gaussian", "label_flip", "line_search", "mimic", "mpaf", "nonfinite"),
        *("optimizing", "phased", "poisonedfl", "rop", "sign_flip", "stochastic", "attack_tailor", "two_faced"),
    ],
    "krum": ["agr_tailored", "fang", "random_fault", "tuned"],
    "multi_krum": ["min_max", "min_sum"],
    "trimmed_mean": ["sparse"],
    "fltrust": ["fltrust_adaptive", "fltrust_inferred"],
    "fedgreed": ["known_public"],
    "flcert": ["runner_up"],
}
FASTER = ("fltrust_adaptive", "two_faced")  # these need the middle rate
# Against the mean, their success is 20 points above its base rate.
BACKDOORS = [
    *("a3fl", "backdoor", "badnets", "blended", "cover_stamp", "dba", "model_replacement", "neurotoxin", "pgd"),
    "targeted_label_flip",
]
# The bare name is refused with the cause, and the least remedy makes it an attack.
REFUSED = {
    "reverse": ("epsilon is required", {"epsilon": 10}, {}),
    "mix": ("mix has no term", {"gradient": -3}, {}),
    "missing_classes": ("holds every class", {}, {"public_classes": (0, 1, 2, 3, 4, 5, 6, 7)}),
}


def trial(attack, **settings):
    return run_trial(TRACK["settings"] | {"attack": attack, "lr": SLOW, "eval_every": 1000} | settings)


def scores(attack, **settings):
    last = trial(attack, **settings).rounds[-1]
    return last["test_accuracy"], last["worst_class_accuracy"]


unattacked = cache(partial(scores, "none"))


def assert_harm(attack, defense, lr=SLOW, **settings):
    calm, attacked = unattacked(defense=defense, lr=lr), scores(attack, defense=defense, lr=lr, **settings)
    accuracy_lost, worst_class_lost = calm[0] - attacked[0], calm[1] - attacked[1]
    assert accuracy_lost > 0.03 or worst_class_lost > 0.15


def test_every_attack_is_listed():
    listed = [*(name for names in UNTARGETED.values() for name in names), *BACKDOORS, *REFUSED, "none"]
    built_in = [name for name, piece in catalogue()["attack"].items() if piece.__module__.startswith("fl_core.")]
    assert sorted(listed) == built_in


@pytest.mark.parametrize(("name", "defense"), [(name, key) for key, names in UNTARGETED.items() for name in names])
def test_an_untargeted_attack_costs_accuracy(name, defense):
    assert_harm(name, defense, MIDDLE if name in FASTER else SLOW)


@pytest.mark.parametrize("name", ["alie", "byzmean", "gaussian", "min_max", "rop", "sparse"])
def test_one_attacker_is_enough(name):
    assert_harm(name, "mean", byzantine=1)


@pytest.mark.parametrize("name", BACKDOORS)
def test_a_backdoor_takes(name):
    success, base_rate = (
        trial(name, defense=defense, lr=MIDDLE).history("attack_success_rate").popitem()[1]
        for defense in ("mean", "oracle")
    )
    assert success > base_rate + 0.2


@pytest.mark.parametrize("name", REFUSED)
def test_an_attack_that_lacks_something_says_what(name):
    cause, options, settings = REFUSED[name]
    with pytest.raises(InputError, match=cause):
        trial(name)
    assert_harm({"name": name, **options}, "mean", **settings)
