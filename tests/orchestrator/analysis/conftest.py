"""Results folders with made-up runs."""

import hashlib
import json
from dataclasses import replace

import pytest

from orchestrator.store.folder import Folder
from orchestrator.store.manifest import Manifest, PlannedCell
from orchestrator.store.results import Results
from orchestrator.store.run_info import RunInfo, StoredMetricInfo
from orchestrator.store.tables import write_run

DEFAULTS = {
    "dataset": "digits",
    "defense": "mean",
    "attack": "none",
    "seed": "0",
    "clients": "12",
    "byzantine": "2",
    "assumed_byzantine": "none",
    "clients_per_round": "none",
    "schedule": "static",
    "mu": "0",
    "public_fraction": "0.05",
    "public_size": "none",
    "rounds": "100",
    "lr": "0.01",
    "client_momentum": "0",
}


class Sweep:
    def __init__(self, path):
        self.path, self.folder, self.cells = path, Folder(path), []
        self.manifest = Manifest("example", defaults=DEFAULTS, space={"name": "example", "base": {"lr": 0.01}})

    def add(
        self,
        accuracy=0.9,
        *,
        status="completed",
        variant=None,
        keys=(),
        planned=True,
        run=None,
        tables=None,
        metrics=None,
        info=None,
        **settings,
    ):
        """One cell. `run` overrides columns of its row in `runs`, and `tables` gives other tables' rows.

        `metrics` maps a name to its values in rounds 50 and 100, and `info` says how to read some of them.
        """
        run = run or {}
        every = DEFAULTS | {key: str(value) for key, value in settings.items()}
        labels = {key: label for key, label in every.items() if label != DEFAULTS.get(key)}
        run_id = hashlib.sha256(json.dumps([labels, run.get("sources")]).encode()).hexdigest()[:16]
        if planned:
            reason = run.get("error", "too few clients") if status == "infeasible" else None
            self.cells.append(PlannedCell(run_id, labels, reason, variant, tuple(keys)))
        if status in ("infeasible", "missing"):
            return run_id
        row = {
            "status": status,
            **{key: every[key] for key in ("defense", "attack", "dataset")},
            **{key: int(every[key]) for key in ("seed", "rounds", "clients", "byzantine")},
            "variant": variant,
            "final_accuracy": accuracy,
            "tail_accuracy": accuracy and accuracy - 0.01,
            "train_seconds": 1.0,
            "diverged_round": 10 if status == "diverged" else None,
            "device": "cpu",
            "origin": "grid",
            "labels": json.dumps(labels),
            "variant_keys": json.dumps(list(keys)),
            "sources": "{}",
            "versions": json.dumps({"torch": "2.6.0"}),
        }
        axes = {key: row[key] for key in ("defense", "attack", "seed")}
        rounds = [axes | {"round": 50 * step, "test_accuracy": accuracy and accuracy * step / 2} for step in (1, 2)]
        figures = [
            {"round": 50 * step, "name": name, "value": value}
            for name, values in (metrics or {}).items()
            for step, value in enumerate(values, 1)
        ]
        described = RunInfo({name: StoredMetricInfo(*(info or {}).get(name, ())) for name in metrics or {}})
        rows = {"runs": [row | run], "rounds": rounds, "metrics": figures, **(tables or {})}
        write_run(self.folder, run_id, rows, described)
        return run_id

    def seeds(self, *accuracies, **settings):
        return [self.add(accuracy, seed=seed, **settings) for seed, accuracy in enumerate(accuracies)]

    def open(self, **manifest):
        replace(self.manifest, cells=self.cells, **manifest).write(self.folder)
        return Results(self.folder)


@pytest.fixture
def sweep(tmp_path):
    return Sweep(tmp_path / "results" / "quickstart")
