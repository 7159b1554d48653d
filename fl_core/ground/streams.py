"""Named random streams.

A stream is a pure function of the seed, a name and counters (a client, a round). One consumer can therefore
never shift another's numbers, and a checkpoint needs no generator state: the round number is enough.
"""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def stream(seed: int, name: str, *counters: int) -> np.random.Generator:
    key = (zlib.crc32(name.encode()), *counters)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Run code that can only use torch's global generator (initialisers, dropout), then put it back."""
    seed = int(rng.integers(2**63))
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield
