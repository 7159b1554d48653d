"""What this machine gives to this process, and what a cluster's nodes have."""

from contextlib import suppress
from pathlib import Path

import joblib
import psutil
import torch

from orchestrator.runtime.placement import Node

_PROBE_SECONDS = 45


def this_machine() -> Node:
    """joblib's count respects `taskset` and cgroup quotas."""
    gpus = torch.cuda.device_count()
    memory = min([psutil.virtual_memory().total, *memory_limits()])
    return Node(joblib.cpu_count(), gpus, memory, cuda=gpus > 0 and torch.cuda.is_available())


def cluster_nodes() -> list[Node]:
    import ray

    nodes = []
    for node in (node for node in ray.nodes() if node["Alive"]):
        resources = node["Resources"]
        # A GPU that is only declared has no type. Of the others, Ray also counts Apple's, AMD's and Intel's.
        typed = any(key.startswith("accelerator_type:") for key in resources)
        gpus = int(resources.get("GPU", 0))
        memory = resources.get("memory", 0) + resources.get("object_store_memory", 0)
        nodes.append(Node(resources.get("CPU", 0), gpus, memory, gpus > 0 and typed and _runs_cuda(node["NodeID"])))
    return nodes


def _runs_cuda(node_id: str) -> bool:
    """Asks torch on that node. A node whose GPUs are all busy cannot answer, and is taken to."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    def probe() -> bool:
        import torch

        return torch.cuda.is_available()

    there = NodeAffinitySchedulingStrategy(node_id, soft=False)
    answer = ray.remote(probe).options(num_cpus=0, num_gpus=0.0001, scheduling_strategy=there).remote()
    if ray.wait([answer], timeout=_PROBE_SECONDS)[0]:
        return bool(ray.get(answer))
    ray.cancel(answer)
    return True


def memory_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Of this process's cgroup and all above it. A container sets its limit at the root, and Slurm part-way down."""
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            top, name = root, "memory.max"
        elif "memory" in controllers.split(","):  # version 1
            top, name = root / "memory", "memory.limit_in_bytes"
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # absent, or "max"
                limits.append(int((top / folder / name).read_text()))
    return limits
