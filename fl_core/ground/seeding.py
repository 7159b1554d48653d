"""Seeding the global generators from a stream, for code that cannot be handed one."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch


def torch_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


@contextmanager
def seeded_torch(rng: np.random.Generator, device: torch.device) -> Iterator[int]:
    """Run code that can only use torch's global generator (initialisers, dropout), then put it back."""
    seed = torch_seed(rng)
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield seed


AnyGenerator = torch.Generator | np.random.Generator | np.random.RandomState | random.Random


@contextmanager
def seeded_globally(rng: np.random.Generator, device: torch.device, own: Iterable[AnyGenerator] = ()) -> Iterator[None]:
    """For a user's code, which may also draw from Python's or NumPy's global generator, or from its `own`."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with seeded_torch(rng, device) as seed:
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for position, generator in enumerate(own, start=1):
                _reseed(generator, (seed + position) % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _reseed(generator: AnyGenerator, seed: int) -> None:
    if isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
