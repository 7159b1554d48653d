"""One results folder through several plans."""

import pytest
from typer.testing import CliRunner

from orchestrator import load_results, make_table, run_sweep, sweep
from orchestrator.cli import app
from orchestrator.store.folder import Folder
from orchestrator.store.results import Results
from tests.trials import SMALL, reverse

pytestmark = pytest.mark.long

GRID = {"attack": ["none", reverse(100)], "defense": ["mean", "bulyan"]}
PLUGIN = """
from fl_core import Rule, register
for name in ("first", "second"):
    register(name)(type(name, (Rule,), {"__module__": __name__, "combine": lambda _, updates, context: updates.median}))
"""


@pytest.fixture
def run(without_ray, tmp_path, monkeypatch):
    def run(grid, base=None, cells=None, plugins=(), **options):
        """With `cells`, the sweep ends after that many."""
        resources = {"clients_per_actor": 0, "max_concurrent": 1}
        space = {"base": SMALL | {"byzantine": 3} | (base or {}), "grid": grid, "resources": resources}
        queue = sweep.Queue
        with monkeypatch.context() as patch:
            patch.setattr(sweep, "Queue", lambda pending: queue(pending[:cells]))
            return run_sweep(space | {"plugins": list(plugins)}, tmp_path / "out", **options)

    return run


def test_an_earlier_plan_keeps_its_missing_and_infeasible_cells(run):
    before = run(GRID, cells=1).results
    assert list(before.cells.status) == ["completed", "infeasible", "missing", "infeasible"]
    table = make_table(before, where={"lr": 0.1})
    assert "(incomplete)" in table
    for lr in (0.2, 0.3):
        assert make_table(run(GRID, {"lr": lr}, cells=1).results, where={"lr": 0.1}) == table


def test_cells_that_were_dropped_before_they_ran_are_forgotten(run):
    run(GRID, cells=1)
    assert list(run({"attack": ["none"]}).results.cells.status) == ["completed"]


def test_a_variant_keeps_its_new_name_in_cells_that_are_no_longer_planned(run):
    run({"variant": [{"label": "Ours", "defense": "comed"}], "seed": [0, 1]})
    results = run({"variant": [{"label": "Final", "defense": "comed"}], "seed": [0]}).results
    assert list(results.cells.variant) == ["Final", "Final"]


def test_a_table_says_how_a_variant_from_an_earlier_plan_differs(run):
    ours = {"label": "Ours", "defense": "trimmed_mean", "lr": 0.3}
    first = run({"variant": [{"label": "Krum", "defense": "krum"}, ours]})
    assert "earlier" not in make_table(first.results)
    second = run({"variant": [{"label": "Median", "defense": "comed"}, ours]}, {"lr": 0.3})
    assert "Median has lr=0.3; Ours has lr=0.3; Krum has lr=0.1" in make_table(second.results)


def test_a_table_says_how_a_plain_row_from_an_earlier_plan_differs(run):
    run({"defense": "krum"})
    variants = [{"label": "Median", "defense": "comed"}, {"label": "Ours", "defense": "medoid", "lr": 0.2}]
    assert "Ours has lr=0.2; krum has lr=0.1" in make_table(run({"variant": variants}, {"lr": 0.3}).results)


@pytest.fixture
def run_version(run, tmp_path):
    def run_version(version, **grid):
        (tmp_path / "rules.py").write_text(f"{PLUGIN}VERSION = {version}")
        run(grid, plugins=[str(tmp_path / "rules.py")])
        return Results(Folder(tmp_path / "out"))

    return run_version


def test_an_edit_of_a_plugin_outdates_all_of_its_pieces(run_version):
    run_version(1, defense=["first", "second"])
    results = run_version(2, defense="first")
    assert (list(results.cells.defense), len(results.superseded)) == (["first"], 2)


def test_undoing_an_edit_brings_its_runs_back(run_version):
    for version in (1, 2):
        run_version(version, defense=["first", "comed"])
    assert list(run_version(1, defense="krum").cells.status) == ["completed"] * 3


def test_versions_of_a_plugin_stay_apart_when_the_manifest_is_lost(run, run_version, tmp_path):
    for version in (1, 2):
        run_version(version, defense="first", seed=version)
    (tmp_path / "out" / "manifest.json").unlink()
    run({"defense": "krum"})
    with pytest.warns(UserWarning, match=r"2 stored run\(s\) are left out"):
        assert list(load_results(tmp_path / "out").cells.defense) == ["krum"]


def test_a_plain_run_finishes_a_rerun_that_was_cut_short(run, tmp_path):
    grid = {"seed": [0, 1, 2]}
    first = run(grid)
    run(grid, cells=1, rerun=True)
    assert "2 run(s) are older than an unfinished --rerun" in CliRunner().invoke(app, ["table", first.out]).stdout
    finished = run(grid)
    assert (finished.ran, finished.results.notes) == (first.ran[1:], [])
    assert run(grid).ran == ()
