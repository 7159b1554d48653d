import sys

import pytest

from orchestrator.runtime.worker_output import LOGS_VARIABLE, WorkerOutput

SCRIPT = """
import ctypes
from orchestrator.runtime.watchdog import watching

def stuck():
    ctypes.PyDLL(None).sleep(1000)

with watching(lambda: 1, 0.1, print):
    stuck()
"""


@pytest.mark.long
def test_compiled_code_that_lets_no_thread_run_is_ended_and_named(start, tmp_path, monkeypatch):
    monkeypatch.setenv(LOGS_VARIABLE, str(tmp_path))
    (tmp_path / "worker-a-7.err").write_text(start(sys.executable, "-c", SCRIPT).ends_with(1))
    assert WorkerOutput(print).crash_in("pid=7").startswith("Timeout (0:00:02.100000) in stuck")
