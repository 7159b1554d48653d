"""A stored folder of each released format, with an interrupted run, under today's defaults."""

import io
import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from fl_core import Settings, run_trial
from fl_core.ground.first_defaults import RELEASED, first_defaults
from fl_core.ground.registry import label_of, named, split_spec
from fl_core.settings.stored import identifying, identifying_spec
from orchestrator import load_results, make_table, run_sweep
from orchestrator.space.document import read_document
from orchestrator.store.folder import Folder
from orchestrator.store.label_parser import parse_label
from orchestrator.store.migration import migrated_label, migrated_labels
from orchestrator.store.upkeep import merge
from orchestrator.store.values import Piece
from tests.orchestrator.runtime.rig import FIXTURES

AGAIN = {"format_1": {"defense": "comed"}, "format_2": {"defense": "centered_clipping", "attack": "gaussian"}}
STATUSES = {
    "format_1": ["diverged", "infeasible", "completed", "missing"],
    "format_2": [*["completed"] * 8, "diverged", "completed", "missing"],
}


@pytest.fixture(params=STATUSES)
def released(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / request.param)


def losses(results, run_id):
    return list(results.rounds.query("run_id == @run_id")["test_loss"])


def repeated(config):
    """To within what another CPU may change."""
    rows = run_trial(json.loads(config)).rounds
    return pytest.approx([row["test_loss"] or float("nan") for row in rows], rel=1e-3, nan_ok=True)


def test_it_opens_whole(released):
    results = load_results(released / "results")
    assert list(results.cells["status"]) == STATUSES[released.name] and not results.notes
    for name in ("runs", "rounds", "choices", "clients", "metrics"):
        stored = pd.read_parquet(released / "results" / name).sort_values("run_id", kind="stable")
        kept = stored.columns.difference(["defense", "attack", "action", "labels"])
        assert getattr(results, name)[kept].equals(stored[kept].reset_index(drop=True))


@pytest.mark.long
def test_status_and_table_load_no_slow_library(released):
    script = """
import sys
from orchestrator.cli import app
for words in (["status"], ["table"], ["table", "--metric", "game.exploitability", "--where", "seed=0"]):
    app([*words, sys.argv[1]], standalone_mode=False)
assert not {"pandas", "torch", "ray"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, released / "results"], check=True)


@pytest.mark.long
def test_a_stored_config_repeats_its_run_and_its_labels_say_what_it_was(released):
    results = load_results(released / "results")
    for run in results.runs.itertuples():
        assert losses(results, run.run_id) == repeated(run.config), run.labels
        settings = Settings.parse(json.loads(run.config))
        assert (run.defense, run.attack) == (settings.defense.label, settings.attack.label)
        assert json.loads(run.labels) == {key: label_of(value) for key, value in settings.changed().items()}


def test_with_the_old_values_spelled_out_it_goes_on_from_its_checkpoint(cluster, released, capsys):
    planned = load_results(released / "results").cells
    outcome = run_sweep(released / "spelled_out.yaml", released / "results")

    assert outcome.ran == tuple(planned.query("status == 'missing'")["run_id"]) and not outcome.failed
    assert "going on from its checkpoint" in capsys.readouterr().err
    results, (run_id,) = outcome.results, outcome.ran
    assert list(results.cells["run_id"]) == list(planned["run_id"])
    assert losses(results, run_id) == repeated(results.runs.set_index("run_id")["config"][run_id])
    assert results.choices.query("run_id == @run_id and player == 'server'")["action"].nunique() == 2


@pytest.mark.long
@pytest.mark.parametrize("joined_by", ["run", "merge"])
def test_the_same_words_now_give_other_runs_which_no_table_pools_with_the_old(without_ray, released, joined_by, capsys):
    folder, old = released / "results", load_results(released / "results").runs
    (checkpoint,) = folder.glob("checkpoints/*")
    space = read_document(released / "space.yaml") | {"grid": AGAIN[released.name] | {"seed": [0, 5, 6]}}
    new = run_sweep(space, folder if joined_by == "run" else released / "new")
    if joined_by == "merge":
        merge([Folder(new.out)], Folder(folder), print)
    else:
        assert "To go on with those, spell out: " in capsys.readouterr().err

    results = load_results(folder)
    assert len(new.ran) == 3 and set(results.runs["run_id"]) == {*old["run_id"], *new.ran}
    assert checkpoint.exists() and not results.notes
    entries = pd.read_csv(io.StringIO(make_table(results, format="csv"))).query("attack != 'worst case'")
    assert (entries["seeds"].max(), entries["seeds"].sum()) == (3, len(old) + 3)
    mean = results.runs.set_index("run_id")["final_accuracy"][list(new.ran)].mean()
    assert list(entries.query("seeds == 3")["mean"]) == [pytest.approx(mean)]


def as_spec(value):
    if isinstance(value, Piece):
        return {"name": value.name} | {key: as_spec(option) for key, option in value.given.items()}
    return list(map(as_spec, value)) if isinstance(value, tuple) else value


@pytest.mark.parametrize("key", sorted(RELEASED.keys() - {"settings"}))
def test_a_released_label_is_migrated_to_what_it_meant(key):
    """This fails for an option that `first_defaults.json` lacks, and for a changed default that is not migrated."""
    piece = named(*key.split(":"))
    required = {name for name, field in piece.model_fields.items() if field.is_required()}
    assert piece.model_fields.keys() - required == first_defaults(key).keys()
    if not required:
        _, options = split_spec(as_spec(parse_label(migrated_label(piece.name))))
        assert identifying(piece.parse(options)) == piece.name


def test_so_are_the_released_settings():
    spelled = {key: as_spec(parse_label(label)) for key, label in migrated_labels({}).items()}
    assert identifying_spec(Settings.parse(spelled)) == {}
