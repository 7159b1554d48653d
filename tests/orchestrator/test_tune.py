import pytest

from fl_core import InputError, run_trial
from orchestrator import make_table, run_tuning
from tests.trials import SMALL, reverse

RATES, ATTACKS = [0.01, 0.3, 5], ["none", reverse(3)]
SPACE = {
    "base": SMALL,
    "grid": {"defense": ["comed", "centered_clipping"], "attack": ATTACKS, "seed": [0, 1000]},
    "resources": {"clients_per_actor": 0},
}


@pytest.mark.long
def test_each_row_gets_the_rate_with_its_best_worst_case_on_another_seed(without_ray, tmp_path):
    outcome = run_tuning(SPACE, {"lr": RATES}, tmp_path)

    def worst_case(defense, lr):
        trial = SMALL | {"defense": defense, "lr": lr, "seed": 1001, "validation_fraction": 0.1}
        return min(run_trial(trial | {"attack": attack}).rounds[-1]["validation_accuracy"] for attack in ATTACKS)

    runs = outcome.final.results.runs.query("origin == 'grid'")
    for defense in SPACE["grid"]["defense"]:
        best = max(RATES, key=lambda lr: worst_case(defense, lr))
        assert outcome.best[defense] == {"lr": best}
        assert runs.query("defense == @defense")[["lr", "seed"]].value_counts().to_dict() == {
            (best, 0): 2,
            (best, 1000): 2,
        }
    assert "lr=" in make_table(outcome.final.results)


@pytest.mark.parametrize(
    ("over", "options", "message"),
    [
        ({"lr": [0.1]}, {"metric": "final_accuracy"}, "never selects on test data"),
        ({"attack.epsilon": [1]}, {}, "tune a setting or an option of the defence"),
        ({"defense.colour": [1]}, {}, "no cell has that option"),
        ({"lr": [-1]}, {}, "lr = -1 is not allowed"),
    ],
)
def test_bad_input(over, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        run_tuning(SPACE, over, tmp_path, **options)
