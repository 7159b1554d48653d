"""An order of rows that depends on their content alone, so that no tie falls by slot."""

from collections.abc import Callable
from functools import cache, cmp_to_key
from itertools import groupby

import numpy as np
import torch
from torch import Tensor

_COMPARED_FIRST = 64  # columns


def sort_keys(rows: Tensor) -> list[list[float]]:
    """A few evenly spaced values of each row, with NaN as inf."""
    step = max(rows.shape[1] // _COMPARED_FIRST, 1)
    return np.fmin(rows.numpy()[:, ::step] if rows.is_cpu else rows[:, ::step].cpu().numpy(), np.inf).tolist()


def content_ranks(keys: list[list[float]], row: Callable[[int], Tensor]) -> np.ndarray:
    """Each row's place; identical rows share one. Whole rows are compared only where their `keys` agree."""
    ranks, rank = [0] * len(keys), 0
    for _, members in groupby(sorted(range(len(keys)), key=keys.__getitem__), keys.__getitem__):
        alike = list(members)
        for identical in [alike] if len(alike) == 1 else _in_whole_order(alike, row):
            for index in identical:
                ranks[index] = rank
            rank += 1
    return np.array(ranks)


def remoteness(distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keys for `np.lexsort`: each row's sum of finite distances, and its number of infinite ones."""
    distances = np.sort(distances, axis=1)
    unreachable = np.isinf(distances)
    return np.where(unreachable, 0.0, distances).sum(axis=1), unreachable.sum(axis=1)


def _in_whole_order(indices: list[int], row: Callable[[int], Tensor]) -> list[list[int]]:
    """Groups of identical rows."""
    compare = cache(lambda first, second: _compare_rows(row(first), row(second)))

    def either_way(first: int, second: int) -> int:
        return compare(first, second) if first < second else -compare(second, first)

    key = cmp_to_key(either_way)
    return [list(members) for _, members in groupby(sorted(indices, key=key), key)]


def _compare_rows(first: Tensor, second: Tensor) -> int:
    if first.data_ptr() == second.data_ptr():
        return 0
    if (first.numpy() == second.numpy()).all() if first.is_cpu else torch.equal(first, second):
        return 0
    first, second = (row.nan_to_num(np.inf, np.inf, -np.inf) for row in (first, second))
    differing = (first != second).nonzero()
    if not len(differing):
        return 0
    return -1 if first[differing[0]] < second[differing[0]] else 1
