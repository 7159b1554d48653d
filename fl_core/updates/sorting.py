"""Sort each column of a short, wide matrix. NaN sorts last, as in `torch.sort`."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_NETWORK_ROWS = 32  # a network's n·log²n passes lose to NumPy's vectorised sort past about this height
_BLOCK_VALUES = 320_000  # a block of columns stays in the cache through all of its passes


def sort_columns(rows: Tensor) -> Tensor:
    if rows.device.type != "cpu" or rows.dtype not in (torch.float32, torch.float64):
        return rows.sort(dim=0).values
    source = rows.numpy()
    result = torch.empty_like(rows, memory_format=torch.contiguous_format)
    width = max(_BLOCK_VALUES // len(rows) // 16 * 16, 16)
    sort_block = _by_network if len(rows) <= _NETWORK_ROWS else _by_numpy
    for start in range(0, source.shape[1], width):
        sort_block(source[:, start : start + width], result.numpy()[:, start : start + width])
    return result


def _by_network(block: np.ndarray, result: np.ndarray) -> None:
    n, width = block.shape
    # Torch aligns its memory to cache lines, which NumPy's wide loads need in order to be fast.
    scratch = torch.empty((n + 1, -(-width // 16) * 16), dtype=torch.from_numpy(result).dtype).numpy()[:, :width]
    scratch[:n] = block
    *wires, spare = scratch
    for low, high in _comparators(n):
        # fmin drops a NaN and maximum keeps it, so together they move it upward.
        np.fmin(wires[low], wires[high], out=spare)
        np.maximum(wires[low], wires[high], out=wires[high])
        wires[low], spare = spare, wires[low]
    for rank, wire in enumerate(wires):
        result[rank] = wire


def _by_numpy(block: np.ndarray, result: np.ndarray) -> None:
    columns = block.T.copy()
    columns.sort(axis=1)
    result[:] = columns.T


@cache
def _comparators(n: int) -> tuple[tuple[int, int], ...]:
    """Batcher's merge exchange network (Knuth, The Art of Computer Programming 5.2.2, Algorithm M)."""
    pairs: list[tuple[int, int]] = []
    top = 1 << (n - 1).bit_length() >> 1
    p = top
    while p:
        q, r, gap = top, 0, p
        while gap:
            pairs += [(i, i + gap) for i in range(n - gap) if i & p == r]
            q, r, gap = q >> 1, p, q - p
        p >>= 1
    return tuple(pairs)
