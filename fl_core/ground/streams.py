"""Named random streams.

A stream is a pure function of the seed, a name and counters (a client, a round). One consumer can therefore
never shift another's numbers, and a checkpoint needs no generator state: the round number is enough.
"""

import zlib

import numpy as np


def stream(seed: int, name: str, *counters: int) -> np.random.Generator:
    key = (zlib.crc32(name.encode()), *counters)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
