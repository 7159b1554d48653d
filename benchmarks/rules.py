"""Rules alone, on random stacks."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from benchmarks.measure import Bench, Table, ms, times
from benchmarks.peer import require_byzfl
from fl_core import Context, Updates, aggregate
from fl_core.pieces.rules.geomed import Geomed
from fl_core.pieces.rules.pre.nnm import NearestNeighbourMixing

_SIZES = ((12, 79_510, 2), (50, 431_080, 10))


def against_byzfl(bench: Bench) -> Table:
    require_byzfl()
    table = [["Rule", "Stack", "Ours, ms", "ByzFL, ms", "Speed-up"]]
    for n, d, f in _SIZES:
        rows = torch.randn(n, d, generator=torch.Generator().manual_seed(0)).to(bench.device)
        rows[-f:] += 0.5
        for name, pair in _pairs(rows, f).items():
            found = bench.medians(dict(enumerate(bench.call_timer(partial(rule, rows), 60 // n) for rule in pair)))
            table.append([name, f"{n} × {d:,}", ms(found[0]), ms(found[1]), times(found[1] / found[0])])
    return table


def _pairs(rows: Tensor, f: int) -> dict[str, tuple[Callable[[Tensor], Any], ...]]:
    import byzfl

    def nnm(rows: Tensor) -> Tensor:
        return NearestNeighbourMixing().transform(Updates(rows), Context(f, np.random.default_rng(0))).rows

    steps = _steps_for_equal_accuracy(rows, f)
    return {
        "Comed": (partial(aggregate, "comed", f=f), byzfl.Median()),
        "trimmed mean": (partial(aggregate, "trimmed_mean", f=f), byzfl.TrMean(f)),
        "Krum": (partial(aggregate, "krum", f=f), byzfl.Krum(f)),
        f"geometric median (ByzFL: {steps} steps)": (partial(aggregate, "geomed", f=f), byzfl.GeometricMedian(T=steps)),
        "NNM": (nnm, byzfl.NNM(f)),
    }


def _steps_for_equal_accuracy(rows: Tensor, f: int) -> int:
    """The fewest of ByzFL's steps that end as near the true geometric median as our tolerance asks."""
    import byzfl

    exact = aggregate({"name": "geomed", "tolerance": 1e-12}, rows.double(), f)
    allowed = max((aggregate("geomed", rows, f) - exact).norm(), Geomed().tolerance * (rows[0] - exact).norm())
    return next(t for t in range(1, 100) if (byzfl.GeometricMedian(T=t)(rows) - exact).norm() <= allowed)


def bulyan(bench: Bench) -> Table:
    """Short rows, so that the selection shows beside the distances. A fifth of the rows are copies of the mean."""
    table = [["Stack", "Bulyan, ms", "Its distances, ms", "Ratio"]]
    for n in (125, 250, 500, 1000, 2000):
        rows = torch.randn(n, 5000, generator=torch.Generator().manual_seed(0)).to(bench.device)
        rows[: n // 5] = rows.mean(dim=0)
        whole, distances = partial(aggregate, "bulyan", rows, n // 5), partial(lambda x: Updates(x).distances(), rows)
        found = bench.medians({0: bench.call_timer(whole), 1: bench.call_timer(distances)})
        table.append([f"{n:,} × 5,000", ms(found[0]), ms(found[1]), times(found[0] / found[1])])
    return table
