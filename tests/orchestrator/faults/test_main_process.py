"""The command itself is interrupted, killed, or run twice at once."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.orchestrator.faults.processes import BIN
from tests.orchestrator.runtime.rig import assert_unbroken, statuses

pytestmark = [pytest.mark.ray, pytest.mark.slow]


def scratch_of(process):
    """The temporary folder of the cluster that `process` has started."""
    (raylet,) = (member for member in process.family() if member.name() == "raylet")
    return Path(next(word for word in raylet.cmdline() if word.startswith("--temp_dir=")).partition("=")[2]).parent


def test_signals_lose_nothing_and_leave_nothing_behind_in_awkward_surroundings(rig, start, tmp_path):
    long_temp = tmp_path / ("t" * max(119 - len(str(tmp_path)), 1))
    long_temp.mkdir()
    for name in ("orchestrator", "fl_core", "torch"):
        (tmp_path / f"{name}.py").write_text("raise ImportError('the wrong one')")
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "paper"\nversion = "1"')
    variables = {"TMPDIR": long_temp, "TRAP_FOLDER": rig.traps, "UV_PROJECT_ENVIRONMENT": BIN.parent, "PYTHONPATH": ""}
    first, moved = Path("mes résultats"), Path("déplacé ici")

    def run(out, *launcher, **resources):
        return start(*launcher, BIN / "tailorbench", "run", rig.file("ab", **resources), "--out", out, **variables)

    def run_until(place, out, *launcher, **resources):
        rig.arm(place, "wait")
        process = run(out, *launcher, **resources)
        process.until(lambda: rig.caught(place), place)
        return process, scratch_of(process)

    one_cpu = min(os.sched_getaffinity(0))
    process, scratch = run_until("writing-clients", first, "taskset", "-c", one_cpu, max_concurrent="auto")
    assert "1 at once" in process.output
    assert psutil.Process(rig.visits()[0]["pid"]).cpu_affinity() == [one_cpu]
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    rig.release()
    assert "Interrupted" in process.ends_with(130)
    assert statuses(tmp_path / first)["a"] == "completed"
    assert not scratch.exists()

    process, scratch = run_until("b-driver-5", first)
    os.killpg(process.pid, signal.SIGTERM)  # as `timeout` does
    assert "Interrupted" in process.ends_with(130)
    assert not scratch.exists()

    (tmp_path / first).rename(tmp_path / moved)
    process, scratch = run_until("writing-runs", moved)
    second = run(moved, BIN / "uv", "run", "--offline", "--no-sync", "--no-cache")
    second.until_it_says("Another sweep is writing to")
    assert scratch.exists() and statuses(tmp_path / moved) == {"a": "completed"}
    os.kill(process.pid, signal.SIGKILL)
    assert "going on from its checkpoint at round 4" in process.ends_with(-signal.SIGKILL)

    assert "1 to run, 1 done" in second.ends_with(0)
    assert not scratch.exists()
    assert rig.attempts("a") == [1]
    assert rig.attempts("b")[-2:] == [5, 9]
    assert_unbroken(tmp_path / moved, "ab")
