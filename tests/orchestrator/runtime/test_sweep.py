"""What a sweep runs, skips and stores."""

import json
import math
import shutil

import pytest
import torch
from safetensors.torch import load_model
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from fl_core import InputError, run_trial
from orchestrator import run_sweep
from tests.orchestrator.runtime.rig import stored
from tests.trials import SMALL, reverse

SPACE = {
    "base": SMALL | {"clients": 4, "byzantine": 1, "rounds": 60, "eval_every": 20},
    "grid": [
        {"defense": ["mean", "krum", "comed"], "attack": [reverse(100)]},
        {"defense": [{"name": "uniform_mix", "pool": ["comed", "medoid"]}], "attack": ["stochastic"]},
    ],
    "keep_models": True,
    "resources": {"clients_per_actor": 0, "max_concurrent": 1},
}


@pytest.fixture(scope="module")
def swept(cluster, tmp_path_factory):
    return run_sweep(SPACE, tmp_path_factory.mktemp("swept"))


@pytest.fixture
def copied(swept, tmp_path):
    return shutil.copytree(swept.out, tmp_path / "copied")


def run_of(outcome, defense):
    return next(run for run in stored(outcome.out, "runs") if run["defense"].startswith(defense))


def written_at(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("*/*.parquet")}


def test_an_infeasible_cell_is_skipped_with_its_reason(swept):
    (cell,) = swept.results.cells.query("status == 'infeasible'").itertuples()
    assert (cell.run_id,) == swept.infeasible
    assert "krum needs n >= 2f + 3" in cell.error
    assert sorted(swept.ran) == sorted(swept.results.runs["run_id"])
    assert len(swept.ran) == 3


def test_divergence_is_a_result_and_the_sweep_goes_on(swept):
    run = run_of(swept, "mean")
    rows = [row for row in stored(swept.out, "rounds") if row["run_id"] == run["run_id"]]
    assert (run["status"], run_of(swept, "comed")["status"], swept.failed) == ("diverged", "completed", ())
    assert run["diverged_round"] < 60
    assert [row["round"] for row in rows if math.isfinite(row["test_accuracy"])] == [20, 40, 60]


def test_tensorboard_has_accuracy_and_both_players_by_round_under_a_readable_name(swept, copied):
    (folder,) = (copied / "tensorboard").glob("uniform_mix(pool=*, stochastic *")
    events = EventAccumulator(str(folder)).Reload()
    accuracy = events.Scalars("test_accuracy")
    assert [event.step for event in accuracy] == [20, 40, 60]
    assert accuracy[-1].value == pytest.approx(run_of(swept, "uniform_mix")["final_accuracy"])
    assert [(event.step, event.value) for event in events.Scalars("overrun_share")] == [(20, 0), (40, 0), (60, 0)]
    assert events.Scalars("server/medoid")[-1].value == 0.5
    assert events.Scalars("adversary/reverse(epsilon=100)")[-1].value == 0.5


def test_a_kept_model_loads_into_the_module(swept, copied):
    run = run_of(swept, "comed")
    trained, module = (run_trial(json.loads(run["config"]) | changes).model() for changes in ({}, {"rounds": 1}))
    load_model(module, copied / "models" / f"{run['run_id']}.safetensors")
    torch.testing.assert_close(module.state_dict(), trained.state_dict(), rtol=0, atol=0)


def test_a_finished_sweep_runs_nothing(swept, copied):
    before = written_at(copied)
    again = run_sweep(SPACE, copied)
    assert (again.ran, again.already_done) == ((), swept.ran)
    assert written_at(copied) == before


def test_only_missing_damaged_and_new_cells_run(swept, copied, capsys):
    missing, damaged, modelless = (run_of(swept, defense)["run_id"] for defense in ("mean", "comed", "uniform_mix"))
    (copied / "models" / f"{modelless}.safetensors").unlink()
    (copied / "runs" / f"{missing}.parquet").unlink()
    cut = copied / "rounds" / f"{damaged}.parquet"
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-20])
    before = written_at(copied)

    outcome = run_sweep(SPACE | {"grid": [*SPACE["grid"], {"defense": ["oracle"]}]}, copied)

    assert set(outcome.ran) == {missing, damaged, modelless, run_of(outcome, "oracle")["run_id"]}
    assert {path.stem for path, time in written_at(copied).items() if before.get(path) != time} == set(outcome.ran)
    assert f"{cut} is damaged" in capsys.readouterr().err
    assert cut.read_bytes() == whole


def test_shares_that_cannot_pack_onto_the_gpus_are_refused(cluster, tmp_path):
    overrides = {"resources.clients_per_actor": 1, "resources.gpus_per_client": 0.4}
    with pytest.raises(InputError, match=r"needs 2 CPU\(s\) and 2 GPU.* has 2 CPU\(s\) and 2 GPU.* one device"):
        run_sweep(SPACE, tmp_path, overrides=overrides)
