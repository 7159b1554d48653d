"""A run's rows in the five tables.

Why a crash loses nothing: each file appears whole or not at all, `runs` is written last, and a run counts as
done only while all five can be read. Whatever else is found is run again and overwritten.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa

from orchestrator.store.folder import Folder
from orchestrator.store.parquet import Writer
from orchestrator.store.run_info import RunInfo
from orchestrator.store.schema import DONE, SCHEMAS
from orchestrator.store.table_files import Damage, TableFiles

Rows = Mapping[str, Sequence[Mapping[str, Any]]]

_MERGE_EVERY = 256  # a one-row table takes far more memory than its row


def write_run(folder: Folder, run_id: str, rows: Rows, info: RunInfo | None = None) -> None:
    for table, schema in SCHEMAS.items():
        content = pa.Table.from_pylist([{**row, "run_id": run_id} for row in rows.get(table, ())], schema)
        infos = {run_id: info or RunInfo()} if table == "runs" else {}
        folder.write(f"{table}/{run_id}.parquet", run_file(table, run_id, content, infos))


def run_file(table: str, run_id: str, rows: pa.Table, infos: Mapping[str, RunInfo]) -> bytes:
    writer = Writer(table, pack=False)
    writer.add_group({run_id: rows})
    return writer.finish(infos)


def stored_ids(folder: Folder) -> list[str]:
    return sorted(TableFiles(folder, "runs", Damage()).run_ids)


def read_table(
    folder: Folder, table: str, run_ids: Collection[str], damage: Damage, columns: Sequence[str] | None = None
) -> pa.Table:
    """The rows of the given runs, with `run_id` and `columns`. A run that cannot be read goes to `damage` instead."""
    return rows_in(TableFiles(folder, table, damage), run_ids, columns)


def read_runs(folder: Folder, run_ids: Collection[str], damage: Damage) -> tuple[pa.Table, dict[str, RunInfo]]:
    files = TableFiles(folder, "runs", damage)
    return rows_in(files, run_ids), files.info


def rows_in(files: TableFiles, run_ids: Collection[str], columns: Sequence[str] | None = None) -> pa.Table:
    names = None if columns is None else list(dict.fromkeys(["run_id", *columns]))
    if parts := list(merged(rows for _, rows in files.parts(run_ids, names))):
        return pa.concat_tables(parts)
    schema = SCHEMAS[files.table]
    return schema.empty_table().select(names or schema.names)


def merged(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """With the small tables of single runs joined."""
    remaining = iter(parts)
    while batch := list(islice(remaining, _MERGE_EVERY)):
        yield pa.concat_tables(batch).combine_chunks()


def done_ids(folder: Folder, wanted: Collection[str], damage: Damage) -> set[str]:
    """Those of `wanted` that need not be run again. Every page is checked, since nothing else would repair one."""
    runs = TableFiles(folder, "runs", damage)
    rows = rows_in(runs, sorted(runs.run_ids.intersection(wanted))).select(["run_id", "status"]).to_pylist()
    done = [row["run_id"] for row in rows if row["status"] in DONE]
    for table in SCHEMAS.keys() - {"runs"}:
        for _ in TableFiles(folder, table, damage).parts(done):
            pass
    return set(done) - damage.messages.keys()
