"""A real cluster of several nodes on loopback, whose workers see no file of the sweep."""

import secrets
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

from orchestrator.runtime.cluster import OFFLINE
from tests.orchestrator.faults.processes import BIN, free_ports, with_empty_disk_over
from tests.orchestrator.runtime.rig import FIXTURES, STATEFUL, assert_unbroken
from tests.trials import digits

pytestmark = [pytest.mark.ray, pytest.mark.slow]


class Nodes:
    """The head has no CPUs for trials. Each worker has two CPUs and one logical GPU."""

    def __init__(self, start, home, hidden):
        self._start, self._blindfold = start, with_empty_disk_over(hidden, "1m")
        (home / "ray_bootstrap_config.yaml").write_text("{}")
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self.environment = OFFLINE | token | {"HOME": home, "RAY_TMPDIR": home, "AWS_SESSION_TOKEN": "hush"}
        port, dashboard, client, agent = free_ports(4)
        self.address, self.jobs = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        options = [
            *("--head", "--block", "--num-cpus=0", "--num-gpus=0", "--object-store-memory=100000000"),
            *("--node-ip-address=127.0.0.1", "--dashboard-host=127.0.0.1"),
            *(f"--port={port}", f"--dashboard-port={dashboard}", f"--ray-client-server-port={client}"),
            *("--min-worker-port=0", "--max-worker-port=0", f"--dashboard-agent-listen-port={agent}"),
        ]
        start(BIN / "ray", "start", *options, PYTHONUNBUFFERED=1, **self.environment).until_it_says("--block")

    def add_worker(self):
        command = sys.executable, FIXTURES / "worker_node.py", self.address
        node = self._start(*self._blindfold, *command, **self.environment)
        node.until_it_says("the node is up")
        return node


@pytest.fixture
def short_home():
    """Ray's sockets go below it, and pytest's folders have paths too long for a socket."""
    home = Path(tempfile.mkdtemp(prefix="tb-", dir="/tmp"))
    yield home
    shutil.rmtree(home, ignore_errors=True)


def test_joining_waiting_losing_a_node_and_submitting_a_job(short_home, rig, start):
    arrays = {name: getattr(digits(), name) for name in ("x_train", "y_train", "x_test", "y_test")}
    np.savez(rig.private / "digits.npz", **arrays)
    base = STATEFUL | {"dataset": {"name": "npz", "path": "digits.npz", "standardise": False}}
    nodes = Nodes(start, short_home, hidden=rig.private)
    space = rig.file("a", base, clients_per_actor=3, gpus_per_client=0.25)
    command = BIN / "tailorbench", "run", space, "--out", rig.out, "--address", nodes.address

    refusal = start(*command, **nodes.environment).ends_with(2)
    assert "1 GPU(s), as a driver" in refusal
    assert "has 0 CPU(s) and 0 GPU(s)" in refusal

    rig.arm("a-client-5", "wait")
    sweep = start(*command, "--wait", TMPDIR=rig.private, **nodes.environment)
    sweep.until_it_says("at once")
    doomed = nodes.add_worker()
    client = sweep.until(lambda: rig.caught("a-client-5"), "round 5")
    assert client in [process.pid for process in doomed.family()]
    assert not list(Path(f"/proc/{client}/root{rig.private}").iterdir())
    doomed.kill()
    nodes.add_worker()
    assert "going on from its checkpoint at round 4" in sweep.ends_with(0)
    assert {visit["gpus"] for visit in rig.visits(role="client")} == {0.75}

    nodes.add_worker()  # three CPUs fit neither node, so one client actor is far from its driver
    job = BIN / "tailorbench", "run", rig.file("ab", base, clients_per_actor=2, cpus_per_actor=1), "--out", rig.out
    output = start(BIN / "ray", "job", "submit", "--address", nodes.jobs, "--", *job, **nodes.environment).ends_with(0)
    assert "1 to run, 1 done" in output
    assert len({visit["node"] for visit in rig.visits(cell="b")}) == 2
    assert {visit["cluster"] for visit in rig.visits()} == {nodes.address}
    assert not any(visit["keys"] for visit in rig.visits())
    assert_unbroken(rig.out, "ab")
