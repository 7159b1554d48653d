"""An order of rows that depends on their content alone, so that no tie falls by slot."""

from collections.abc import Callable
from functools import cache, cmp_to_key
from itertools import groupby

import numpy as np
from torch import Tensor

_COMPARED_FIRST = 64  # columns


def sort_keys(rows: Tensor) -> list[list[float]]:
    """A few evenly spaced values of each row, with NaN as inf."""
    return np.fmin(rows[:, :: max(rows.shape[1] // _COMPARED_FIRST, 1)].cpu().numpy(), np.inf).tolist()


def content_ranks(keys: list[list[float]], row: Callable[[int], Tensor]) -> np.ndarray:
    """Each row's place; identical rows share one. Whole rows are compared only where their `keys` agree."""
    compare = cache(lambda first, second: _compare_rows(row(first), row(second)))

    def either_way(first: int, second: int) -> int:
        return compare(first, second) if first < second else -compare(second, first)

    places = [(key, cmp_to_key(either_way)(index)) for index, key in enumerate(keys)]
    order, ranks = sorted(range(len(keys)), key=places.__getitem__), np.empty(len(keys), int)
    for rank, (_, identical) in enumerate(groupby(order, places.__getitem__)):
        ranks[list(identical)] = rank
    return ranks


def remoteness(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys for `np.lexsort`: each row's sum of finite distances, and its number of infinite ones."""
    distances = np.sort(distances, axis=1)
    unreachable = np.isinf(distances)
    return np.where(unreachable, 0.0, distances).sum(axis=1), unreachable.sum(axis=1)


def _compare_rows(first: Tensor, second: Tensor) -> int:
    if first.data_ptr() == second.data_ptr():
        return 0
    if np.array_equal(first.numpy(), second.numpy()) if first.is_cpu else first.equal(second):
        return 0
    first, second = (row.nan_to_num(np.inf, np.inf, -np.inf) for row in (first, second))
    differing = (first != second).nonzero()
    if not len(differing):
        return 0
    return -1 if first[differing[0]] < second[differing[0]] else 1
