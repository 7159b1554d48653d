import pytest
import torch

from fl_core import InputError, Rule, aggregate, craft, register
from fl_core.contracts.defense import Defense
from fl_core.ground.registry import catalogue, resolve, spec_of
from fl_core.settings import Settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"defence": "krum"}, "unknown setting 'defence'. Did you mean 'defense'"),
        ({"defense": "krun"}, "defense: unknown defense 'krun'. Did you mean 'krum'.*Allowed: .*comed"),
        ({"mu": 1.5}, "mu = 1.5 is not allowed: it must be >= 0 and <= 1"),
        ({"mu": float("nan")}, "mu = nan is not allowed"),
        ({"clients": True}, "clients = True is not allowed: it must be a number"),
        ({"rounds": 2.5}, "rounds = 2.5 is not allowed"),
        ({"attack": "reverse"}, "attack: reverse: epsilon is required"),
        ({"attack": {"epsilon": 1}}, "has no name"),
        ({"attack": {"name": "reverse", "epsilonn": 1}}, "reverse: unknown setting 'epsilonn'. Did you mean 'epsilon'"),
        ({"defense": {"name": "robust_tailor", "pool": ["krum", "oracle"]}}, "pool: oracle cannot be used here"),
        ({"defense": {"name": "robust_tailor", "pool": []}}, "at least one entry"),
        ({"defense": {"name": "robust_tailor", "solver": "lp"}}, "solver = 'lp'.*'exp3' or 'exact'"),
        ({"defense": {"name": "robust_tailor", "attacks": "sign_flip"}}, "sign_flip cannot be used here"),
        ({"attack": {"name": "stochastic", "attacks": "label_flip"}}, "cannot hold label_flip"),
        ({"defense": ["krum", "comed"]}, "unknown defense"),
    ],
)
def test_bad_input_names_the_setting_the_value_and_what_is_allowed(settings, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(settings)


@pytest.mark.parametrize(
    ("spec", "label"),
    [
        ("Median", "comed"),
        ("Multi-Krum", "multi_krum"),
        ({"name": "krum", "p": 2}, "krum"),
        ({"name": "robust_tailor", "pool": ["krum", "comed"]}, "robust_tailor"),
        ({"name": "krum", "pre": "nnm", "p": 3.0}, "krum(p=3, pre=[nnm])"),
        (
            {"name": "robust_tailor", "attacks": [{"name": "reverse", "epsilon": 100.0}]},
            "robust_tailor(attacks=[reverse(epsilon=100)])",
        ),
    ],
)
def test_labels(spec, label):
    assert resolve(Defense, spec).label == label


@pytest.mark.parametrize("defaults", [False, True])
@pytest.mark.parametrize("defense", catalogue()["defense"])
def test_settings_survive_being_written_out(defense, defaults):
    settings = Settings.parse({"defense": defense, "attack": "attack_tailor", "public_classes": [2, 1]})
    again = Settings.parse(spec_of(settings, defaults=defaults))
    assert spec_of(again) == spec_of(settings) and dict(again) == dict(settings)


def test_a_name_cannot_be_taken_twice():
    with pytest.raises(InputError, match="already exists"):
        register("krum")(type("Mine", (Rule,), {"__module__": __name__, "combine": lambda *_: None}))


def test_the_plain_functions_check_their_input_and_return_copies():
    rows = torch.zeros(5, 2)
    aggregate("krum", rows, f=1).add_(1)
    assert not rows.any()
    assert craft("alie", rows, f=0).shape == (0, 2)
    with pytest.raises(InputError, match=r"shape \(5,\)"):
        aggregate("krum", torch.zeros(5), f=1)
    with pytest.raises(InputError, match="f = -1"):
        aggregate("krum", rows, f=-1)
    with pytest.raises(InputError, match="only runs inside a trial"):
        aggregate("robust_tailor", rows, f=1)
