"""Folders written by later versions, and by nobody trustworthy."""

import io
import json
import pickle
import re
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from fl_core.ground.errors import InputError
from orchestrator import load_results, run_sweep
from orchestrator.store.schema import FORMAT_VERSION, SCHEMAS, VERSION_KEY

MANUAL = Path(__file__).parents[3] / "docs" / "results-format.md"


class Touch:
    """Unpickling this creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("table", SCHEMAS)
def test_other_readers_need_no_help(old, table):
    folder = old / "results" / table
    frame = pd.read_parquet(folder)
    assert list(frame.columns) == SCHEMAS[table].names
    assert duckdb.read_parquet(f"{folder}/*.parquet").shape == frame.shape


@pytest.mark.slow
def test_nothing_is_unpickled(cluster, old, capsys):
    proof, results = old / "unpickled", old / "results"
    (checkpoint,) = results.glob("checkpoints/*")
    archive = io.BytesIO()
    np.savez(archive, header=np.array([Touch(proof)]))
    for path in [*contents(results), results / "tuner.pkl", results / "searcher-state.pkl"]:
        path.write_bytes(archive.getvalue() if path == checkpoint else pickle.dumps(Touch(proof)))

    with pytest.warns(UserWarning, match="is damaged"):
        assert load_results(results).runs.empty
    outcome = run_sweep(old / "spelled_out.yaml", results)

    assert not proof.exists()
    assert f"{checkpoint} is damaged" in capsys.readouterr().err
    assert list(outcome.results.cells["status"]) == ["diverged", "infeasible", "completed", "completed"]


def newer_manifest(results):
    path = results / "manifest.json"
    path.write_text(json.dumps({"format": FORMAT_VERSION + 1, "cells": "in a new shape"}))
    return path


def newer_table(results):
    path = min(results.glob("runs/*"))
    table = pq.read_table(path).select(["run_id"])
    pq.write_table(table.replace_schema_metadata({VERSION_KEY: str(FORMAT_VERSION + 1)}), path)
    return path


@pytest.mark.long
@pytest.mark.parametrize("make_newer", [newer_manifest, newer_table])
def test_a_newer_format_is_refused_and_left_alone(without_ray, old, make_newer):
    results = old / "results"
    message = re.escape(f"{make_newer(results)} has format version {FORMAT_VERSION + 1}") + ".* upgrade tailorbench"
    before = contents(results)
    with pytest.raises(InputError, match=message):
        load_results(results)
    with pytest.raises(InputError, match=message):
        run_sweep(old / "spelled_out.yaml", results)
    assert contents(results) == before


def test_a_newer_checkpoint_is_refused_by_name_and_kept(cluster, old):
    (path,) = old.glob("results/checkpoints/*")
    np.savez(path, header=np.frombuffer(b'{"version": 1000}', np.uint8))
    with pytest.raises(InputError, match=f"{path.name}.* format version 1000.* upgrade tailorbench"):
        run_sweep(old / "spelled_out.yaml", old / "results")
    assert path.exists()


def test_the_manual_names_every_column():
    documented = set(re.findall(r"`(\w+)`", MANUAL.read_text()))
    assert {name for schema in SCHEMAS.values() for name in schema.names} <= documented
