"""Ray moves and removes its log files while a sweep reads them."""

import pytest

from orchestrator.runtime.worker_output import LOGS_VARIABLE, WorkerOutput


@pytest.fixture
def logs(tmp_path, monkeypatch):
    monkeypatch.setenv(LOGS_VARIABLE, str(tmp_path))
    (tmp_path / "old").mkdir()
    return tmp_path


def test_a_file_that_goes_after_it_was_listed_stops_nothing(logs):
    (logs / "worker-a-1-7.out").write_text("first\n")
    (logs / "worker-a-1-7.err").touch()
    said = []

    def say(line):
        said.append(line)
        (logs / "worker-a-1-7.err").unlink()

    output = WorkerOutput(say)
    (logs / "worker-a-1-7.out").write_text("first\nsecond\n")
    output.poll()
    assert said == ["(worker 7) second"]


def test_the_last_words_of_a_worker_are_read_once_after_its_file_has_moved(logs):
    said = []
    output = WorkerOutput(said.append)
    file = logs / "worker-a-1-7.err"
    file.write_text("first\n")
    output.poll()
    file.rename(logs / "old" / file.name).write_text("first\nFatal Python error: Segmentation fault\n")
    assert output.crash_in("pid=7") == "Segmentation fault in compiled code"
    assert said == ["(worker 7) first", "(worker 7) Fatal Python error: Segmentation fault"]
