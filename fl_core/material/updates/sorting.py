"""Sort each column of a short, wide matrix. NaN sorts last, as in `torch.sort`."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

_NETWORK_ROWS = 32  # a network's n·log²n passes lose to NumPy's vectorised sort past about this height
_BLOCK_VALUES = 320_000  # a block of columns stays in the cache through all of its passes

# A ufunc, its two operands and its result, as positions in a list of rows.
_Pass = tuple[np.ufunc, int, int, int]


def sort_columns(rows: Tensor, ranks: range | None = None) -> Tensor:
    """With `ranks`, only those rows of the result, which can take fewer passes."""
    n, d = rows.shape
    ranks = ranks or range(n)
    if not rows.is_cpu or rows.dtype not in (torch.float32, torch.float64) or n == 1:
        return rows.sort(dim=0).values[ranks.start : ranks.stop]
    source, result = rows.numpy(), rows.new_empty((len(ranks), d))
    width = max(_BLOCK_VALUES // n // 16 * 16, 16)
    sort_block = _by_network if n <= _NETWORK_ROWS else _by_numpy
    for start in range(0, d, width):
        sort_block(source[:, start : start + width], ranks, result.numpy()[:, start : start + width])
    return result


def _by_network(block: np.ndarray, ranks: range, result: np.ndarray) -> None:
    n, width = block.shape
    # Torch aligns its memory to cache lines, which NumPy's wide loads need in order to be fast.
    scratch = torch.empty((n + 1, -(-width // 16) * 16), dtype=torch.from_numpy(result).dtype).numpy()[:, :width]
    rows = [*block, *scratch, *result]
    for operation, first, second, target in _steps(n, ranks):
        operation(rows[first], rows[second], out=rows[target])


def _by_numpy(block: np.ndarray, ranks: range, result: np.ndarray) -> None:
    columns = block.T.copy()
    columns.sort(axis=1)
    result[:] = columns.T[ranks.start : ranks.stop]


@cache
def _steps(n: int, ranks: range) -> tuple[_Pass, ...]:
    """The passes that `ranks` depend on, over n rows of input, n + 1 of scratch, then the result. None only copies."""
    needed, kept = set(ranks), []
    for pair in reversed(_comparators(n)):
        if outputs := needed.intersection(pair):
            kept.append((pair, outputs))
            needed.update(pair)
    kept.reverse()
    last_use = {wire: index for index, (pair, _) in enumerate(kept) for wire in pair}

    steps: list[_Pass] = []
    places, free = list(range(n)), list(range(n, 2 * n + 1))
    for index, ((low, high), outputs) in enumerate(kept):
        operands = places[low], places[high]
        # fmin drops a NaN and maximum keeps it, so together they move it upward.
        for wire, operation in ((low, np.fmin), (high, np.maximum)):
            if wire == high:  # nothing reads the operands after this pass, so it may overwrite one
                free += [place for place in operands if place >= n]
            if wire in outputs:
                places[wire] = 2 * n + 1 + ranks.index(wire) if last_use[wire] == index else free.pop()
                steps.append((operation, *operands, places[wire]))
    return tuple(steps)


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
