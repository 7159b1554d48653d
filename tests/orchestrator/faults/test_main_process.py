"""The command itself is interrupted, killed, or run several times at once."""

import os
import signal
from pathlib import Path

import psutil
import pytest

from tests.orchestrator.faults.processes import BIN
from tests.orchestrator.runtime.rig import Rig, assert_unbroken, statuses

pytestmark = pytest.mark.slow


def scratch_of(process):
    """The temporary folder of the cluster that `process` has started."""
    (raylet,) = (member for member in process.family() if member.name() == "raylet")
    return Path(next(word for word in raylet.cmdline() if word.startswith("--temp_dir=")).partition("=")[2])


def test_signals_lose_nothing_and_leave_no_process_in_awkward_folders(rig, start, tmp_path):
    long_temp = tmp_path / ("t" * max(119 - len(str(tmp_path)), 1))
    long_temp.mkdir()
    first, moved = Path("mes résultats"), Path("déplacé ici")

    def run_until(place, out):
        rig.arm(place, "wait")
        command = BIN / "tailorbench", "run", rig.file("ab"), "--out", out
        process = start(*command, cwd=tmp_path, TMPDIR=long_temp, TRAP_FOLDER=rig.traps)
        process.until(lambda: rig.caught(place), place)
        return process, scratch_of(process)

    process, scratch = run_until("writing-clients", first)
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
    os.kill(process.pid, signal.SIGKILL)
    assert "going on from its checkpoint at round 4" in process.ends_with(-signal.SIGKILL)
    assert statuses(tmp_path / moved) == {"a": "completed"}

    rig.release()
    start(BIN / "tailorbench", "run", rig.file("ab"), "--out", moved, cwd=tmp_path, TMPDIR=long_temp).ends_with(0)
    assert rig.attempts("a") == [1]
    assert rig.attempts("b")[-2:] == [5, 9]
    assert_unbroken(tmp_path / moved, "ab")


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs taskset")
def test_sweeps_at_once_share_no_cluster_and_take_turns_in_one_folder(rig, start, tmp_path):
    other = Rig(tmp_path / "other")
    rig.arm("a-driver-3", "wait")
    other.arm("b-driver-3", "raise")
    command = BIN / "tailorbench", "run", rig.file("ab", max_concurrent="auto"), "--out", rig.out
    one_cpu = min(os.sched_getaffinity(0))

    first = start("taskset", "-c", one_cpu, *command)
    driver = first.until(lambda: rig.caught("a-driver-3"), "round 3")
    assert "1 at once" in first.output
    assert psutil.Process(driver).cpu_affinity() == [one_cpu]
    second = start(*command)
    second.until_it_says("Another sweep is writing to")

    output = start(BIN / "tailorbench", "run", other.file("abc"), "--out", other.out).ends_with(1)
    assert "b: failed: ZeroDivisionError: a bug in the plug-in" in output
    assert statuses(other.out) == {"a": "completed", "b": "failed", "c": "completed"}
    assert other.visits()[0]["cluster"] != rig.visits()[0]["cluster"]

    rig.release()
    first.ends_with(0)
    assert "0 to run, 2 done" in second.ends_with(0)
    assert_unbroken(rig.out, "ab")
