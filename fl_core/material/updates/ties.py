"""An order of rows that depends on their content alone, so that no tie falls by slot."""

from collections.abc import Callable
from functools import cache, cmp_to_key
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor


def content_ranks(some_columns: Tensor, row: Callable[[int], Tensor]) -> np.ndarray:
    """Each row's place; identical rows share one. Whole rows are compared only where `some_columns` agree."""
    keys = some_columns.nan_to_num(np.inf, np.inf, -np.inf).tolist()
    compare_whole = cache(lambda first, second: _compare_rows(row(first), row(second)))

    def compare(first: int, second: int) -> int:
        if keys[first] != keys[second]:
            return -1 if keys[first] < keys[second] else 1
        return compare_whole(first, second) if first < second else -compare_whole(second, first)

    order = sorted(range(len(keys)), key=cmp_to_key(compare))
    ranks = np.zeros(len(keys), dtype=int)
    ranks[order[1:]] = np.cumsum([compare(*pair) != 0 for pair in pairwise(order)])
    return ranks


def _compare_rows(first: Tensor, second: Tensor) -> int:
    if first.data_ptr() == second.data_ptr():
        return 0
    if np.array_equal(first.numpy(), second.numpy()) if first.is_cpu else torch.equal(first, second):
        return 0
    first, second = (row.nan_to_num(np.inf, np.inf, -np.inf) for row in (first, second))
    differing = (first != second).nonzero()
    if not len(differing):
        return 0
    return -1 if first[differing[0]] < second[differing[0]] else 1
