"""What a round of 50 clients costs as the population that they are drawn from grows."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any

from benchmarks.measure import Bench, Table, ms, times
from benchmarks.memory import peak_above_now
from fl_core.ground.threads import pin_threads

_SIZES = (1000, 10_000)
_ROUNDS, _EVAL_EVERY = 500, 50


def growth(bench: Bench) -> Table:
    bench = replace(bench, device="cpu")
    seconds = bench.medians({n: bench.round_timer(20, **_work(n)) for n in _SIZES})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        memory, checkpoint = zip(*fresh.map(_sizes, [replace(bench)] * len(_SIZES), _SIZES), strict=True)
    return [
        ["50 clients a round", *(f"of {n:,}" for n in _SIZES), "Growth"],
        ["a round, ms", *(ms(seconds[n]) for n in _SIZES), times(seconds[_SIZES[1]] / seconds[_SIZES[0]])],
        *(
            [f"{name}, MB", f"{few / 1e6:.2f}", f"{many / 1e6:.2f}", times(many / few)]
            for name, (few, many) in {"peak memory": memory, f"checkpoint after {_ROUNDS} rounds": checkpoint}.items()
        ),
    ]


def _work(clients: int) -> dict[str, Any]:
    cohort = {"clients": clients, "clients_per_round": 50, "byzantine": clients // 10, "assumed_byzantine": "auto"}
    return cohort | {"defense": "multi_krum"}


def _sizes(bench: Bench, clients: int) -> tuple[int, int]:
    """In bytes: a whole trial's peak above the interpreter and the data, and its last checkpoint."""
    pin_threads(1)
    data, peak = bench.mnist, peak_above_now()
    trial = bench.trial(data, **_work(clients), rounds=_ROUNDS, eval_every=_EVAL_EVERY)
    while not trial.finished:
        trial.advance()
    size = len(trial.checkpoint())
    return peak(), size
