"""`plan` and `list`."""

import re
from pathlib import Path

import pytest

from fl_core.ground.registry import catalogue
from fl_core.settings import Settings
from orchestrator.space.space import shipped_spaces
from orchestrator.store.folder import Folder
from orchestrator.store.tables import write_run

SPACE = "name: mine\nbase: {clients: 6}\ngrid: {defense: [comed, krum], seed: [0, 1, 2]}"


def test_plan_lists_the_infeasible_with_the_reason_and_writes_nothing(tailorbench, space_file):
    result = tailorbench("plan", space_file(SPACE), "--set", "resources.clients_per_actor=2")
    assert result.exit_code == 0
    assert "6 cells; 3 to run, 0 done, 3 infeasible" in result.stdout
    assert "3 cell(s): krum needs n >= 2f + 3, but n = 6 and f = 2" in result.stdout
    assert re.search(r"infeasible +krum, seed=2\n", result.stdout)
    assert "3 client actor(s)" in result.stdout
    assert not Path("results").exists()


def test_plan_counts_completed_and_diverged_as_done(tailorbench, space_file, ids):
    for run_id, status in zip(ids(SPACE), ["completed", "diverged", "failed"], strict=False):
        write_run(Folder("results/mine"), run_id, {"runs": [{"status": status}]})
    output = tailorbench("plan", space_file(SPACE)).stdout
    assert "1 to run, 2 done" in output
    assert re.findall(r"(done|to run) +comed", output) == ["done", "done", "to run"]
    assert "3 to run, 0 done" in tailorbench("plan", space_file(SPACE), "--out", "elsewhere").stdout


def test_list_names_every_piece_and_shipped_space(tailorbench):
    listed = set(re.findall(r"^   (\w+) ", tailorbench("list").stdout, re.MULTILINE))
    assert listed == {*shipped_spaces(), *(name for pieces in catalogue().values() for name in pieces)}


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("MultiKrum", ["multi_krum: The mean", "Blanchard, El Mhamdi", "paper, byzfl", "[]"]),
        ("median", ["comed: "]),
        ("reverse", ["epsilon", "required", ">= 0"]),
        ("attacks", ["alie", "mimic"]),
        ("settings", list(Settings.model_fields)),
        ("resources", ["gpus_per_client", "a number, auto"]),
    ],
)
def test_list_explains_one_name(tailorbench, name, shown):
    output = tailorbench("list", name).stdout
    assert [text for text in shown if text not in output] == []


def test_list_prints_a_shipped_space_as_a_file_to_start_from(tailorbench, ids):
    assert ids(tailorbench("list", "quickstart").stdout) == ids(Path("quickstart"))


def test_list_suggests_the_nearest_name(tailorbench):
    result = tailorbench("list", "bulyam")
    assert result.exit_code == 2 and "Did you mean 'bulyan'" in result.stderr


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ("public_fraction: 0.0001, public_donors: honest", "would give 10 samples, 0.70% of the training set"),
        ("public_fraction: 0.5, public_size: 20", "no effect beside public_size"),
        ("public_fraction: 0.007, public_poison: flip, public_poison_share: 0.04", "hits no sample"),
    ],
)
def test_a_public_set_that_would_not_be_what_was_asked_for_is_refused(tailorbench, space_file, base, cause):
    result = tailorbench("plan", space_file(f"base: {{defense: fltrust, {base}}}"))
    assert result.exit_code == 2 and cause in result.stderr
