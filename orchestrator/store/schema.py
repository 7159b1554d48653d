"""The columns of each table, which are the same in every format version so far."""

import pyarrow as pa

from fl_core.ground.errors import InputError

FORMAT_VERSION = 3
VERSION_KEY = b"tailorbench.format"
DONE = ("completed", "diverged")

_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()

AXES = {
    "dataset": _TEXT,
    "model": _TEXT,
    "defense": _TEXT,
    "attack": _TEXT,
    "clients": _WHOLE,
    "byzantine": _WHOLE,
    "mu": _REAL,
    "public_fraction": _REAL,
    "seed": _WHOLE,
    "lr": _REAL,
    "variant": _TEXT,
}
FIGURES = {
    "final_accuracy": _REAL,
    "tail_accuracy": _REAL,
    "tail_std": _REAL,
    "worst_class_accuracy": _REAL,
    "validation_accuracy": _REAL,
    "detection_precision": _REAL,
    "detection_recall": _REAL,
    "detection_auc": _REAL,
    "diverged_round": _WHOLE,
    "public_samples": _WHOLE,
    "seconds": _REAL,
    "train_seconds": _REAL,
}
_COLUMNS = {
    "rounds": {
        **AXES,
        "round": _WHOLE,
        "test_accuracy": _REAL,
        "test_loss": _REAL,
        "worst_class_accuracy": _REAL,
        "validation_accuracy": _REAL,
        "aggregation_error": _REAL,
    },
    "choices": {
        "round": _WHOLE,
        "player": _TEXT,
        "action": _TEXT,
        "probability": _REAL,
        "times_chosen": _WHOLE,
    },
    "clients": {"round": _WHOLE, "client": _WHOLE, "byzantine_share": _REAL, "weight": _REAL},
    "metrics": {"round": _WHOLE, "name": _TEXT, "value": _REAL},
    # Last, because tables are written in this order and a row here is what marks a run as stored.
    "runs": {
        "status": _TEXT,
        "error": _TEXT,
        **AXES,
        "rounds": _WHOLE,
        **FIGURES,
        "device": _TEXT,
        "origin": _TEXT,
        "config": _TEXT,
        "labels": _TEXT,
        "variant_keys": _TEXT,
        "sources": _TEXT,
        "versions": _TEXT,
    },
}
SCHEMAS = {
    table: pa.schema({"run_id": _TEXT, **columns}, metadata={VERSION_KEY: str(FORMAT_VERSION)})
    for table, columns in _COLUMNS.items()
}
_TAKEN = {"seconds_per_round", *SCHEMAS["runs"].names, *SCHEMAS["rounds"].names}


def metric_column(name: str) -> str:
    """What a name of the `metrics` table is called beside the columns of `runs` and `rounds`."""
    return f"metrics.{name}" if name in _TAKEN or name.startswith("metrics.") else name


def require_readable(version: int, where: str) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format version {version}, and this tailorbench reads up to {FORMAT_VERSION}: "
            "upgrade tailorbench"
        )
