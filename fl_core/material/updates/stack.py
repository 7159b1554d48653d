"""The `(n, d)` stack of a round, with everything that rules derive from it computed at most once."""

from functools import cache, cached_property, cmp_to_key
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from fl_core.material.updates.geometry import Geometry, about_centre, from_gram, norms, quick_gram, shrinkage, to_numpy
from fl_core.material.updates.sorting import sort_columns

_SKETCH_COLUMNS = 64


class Updates:
    """One update per row. Treat `rows`, and every tensor returned from here, as read-only."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows
        self.n, self.d = rows.shape
        self._lp_distances: dict[int, np.ndarray] = {}

    @property
    def rows(self) -> Tensor:
        return self._rows

    def row(self, index: int) -> Tensor:
        return self.rows[index]

    @cached_property
    def mean(self) -> Tensor:
        return self.rows.mean(dim=0)

    @cached_property
    def median(self) -> Tensor:
        """Per coordinate; for even n, the mean of the middle two."""
        low, *high = self._order_statistics(range((self.n - 1) // 2, self.n // 2 + 1))
        return (low / 2).add_(high[0], alpha=0.5) if high else low

    @cached_property
    def std(self) -> Tensor:
        """Per coordinate, with n − 1 in the denominator; zero for a single row."""
        return (self.rows - self.mean).square_().sum(dim=0).div_(max(self.n - 1, 1)).sqrt_()

    @cached_property
    def sorted(self) -> Tensor:
        """Each column in rising order, NaN last."""
        return sort_columns(self.rows)

    def order_statistic(self, rank: int) -> Tensor:
        return self.sorted[rank]

    @cached_property
    def norms(self) -> np.ndarray:
        """Each row's Euclidean norm; inf for a row that is not finite."""
        return norms(self.rows)

    @cached_property
    def geometry(self) -> Geometry:
        quick = from_gram(quick_gram(self.rows), self.twins)
        return quick or about_centre(self.rows, self.median, self.twins)

    def distances(self, p: int = 2) -> np.ndarray:
        """The `(n, n)` ℓp distances. A row that is not finite is infinitely far from every other."""
        if p == 2:
            return np.sqrt(self.geometry.squared_distances)
        if p not in self._lp_distances:
            upper = np.zeros((self.n, self.n))
            for index in range(self.n - 1):
                upper[index, index + 1 :] = norms(self.rows[index + 1 :] - self.rows[index], p)
            self._lp_distances[p] = upper + upper.T
        return self._lp_distances[p]

    def weighted_sum(self, weights: np.ndarray) -> Tensor:
        """Σ weightᵢ·rowᵢ. A row with weight 0 is left out, whatever it holds."""
        used = np.flatnonzero(weights)
        if len(used) and np.abs(weights[used]).min() < 1e-30:  # a huge row's weight underflows in float32
            exact = torch.as_tensor(weights[used], device=self.rows.device) @ self.rows[used].double()
            return exact.to(self.rows.dtype)
        if len(used) == self.n:
            return self.rows.new_tensor(weights) @ self.rows
        total = torch.zeros_like(self.row(0))
        for index in used:
            total.add_(self.row(int(index)), alpha=float(weights[index]))
        return total

    def mixed(self, weights: np.ndarray) -> "Updates":
        """One weighted sum for each row of `weights`. Only a sum that uses a row that is not finite becomes NaN."""
        finite = np.isfinite(self.norms)
        rows, matrix = (self.rows, weights) if finite.all() else (self.rows[finite], weights[:, finite])
        factors = rows.new_tensor(matrix)
        # NumPy's BLAS is the faster one on a product this flat.
        result = torch.from_numpy(factors.numpy() @ rows.numpy()) if rows.is_cpu else factors @ rows
        if not finite.all():
            result[np.flatnonzero(weights[:, ~finite].any(axis=1))] = np.nan
        return Updates(result)

    def clipped(self, radius: float) -> "Updates":
        """Each row shrunk to a norm of at most `radius`. A row that is not finite becomes zero."""
        too_long = np.flatnonzero((self.norms > radius) | np.isinf(self.norms))
        if not len(too_long):
            return self
        rows = self.rows.clone()
        for index in too_long:
            rows[index] = self.weighted_sum((np.arange(self.n) == index) * shrinkage(self.norms, radius))
        return Updates(rows)

    def cosines(self, direction: Tensor) -> np.ndarray:
        """Each row's cosine with `direction`; 0 where either is zero or not finite."""
        length = norms(direction[None])[0]
        usable = np.isfinite(self.norms) & (self.norms > 0)
        if not 0 < length < np.inf:
            return np.zeros(self.n)
        products = to_numpy(self.rows @ direction)
        if not np.isfinite(products[usable]).all():
            products = to_numpy(self.rows.double() @ direction.double())
        return np.divide(products, self.norms * length, out=np.zeros(self.n), where=usable)

    def ranking(self, scores: np.ndarray | Tensor) -> np.ndarray:
        """Row indices from the lowest score to the highest, NaN last.

        Ties go to the more central row and then by content, never by slot: attackers sit in the last slots.
        """
        values = to_numpy(scores) if isinstance(scores, Tensor) else np.asarray(scores)
        scores = np.where(np.isnan(values), np.inf, values)
        if len(np.unique(scores)) == self.n:
            return np.argsort(scores)
        distances = np.sort(self.distances(), axis=1)
        unreachable = np.isinf(distances)
        remoteness = np.where(unreachable, 0.0, distances).sum(axis=1)
        return np.lexsort((self._content_ranks, remoteness, unreachable.sum(axis=1), scores))

    def shares(self, chosen: np.ndarray) -> np.ndarray:
        """Client weights for an equal mix of the `chosen` rows. Identical rows split their weight evenly."""
        weights = np.bincount(chosen, minlength=self.n) / len(chosen)
        return self.twins @ weights / self.twins.sum(axis=1)

    @cached_property
    def twins(self) -> np.ndarray:
        """`(n, n)`: which pairs of rows are identical."""
        return np.equal.outer(self._content_ranks, self._content_ranks)

    def subset(self, indices: np.ndarray) -> "Updates":
        """The given rows, with the distances that are already known."""
        subset = Updates(self.rows[indices])
        subset._lp_distances = {p: known[np.ix_(indices, indices)] for p, known in self._lp_distances.items()}
        if "geometry" in self.__dict__:
            subset.geometry = self.geometry.subset(indices)
            subset._content_ranks = self._content_ranks[indices]
        return subset

    def joined(self, forged: Tensor, copies: int) -> "Updates":
        """These rows followed by a `(copies, d)` stack, or by `copies` of one `(d,)` vector."""
        if copies == 0:
            return self
        if forged.dim() == 1:
            return _WithCopies(self, forged, copies)
        return Updates(torch.cat([self.rows, forged]))

    def _order_statistics(self, ranks: range) -> list[Tensor]:
        known = "sorted" in self.__dict__
        return list(self.sorted[ranks.start : ranks.stop] if known else sort_columns(self.rows, ranks))

    def _columns(self, chosen: slice) -> Tensor:
        return self.rows[:, chosen]

    @cached_property
    def _content_ranks(self) -> np.ndarray:
        """Each row's place in an order that depends on content alone; identical rows share a place."""
        step = max(self.d // _SKETCH_COLUMNS, 1)
        keys = self._columns(slice(None, None, step)).nan_to_num(np.inf, np.inf, -np.inf).tolist()

        compare_whole = cache(lambda first, second: _compare_rows(self.row(first), self.row(second)))

        def compare(first: int, second: int) -> int:
            if keys[first] != keys[second]:
                return -1 if keys[first] < keys[second] else 1
            return compare_whole(first, second) if first < second else -compare_whole(second, first)

        order = sorted(range(self.n), key=cmp_to_key(compare))
        ranks = np.zeros(self.n, dtype=int)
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


class _WithCopies(Updates):
    """Honest rows plus copies of one forged row. Trying many attacks sorts and multiplies the honest rows once."""

    def __init__(self, honest: Updates, forged: Tensor, copies: int) -> None:
        self._honest, self._forged, self._copies = honest, forged, copies
        self.n, self.d = honest.n + copies, honest.d
        self._lp_distances = {}

    @cached_property
    def rows(self) -> Tensor:
        return torch.cat([self._honest.rows, self._forged.expand(self._copies, -1)])

    def row(self, index: int) -> Tensor:
        return self._honest.row(index) if index < self._honest.n else self._forged

    def _columns(self, chosen: slice) -> Tensor:
        return torch.cat([self._honest._columns(chosen), self._forged[chosen].expand(self._copies, -1)])

    @cached_property
    def mean(self) -> Tensor:
        return (self._honest.mean * (self._honest.n / self.n)).add_(self._forged, alpha=self._copies / self.n)

    def _order_statistics(self, ranks: range) -> list[Tensor]:
        return [self.order_statistic(rank) for rank in ranks]

    def order_statistic(self, rank: int) -> Tensor:
        """The forged value, clamped between two honest order statistics."""
        value = self._forged
        if rank >= self._copies:
            value = torch.maximum(value, self._honest.order_statistic(rank - self._copies))
        if rank < self._honest.n:
            ceiling = self._honest.order_statistic(rank)
            if value.device.type == "cpu":  # torch's fmin is not vectorised there
                return torch.from_numpy(np.fmin(value.numpy(), ceiling.numpy()))
            return torch.fmin(value, ceiling)
        return value

    @cached_property
    def geometry(self) -> Geometry:
        known, m = self._honest.geometry, self._honest.n
        if not known.centred:
            gram = np.full((self.n, self.n), float(self._forged @ self._forged))
            gram[:m, :m] = known.gram
            gram[m:, :m] = to_numpy(self._honest.rows @ self._forged)
            gram[:m, m:] = gram[m:, :m].T
            if quick := from_gram(gram, self.twins):
                return quick
        return about_centre(self.rows, self.median, self.twins)
