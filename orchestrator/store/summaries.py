"""Single figures out of `metrics` and `rounds`: a batch at a time and in NumPy, as a sweep has millions of rows."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import groupby

import numpy as np
import pyarrow as pa

from orchestrator.store.folder import Folder
from orchestrator.store.table_files import Damage, TableFiles
from orchestrator.store.tables import merged, read_table

History = list[tuple[int, float]]
"""A figure's value at each evaluation that has one, with the round."""


def last_values(folder: Folder, run_ids: Collection[str], damage: Damage) -> dict[str, dict[str, float]]:
    """By name in `metrics`, and then by run."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for rows in _batches(TableFiles(folder, "metrics", damage), run_ids):
        (runs, run), (names, name) = _codes(rows["run_id"]), _codes(rows["name"])
        values = rows["value"].to_numpy()
        latest = np.full((len(names), len(runs)), -1)
        np.maximum.at(latest, (name, run), np.arange(len(rows)))
        for key, positions in zip(names, latest, strict=True):
            if (present := positions >= 0).any():
                found[key].update(zip(runs[present].tolist(), values[positions[present]].tolist(), strict=True))
    return dict(found)


def histories(folder: Folder, table: str, name: str, run_ids: Collection[str], damage: Damage) -> dict[str, History]:
    """By run, of a column of `rounds` or a name in `metrics`."""
    found: dict[str, History] = defaultdict(list)
    if table == "rounds":
        rows = read_table(folder, table, run_ids, damage, ["round", name])
        for run_id, round, value in zip(*(rows[key].to_pylist() for key in ("run_id", "round", name)), strict=True):
            if value is not None:
                found[run_id].append((round, value))
        return dict(found)
    for rows in _batches(TableFiles(folder, table, damage), run_ids):
        (runs, run), (names, code) = _codes(rows["run_id"]), _codes(rows["name"])
        chosen = (names == name)[code]
        columns = (each[chosen].tolist() for each in (rows["round"].to_numpy(), rows["value"].to_numpy()))
        for run_id, round, value in zip(runs[run[chosen]], *columns, strict=True):
            found[run_id].append((round, value))
    return dict(found)


def _batches(files: TableFiles, run_ids: Collection[str]) -> Iterator[pa.Table]:
    parts = (rows for _, rows in files.parts(run_ids, coded=["run_id", "name"]) if len(rows))
    for from_pack, same in groupby(parts, lambda rows: pa.types.is_dictionary(rows["name"].type)):
        yield from (iter if from_pack else merged)(same)


def _codes(column: pa.ChunkedArray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct strings, and each row's index among them."""
    array = column.combine_chunks()
    coded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    return np.array(coded.dictionary.to_pylist(), object), coded.indices.to_numpy()
