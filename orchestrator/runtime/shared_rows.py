"""Memory that a driver shares with the client actors on its node, so that updates need not pass through Ray.

It is an anonymous file, so nothing is left behind however a process ends. Only Linux has those.
"""

import mmap
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class SharedRows:
    """How another process finds a float32 matrix."""

    path: Path
    name: str
    shape: tuple[int, int]

    def open(self) -> np.ndarray | None:
        """None where this process cannot reach it."""
        try:
            if self.name not in str(self.path.readlink()):  # in another container, that path is some other file
                return None
            with self.path.open("r+b") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32).reshape(self.shape)
        except OSError:
            return None


@contextmanager
def offering_rows(shape: tuple[int, int]) -> Iterator[SharedRows | None]:
    """A new matrix. It can be opened inside the block, and lives on while any process holds it."""
    if sys.platform != "linux" or not hasattr(os, "memfd_create"):
        yield None
        return
    name = f"tailorbench-{uuid.uuid4().hex}"
    with os.fdopen(os.memfd_create(name), "wb") as file:
        file.truncate(4 * shape[0] * shape[1])
        yield SharedRows(Path(f"/proc/{os.getpid()}/fd/{file.fileno()}"), name, shape)
