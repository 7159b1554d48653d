"""Tiny sweeps whose processes a test can watch and break, and the check that nothing was lost."""

import json
import shutil
import time
import uuid
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq

from fl_core import run_trial
from orchestrator import run_sweep
from orchestrator.store.folder import Folder
from tests.trials import SMALL

FIXTURES = Path(__file__).parents[2] / "fixtures"
DEADLINE = 400

# Every kind of state that a checkpoint must hold.
STATEFUL = SMALL | {
    "clients": 3,
    "byzantine": 1,
    "defense": {"name": "robust_tailor", "pool": ["centered_clipping", "comed"], "simulate_every": 3},
    "attack": {"name": "attack_tailor", "pool": "actual", "simulate_every": 3},
    "client_momentum": 0.5,
    "server_momentum": 0.5,
    "rounds": 10,
    "eval_every": 2,
}


def wait_until(condition, what, pause=0.1):
    deadline = time.monotonic() + DEADLINE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited in vain for {what}"
        time.sleep(pause)
    return found


@cache
def unbroken(cell):
    return run_trial(STATEFUL | {"seed": ord(cell)})


def stored(out, table):
    """A table as any Parquet reader sees it."""
    folder = Folder(out)
    return pq.read_table(folder.path(table), filesystem=folder.filesystem).to_pylist()


def statuses(out):
    return {run["variant"]: run["status"] for run in stored(out, "runs")}


def assert_same(out, run, expected):
    figures = {key: value for key, value in expected.summary().items() if "seconds" not in key}
    assert {key: run[key] for key in figures} == figures, run["error"]
    for table in ("rounds", "choices", "clients", "metrics"):
        wanted = getattr(expected, table)
        rows = [row for row in stored(out, table) if row["run_id"] == run["run_id"]]
        assert [{key: row[key] for key in wanted[0]} for row in rows] == wanted


def assert_unbroken(out, cells):
    """Each cell is there exactly once, with the bits of `run_trial`, and nothing unfinished is left."""
    runs = stored(out, "runs")
    assert sorted(run["variant"] for run in runs) == sorted(cells)
    for run in runs:
        assert_same(out, run, unbroken(run["variant"]))
    assert not Folder(out).names("checkpoints", "")
    assert not Folder(out).names(".staging", "")


class Rig:
    """A cell is named by one letter. `private` holds all that only the main process needs to see."""

    def __init__(self, folder):
        self.traps, self.private = folder / "traps", folder / "private"
        self.traps.mkdir(parents=True)
        self.private.mkdir()
        self.out = self.private / "out"
        self._plugin = shutil.copy(FIXTURES / "trap_plugin.py", self.private)

    def space(self, cells, base=STATEFUL, **resources):
        trap = {"name": "trap", "folder": str(self.traps)}
        variants = [{"label": cell, "seed": ord(cell), "lr_schedule": trap | {"cell": cell}} for cell in cells]
        return {
            "plugins": [str(self._plugin)],
            "base": base,
            "grid": {"variant": variants},
            "resources": {"clients_per_actor": 0, "max_concurrent": 1, "checkpoint_seconds": 0, **resources},
        }

    def file(self, cells, base=STATEFUL, **resources):
        path = self.private / f"{cells}.json"
        path.write_text(json.dumps(self.space(cells, base, **resources)))
        return path

    def run(self, cells, **resources):
        return run_sweep(self.space(cells, **resources), self.out)

    def arm(self, place, action):
        """Acts once. `place` is CELL-ROLE-ROUND or writing-SUBFOLDER.

        `action` is raise, wait, a signal's name, or finaliser, which is a SIGTERM that arrives during a `__del__`.
        """
        (self.traps / f"{place}.{uuid.uuid4().hex}.armed").write_text(action)

    def caught(self, place):
        """The id of the process that has met the trap, if one has."""
        return next((int(path.name.split(".")[1]) for path in self.traps.glob(f"{place}.*.sprung")), None)

    def release(self):
        for path in self.traps.glob("*.sprung"):
            path.unlink()

    def visits(self, **wanted):
        path = self.traps / "visits"
        visits = map(json.loads, path.read_text().splitlines() if path.exists() else [])
        return [visit for visit in visits if wanted.items() <= visit.items()]

    def attempts(self, cell):
        """The round at which each of a cell's drivers began."""
        first = {}
        for visit in self.visits(cell=cell, role="driver"):
            first.setdefault(visit["pid"], visit["round"])
        return list(first.values())
