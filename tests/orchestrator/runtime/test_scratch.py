"""Temporary folders, and whose may be cleared."""

import os
import stat
import sys
from pathlib import Path

import pytest

from orchestrator.runtime import scratch
from orchestrator.runtime.scratch import private_folder

HOLDER = """
import sys, time
from orchestrator.runtime import scratch
scratch.scratch_parent = lambda: sys.argv[1]
with scratch.private_folder() as folder:
    print(folder, flush=True)
    time.sleep(1000)
"""


@pytest.fixture
def holder(start, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "scratch_parent", lambda: str(tmp_path))
    process = start(sys.executable, "-c", HOLDER, tmp_path)
    process.until_it_says("\n")
    return process


def outlives_the_next_run(folder):
    with private_folder():
        return folder.exists()


def test_a_folder_is_private_whatever_the_umask_and_goes_at_the_end():
    before = os.umask(0)
    try:
        with private_folder() as folder:
            assert stat.S_IMODE(folder.stat().st_mode) == 0o700
            assert outlives_the_next_run(folder)
    finally:
        os.umask(before)
    assert not folder.exists()


def test_only_a_killed_run_of_this_user_on_this_machine_is_cleared(holder, tmp_path, monkeypatch):
    folder, unrelated = Path(holder.output.strip()), tmp_path / "tb-not-ours"
    unrelated.mkdir()
    assert outlives_the_next_run(folder)
    holder.kill()
    for name, other in (("os.getuid", os.getuid() + 1), ("socket.gethostname", "elsewhere")):
        with monkeypatch.context() as patch:
            patch.setattr(name, lambda other=other: other)
            assert outlives_the_next_run(folder)
    assert not outlives_the_next_run(folder)
    assert unrelated.exists()
