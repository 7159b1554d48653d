"""What cannot run is known before Ray starts."""

import errno
import fcntl

import pytest

from orchestrator.runtime.allocation import Allocation
from orchestrator.runtime.placement import Node
from orchestrator.runtime.scratch import scratch_parent
from orchestrator.space.resources import Resources
from orchestrator.store.folder import Folder


@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        ("model: {name: mlp, hidden: [1e9]}", "the limit is 1,000,000,000"),
        ("model: {name: mlp, hidden: [1e5, 1e5]}", "the limit is 1,000,000,000"),
        ("model: {name: cnn, channels: [1e5, 1e5]}", "the limit is 1,000,000,000"),
        ("model: {name: cnn, hidden: 1e9}", "<= 10000000"),
        ("batch_size: 1e9", "<= 10000000"),
        ("local_steps: 1e9", "<= 1000000"),
        ("rounds: 1e12", "<= 100000000"),
        ("defense: {name: robust_tailor, steps: 1e9}", "<= 1000000"),
    ],
)
def test_an_absurd_size_is_refused_with_its_limit(setting, limit, tailorbench, space_file):
    done = tailorbench("plan", space_file(f"base: {{{setting}}}"))
    assert done.exit_code == 2 and limit in done.output


def test_an_attack_that_lacks_the_classes_it_needs_is_infeasible(cells):
    variants = [
        {"label": "not held", "attack": {"name": "known_public", "victim": 5}, "mu": 1},
        {"label": "no class", "attack": {"name": "known_public", "victim": 10}},
        {
            "label": "inside",
            "attack": {"name": "stochastic", "attacks": ["missing_classes"]},
            "mu": 1,
            "public_classes": [0, 1, 2],
        },
        {"label": "control", "attack": "known_public"},
    ]
    reasons = [
        cell.planned.infeasible for cell in cells({"base": {"schedule.slots": "last"}, "grid": {"variant": variants}})
    ]
    assert [reason and reason.split(" the ", 1)[1][:24] for reason in reasons] == [
        "attackers hold no sample",
        "classes are 0 to 9",
        "attackers hold no sample",
        None,
    ]


def test_a_plugin_that_exits_as_it_is_imported_is_bad_input(tailorbench, space_file, tmp_path):
    (tmp_path / "leaves.py").write_text("import sys\n\nsys.exit(0)\n")
    done = tailorbench("run", space_file("plugins: [leaves.py]"))
    assert done.exit_code == 2 and "leaves.py, line 3: it calls exit" in done.output


def test_the_job_servers_address_is_named_as_the_cause(tailorbench, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1:8265")
    done = tailorbench("run", "quickstart")
    assert done.exit_code == 2 and "RAY_ADDRESS = http://127.0.0.1:8265 is not allowed" in done.output


def test_a_gpu_that_torch_cannot_use_is_not_shared_out_and_is_mentioned():
    allocation = Allocation(Resources(), [Node(8, 1, 16e9, cuda=False)], None, wait=False)
    assert allocation.describe([]) == [
        "Warning: torch cannot use 1 GPU(s) that Ray counts, so trials there run on the CPU"
    ]
    assert not any(bundle.gpu for bundle in allocation.placement(12).bundles)


@pytest.mark.parametrize(("platform", "kept"), [("win32", True), ("linux", False)])
def test_a_long_temporary_folder_is_kept_on_windows(platform, kept, monkeypatch):
    monkeypatch.setattr("tempfile.gettempdir", lambda: "long" * 20)
    monkeypatch.setattr("sys.platform", platform)
    assert scratch_parent() == ("long" * 20 if kept else "/tmp")


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_written_with_a_warning(code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    folder, said = Folder(tmp_path / "out"), []
    with folder.writing(said.append):
        folder.write("a", b"b")
    assert folder.read("a") == b"b" and "has no locks" in said[0]
