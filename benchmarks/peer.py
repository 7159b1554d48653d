"""ByzFL on the same work, through its own training entry point."""

import gzip
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from benchmarks.measure import Bench
from fl_core.ground.errors import InputError


def require_byzfl() -> None:
    if not find_spec("byzfl"):
        raise InputError('this suite needs ByzFL: pip install ".[benchmarks]"')


def byzfl_round_timer(
    bench: Bench, rounds: int, rule: str, pre: Sequence[str] = (), model: str = "fc_mnist"
) -> Callable[[], float]:
    """Seconds a round by ByzFL's own clock, with evaluations, momentum and per-client records turned off."""
    require_byzfl()
    from byzfl.benchmark.train import start_training

    data = _unpacked_mnist(bench)
    sizes = {"nb_workers": 12, "nb_honest_clients": 10, "f": 2, "size_train_set": 1.0, "nb_steps": rounds}

    def timer() -> float:
        out = bench.new_folder()
        start_training(
            {
                "benchmark_config": sizes | {"device": bench.device, "data_distribution": {"name": "iid"}},
                "model": {"name": model, "dataset_name": "mnist", "learning_rate": 0.01},
                "aggregator": {"name": rule, "parameters": {"f": 2}},
                "pre_aggregators": [{"name": name, "parameters": {"f": 2}} for name in pre],
                "honest_clients": {"momentum": 0.0, "weight_decay": 0.0, "batch_size": 50},
                "attack": {"name": "InnerProductManipulation", "parameters": {"tau": 0.5}},
                "evaluation_and_results": {
                    "evaluate_on_test": False,
                    "store_per_client_metrics": False,
                    "data_folder": str(data),
                    "results_directory": str(out),
                },
            }
        )
        (clock,) = out.rglob("train_time_*")
        return float(clock.read_text()) / rounds

    return timer


def _unpacked_mnist(bench: Bench) -> Path:
    """ByzFL downloads MNIST unless it finds the four files unpacked."""
    raw = bench.scratch / "MNIST" / "raw"
    if not raw.exists():
        _ = bench.mnist  # says how to get it, if it is missing
        raw.mkdir(parents=True)
        for path in (bench.data_dir / "MNIST" / "raw").glob("*-ubyte*"):
            content = path.read_bytes()
            (raw / path.name.removesuffix(".gz")).write_bytes(gzip.decompress(content) if path.suffix else content)
    return bench.scratch
