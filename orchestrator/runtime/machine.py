"""What this machine gives to this process."""

from contextlib import suppress
from pathlib import Path

import joblib
import psutil
import torch

from orchestrator.runtime.placement import Node


def this_machine() -> Node:
    """joblib's count respects `taskset` and cgroup quotas."""
    gpus = torch.cuda.device_count()
    return Node(joblib.cpu_count(), gpus, min([psutil.virtual_memory().total, *memory_limits()]), cuda=gpus > 0)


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
