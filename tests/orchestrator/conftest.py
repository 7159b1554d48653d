from contextlib import ExitStack

import pytest

from orchestrator.runtime.cluster import ray_cluster
from orchestrator.runtime.environment import environment
from orchestrator.runtime.placement import Node

pytest.register_assert_rewrite("tests.orchestrator.runtime.rig", "tests.orchestrator.faults.processes")

from tests.orchestrator.faults.processes import LOGICAL_GPUS, Process  # noqa: E402
from tests.orchestrator.runtime.rig import Rig  # noqa: E402

MACHINE = Node(cpus=2, gpus=2, memory=8e9, cuda=False)


@pytest.fixture(scope="session")
def cluster():
    """One guarded local cluster for all tests that ask for it, since a start is slow. `run_sweep` uses it unasked.

    Its GPUs are logical: Ray shares them out, and nothing runs on them. It starts beside a key that no worker may see.
    """
    with ExitStack() as stack:
        with environment(LOGICAL_GPUS | {"AWS_SECRET_ACCESS_KEY": "hush-at-the-start"}):
            started = stack.enter_context(ray_cluster(machine=MACHINE))
        yield started


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.release()


@pytest.fixture
def start(tmp_path):
    """Starts a `Process` that does not outlive the test."""
    started = []

    def start(*command, **options):
        started.append(Process(command, tmp_path / f"process-{len(started)}.log", **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(process.output)
