"""Single figures out of `metrics` and `rounds`, a batch at a time, as a sweep has millions of rows."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from orchestrator.store.folder import Folder
from orchestrator.store.parquet import where
from orchestrator.store.table_files import Damage, TableFiles

History = list[tuple[int, float]]
"""A figure's value at each evaluation that has one, with the round."""


def last_values(folder: Folder, run_ids: Collection[str], damage: Damage) -> dict[str, dict[str, float]]:
    """By name in `metrics`, and then by run."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for rows in TableFiles(folder, "metrics", damage).batches(run_ids, ["run_id", "name", "value"]):
        runs, names = (rows[key].combine_chunks().dictionary_encode() for key in ("run_id", "name"))
        latest = np.full((len(names.dictionary), len(runs.dictionary)), -1)
        name_of, run_of = (np.from_dlpack(each.indices).astype(int) for each in (names, runs))  # to_numpy loads pandas
        np.maximum.at(latest, (name_of, run_of), np.arange(len(rows)))
        ids, values = runs.dictionary.to_pylist(), rows["value"]
        for name, positions in zip(names.dictionary.to_pylist(), latest.tolist(), strict=True):
            found[name] |= {run_id: values[at].as_py() for run_id, at in zip(ids, positions, strict=True) if at >= 0}
    return dict(found)


def histories(folder: Folder, table: str, name: str, run_ids: Collection[str], damage: Damage) -> dict[str, History]:
    """By run, of a column of `rounds` or a name in `metrics`."""
    found: dict[str, History] = defaultdict(list)
    wanted = ("run_id", "round", name if table == "rounds" else "value")
    columns = list(dict.fromkeys(wanted)) if table == "rounds" else None
    for batch in TableFiles(folder, table, damage).batches(run_ids, columns):
        rows = batch if table == "rounds" else where(batch, "name", [name])
        for run_id, round, value in zip(*(rows[key].to_pylist() for key in wanted), strict=True):
            if value is not None or table == "metrics":
                found[run_id].append((round, np.nan if value is None else value))
    return dict(found)
