import pytest

from orchestrator.runtime.cluster import ray_cluster
from orchestrator.runtime.placement import Node


@pytest.fixture(scope="session")
def cluster():
    """One guarded local cluster for all tests that ask for it, since a start is slow. `run_sweep` uses it unasked.

    Its GPUs are logical: Ray shares them out, and nothing runs on them.
    """
    with ray_cluster(machine=Node(cpus=2, gpus=2, memory=8e9, cuda=False)) as started:
        yield started
