"""Seeding the global generators from a stream, for code that cannot be handed one."""

import random
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

AnyGenerator = torch.Generator | np.random.Generator | np.random.RandomState | random.Random


def torch_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


@contextmanager
def seeded_globally(rng: np.random.Generator, device: torch.device, own: Iterable[object] = ()) -> Iterator[None]:
    """Seed the generators of torch, NumPy and Python, then put them back. Any among `own` are seeded too."""
    seed, gpus = torch_seed(rng), [device] if device.type == "cuda" else []
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(seed)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            for position, generator in enumerate(generators_among(own), start=1):
                _reseed(generator, (seed + position) % 2**32)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def generators_among(values: Iterable[object]) -> list[AnyGenerator]:
    return [value for value in values if isinstance(value, AnyGenerator)]


def _reseed(generator: AnyGenerator, seed: int) -> None:
    if isinstance(generator, torch.Generator):
        generator.manual_seed(seed)
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed)
