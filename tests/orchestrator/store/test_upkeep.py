"""Packing, merging and deleting lose no row and double none, wherever they are killed."""

import itertools
import json
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from typer.testing import CliRunner

from orchestrator import load_results, make_table, run_sweep
from orchestrator.cli import app
from orchestrator.store import rewriting, upkeep
from orchestrator.store.folder import Folder
from orchestrator.store.results import Results
from orchestrator.store.schema import SCHEMAS
from tests.orchestrator.analysis.conftest import Sweep
from tests.orchestrator.store.test_damage import HARMS


def command(*words, code=0):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def bare(path):
    """Every table as pandas reads it, which DuckDB must agree with. A kill can leave one aside."""
    tables = {}
    for table in SCHEMAS.keys() & {each.name for each in path.iterdir()}:
        frame = pd.read_parquet(path / table).sort_values("run_id", kind="stable")
        assert duckdb.read_parquet(f"{path / table}/*.parquet").shape == frame.shape
        tables[table] = frame.to_csv(index=False)
    return tables


def filled(path, seeds, **manifest):
    sweep = Sweep(path)
    for seed in seeds:
        sweep.add(seed / 10, seed=seed, metrics={"drift": (seed, 2 * seed)}, info={"drift": (False,)})
    sweep.open(**manifest)
    return sweep


class Killed(BaseException):
    pass


def kills(monkeypatch, action):
    """Runs `action` with its first step on disk cut off, then its second, and so on. Nothing is cleaned up."""
    for allowed in itertools.count():
        steps = itertools.count()

        def guarded(step, steps=steps, allowed=allowed):
            def call(*arguments):
                if next(steps) >= allowed:
                    raise Killed
                return step(*arguments)

            return call

        with monkeypatch.context() as patch:
            for owner, name in ((Path, "replace"), (Path, "rename"), (shutil, "rmtree")):
                patch.setattr(owner, name, guarded(getattr(owner, name)))
            try:
                action(allowed)
                return
            except Killed:
                pass
        yield allowed


def test_a_packed_folder_of_format_1_reads_the_same(old):
    path = old / "results"
    results = load_results(path)
    runs, rounds, table = results.runs, results.rounds, make_table(results)
    assert "2 finished run(s) are packed, and the tables have 5 file(s)" in command("pack", old)
    packed = load_results(path)
    assert packed.runs.equals(runs) and packed.rounds.equals(rounds) and make_table(packed) == table
    files = sorted(path.glob("*/*.parquet"))
    command("pack", path)
    assert sorted(path.glob("*/*.parquet")) == files


@pytest.mark.long
def test_a_sweep_goes_on_and_reruns_in_a_packed_folder(without_ray, old):
    path = old / "results"
    for rerun, count in ((False, 1), (True, 3)):
        command("pack", path)
        assert len(run_sweep(old / "spelled_out.yaml", path, rerun=rerun).ran) == count
        assert (len(pd.read_parquet(path / "runs")), len(pd.read_parquet(path / "rounds"))) == (3, 12)
        assert Results(Folder(path)).notes == []


def test_large_tables_fill_several_packs_and_a_failed_run_keeps_its_own_file(tmp_path, monkeypatch):
    monkeypatch.setattr(rewriting, "_GROUP_RUNS", 2)
    monkeypatch.setattr(rewriting, "_PACK_GROUPS", 1)
    failed = filled(tmp_path, range(5)).add(seed=9, status="failed", planned=False)
    before, table = bare(tmp_path), make_table(load_results(tmp_path), metric="drift")
    command("pack", tmp_path)
    assert sorted(path.stem[:7] for path in tmp_path.glob("runs/*")) == sorted(["packed-"] * 3 + [failed[:7]])
    assert (bare(tmp_path), make_table(load_results(tmp_path), metric="drift")) == (before, table)


@pytest.mark.long
def test_packing_can_be_killed_at_any_step(tmp_path, monkeypatch):
    first = filled(tmp_path / "first", range(2))
    command("pack", first.path)
    filled(first.path, range(2, 3))
    before, table = bare(first.path), make_table(Results(first.folder))

    def pack(step):
        upkeep.pack(Folder(shutil.copytree(first.path, tmp_path / str(step))), print)

    for step in kills(monkeypatch, pack):
        path = tmp_path / str(step)
        assert make_table(load_results(path)) == table
        assert bare(path).items() <= before.items()
        assert upkeep.pack(Folder(path), print).files == 5
        assert bare(path) == before
    assert step > 10


def test_a_stray_copy_is_named_never_counted_and_set_aside(tmp_path):
    (run_id,) = (cell.run_id for cell in filled(tmp_path, [1]).cells)
    before = bare(tmp_path)
    for table in SCHEMAS:
        shutil.copy(tmp_path / table / f"{run_id}.parquet", tmp_path / table / f"{run_id} (1).parquet")
    with pytest.warns(UserWarning, match=r"\(1\).parquet is left out"):
        assert len(load_results(tmp_path).rounds) == 2
    assert "is now in set-aside/runs" in command("pack", tmp_path)
    assert (bare(tmp_path), len(list(tmp_path.glob("set-aside/*/*")))) == (before, 5)


@pytest.mark.parametrize("harm", ["cut", "flipped"])
def test_a_damaged_pack_is_named_and_kept_when_its_runs_are_redone(tmp_path, harm):
    sweep = filled(tmp_path, range(2))
    command("pack", tmp_path)
    (path,) = tmp_path.glob("rounds/*")
    HARMS[harm](path)
    with pytest.warns(UserWarning, match=f"{path.name} is damaged"):
        assert load_results(tmp_path).rounds.empty
    rewriting.unpack(sweep.folder, [cell.run_id for cell in sweep.cells])
    filled(tmp_path, range(2))
    assert len(pd.read_parquet(tmp_path / "rounds")) == 4 and Results(sweep.folder).notes == []
    assert (tmp_path / "set-aside" / "rounds" / path.name).exists()


@pytest.mark.long
def test_merging_takes_each_run_once_and_a_done_one_before_a_failed_one(tmp_path, monkeypatch):
    one, other, whole = filled(tmp_path / "a", [0, 1]), filled(tmp_path / "b", [1, 2]), filled(tmp_path / "c", range(3))
    one.add(seed=2, status="failed")
    one.open()
    other.folder.write("models/0123.safetensors", b"weights")
    command("pack", other.path)

    def merge(step):
        upkeep.merge([one.folder, other.folder], Folder(tmp_path / str(step)), print)

    for step in kills(monkeypatch, merge):
        merge(step)
        out = tmp_path / str(step)
        assert (bare(out), make_table(load_results(out))) == (bare(whole.path), make_table(Results(whole.folder)))
    assert (out / "models" / "0123.safetensors").read_bytes() == b"weights"
    command("merge", other.path, "--out", one.path)
    assert bare(one.path) == bare(whole.path)


def test_merging_never_averages_two_versions_of_a_plug_in(tmp_path):
    for seed, version in enumerate("ab"):
        sweep, sources = Sweep(tmp_path / version), {"defense:mine": version * 16}
        sweep.add(seed=seed, run={"sources": json.dumps(sources)})
        sweep.open(sources=sources)
    assert "differ in defense:mine" in command("merge", tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out")
    results = Results(Folder(tmp_path / "out"))
    assert (list(results.cells["status"]), len(results.superseded)) == (["completed", "missing"], 1)


def test_what_is_no_results_folder_is_refused_and_not_made(tmp_path):
    absent = tmp_path / "absent"
    for words in (["pack", absent], ["merge", absent, "--out", tmp_path / "out"], ["delete", absent, "--superseded"]):
        assert "holds no results" in command(*words, code=2)
    assert not list(tmp_path.iterdir())


def test_deleting_lists_first_and_takes_only_what_was_chosen(tmp_path):
    sweep = filled(tmp_path, range(3), sources={"core": "2"})
    sweep.add(seed=7, planned=False, run={"sources": json.dumps({"core": "1"})})
    command("pack", tmp_path)
    before = bare(tmp_path)
    assert "would delete 1 run" in command("delete", tmp_path, "--superseded")
    assert "one of --where" in command("delete", tmp_path, "--yes", code=2)
    assert bare(tmp_path) == before
    for choice in (["--superseded"], ["--where", "seed=1"], ["--run", sweep.cells[2].run_id]):
        assert "Deleted 1 run" in command("delete", tmp_path, *choice, "--yes")
    assert set(pd.read_parquet(tmp_path / "rounds")["seed"]) == {0}
    assert list(load_results(tmp_path).cells["status"]) == ["completed", "missing", "missing"]
