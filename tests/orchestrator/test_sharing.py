"""Cells that train alike are trained once, and a sweep can keep its models."""

import json

import pytest
import torch
from safetensors.torch import load_model

from fl_core import run_trial
from orchestrator import load_results, run_sweep
from orchestrator.launch import ClusterOptions, Launch
from orchestrator.runtime.driver import TrialProgress
from orchestrator.runtime.records import Records
from orchestrator.shared_training import Queue
from orchestrator.space.space import load_space
from tests.trials import SMALL, reverse

BASE = SMALL | {"rounds": 4, "eval_every": 2, "client_momentum": 0.5}
ORACLE = {"defense": "oracle", "attack": ["alie", "label_flip", reverse(100)]}
SCATTERED = {"name": "static", "slots": "random"}


def queue_of(out, grid):
    launch = Launch(load_space({"base": BASE, "grid": grid}), out, None, ClusterOptions(), quiet=True)
    cells = launch.planner.cells(launch.space)
    launch.write_manifest(launch.space, cells)
    return Queue(launch.folder, cells, [], lambda *cells: None), Records(launch.folder, "grid", set(), print)


@pytest.mark.parametrize(
    ("grid", "trainings"),
    [
        (ORACLE, 1),
        (ORACLE | {"schedule": ["static", "dynamic"]}, 2),
        ({"defense": "oracle", "attack": ["none", "mimic"]}, 2),
        ({"defense": "oracle", "attack": ["mimic", "backdoor", {"name": "backdoor", "target": 3}]}, 3),
        ({"defense": "fltrust", "schedule": ["static", "pretense", "dynamic", SCATTERED]}, 2),
        ({"attack": ["alie", "mimic"]}, 2),
    ],
)
def test_every_stored_run_is_what_its_own_training_gives(tmp_path, grid, trainings):
    (queue, records), trained = queue_of(tmp_path, grid), []
    while cell := queue.next_cell():
        trained.append(cell.run_id)
        queue.ended(cell, records.save_run(cell, TrialProgress(result=run_trial(cell.settings))))
    results = load_results(tmp_path)
    assert len(trained) == trainings and set(results.cells["status"]) == {"completed"}
    for run in results.runs.itertuples():
        own = run_trial(json.loads(run.config))
        rounds, metrics = (table[table.run_id == run.run_id] for table in (results.rounds, results.metrics))
        assert list(rounds.test_loss) == [row["test_loss"] for row in own.rounds]
        assert (set(rounds.attack), run.public_samples) == ({run.attack}, own.public_samples)
        assert metrics[["round", "name", "value"]].to_dict("records") == own.metrics


def test_a_failure_is_not_shared(tmp_path):
    queue, records = queue_of(tmp_path, ORACLE)
    first = queue.next_cell()
    queue.ended(first, records.save_run(first, TrialProgress(error="a bug in this attack")))
    assert (queue.next_cell().settings.attack.name, queue.next_cell()) == ("label_flip", None)


def test_kept_models_load_into_the_module(cluster, tmp_path):
    space = {"base": BASE, "grid": ORACLE, "resources": {"clients_per_actor": 0}}
    first = run_sweep(space, tmp_path)
    assert not (tmp_path / "models").exists()
    assert run_sweep(space | {"keep_models": True}, tmp_path).ran == first.ran
    trained, module = (run_trial(BASE | {"defense": "oracle", "attack": "alie", "rounds": r}).model() for r in (4, 1))
    for run_id in first.ran:
        load_model(module, tmp_path / "models" / f"{run_id}.safetensors")
        torch.testing.assert_close(module.state_dict(), trained.state_dict(), rtol=0, atol=0)
    assert run_sweep(space, tmp_path, overrides={"keep_models": True}).ran == ()
