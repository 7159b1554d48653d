"""The number of threads changes the order of sums, and so the last bits of a result."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits


def pin_threads(count: int) -> threadpool_limits:
    """For torch and for NumPy's BLAS, until further notice."""
    torch.set_num_threads(count)
    return threadpool_limits(count, user_api="blas")


@contextmanager
def pinned_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    try:
        with pin_threads(count):
            yield
    finally:
        torch.set_num_threads(before)
