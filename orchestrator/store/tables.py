"""A run's five Parquet files.

Why a crash loses nothing: each file appears whole or not at all, `runs` is written last, and a run counts as
done only while all five can be read. Whatever else is found is run again and overwritten.
"""

from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from orchestrator.store.folder import Folder
from orchestrator.store.schema import DONE, SCHEMAS, VERSION_KEY, require_readable

Rows = Mapping[str, Sequence[Mapping[str, Any]]]

_MERGE_EVERY = 256  # a one-row table takes far more memory than its row
# In files of a few rows, statistics, dictionaries and Arrow's copy of the schema would outweigh the data.
_SMALL_FILES = {"compression": "zstd", "write_statistics": False, "use_dictionary": False, "store_schema": False}


@dataclass
class Damage:
    """The files that could not be read, each with a message that names it, by run."""

    messages: dict[str, str] = field(default_factory=dict)

    def add(self, folder: Folder, table: str, run_id: str, cause: object) -> None:
        name = folder.shown(_name(table, run_id))
        self.messages.setdefault(run_id, f"{name} is damaged ({cause}); running the sweep again redoes that cell")


def write_run(folder: Folder, run_id: str, rows: Rows) -> None:
    for table, schema in SCHEMAS.items():
        content = pa.Table.from_pylist([{**row, "run_id": run_id} for row in rows.get(table, ())], schema)
        buffer = pa.BufferOutputStream()
        with pq.ParquetWriter(buffer, schema, **_SMALL_FILES, write_page_checksum=True) as writer:
            writer.write_table(content)
            writer.add_key_value_metadata(schema.metadata)
        folder.write(_name(table, run_id), buffer.getvalue().to_pybytes())


def stored_ids(folder: Folder) -> list[str]:
    return folder.names("runs", ".parquet")


def read_table(
    folder: Folder, table: str, run_ids: Sequence[str], damage: Damage, columns: Sequence[str] | None = None
) -> pa.Table:
    """The rows of the given runs. A run whose file cannot be read goes to `damage` instead."""
    schema = SCHEMAS[table]
    empty = schema.empty_table().select(schema.names if columns is None else columns)
    expected = empty.schema

    def read(run_id: str) -> pa.Table | None:
        name = _name(table, run_id)
        if (content := folder.read(name)) is None:
            damage.add(folder, table, run_id, "it is missing")
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False, page_checksum_verification=True)
            version = (file.metadata.metadata or {}).get(VERSION_KEY, b"")
            if version.isdigit():
                require_readable(int(version), folder.shown(name))
                if (rows := file.read(expected.names, use_threads=False)).schema.equals(expected):
                    return rows
            damage.add(folder, table, run_id, "its columns or its format version are not tailorbench's")
        except (OSError, UnicodeDecodeError, pa.ArrowException):
            damage.add(folder, table, run_id, "it is cut short or not Parquet")
        return None

    merged = [empty]
    with ThreadPoolExecutor(1 if folder.local else 16) as pool:
        for start in range(0, len(run_ids), _MERGE_EVERY):
            parts = [part for part in pool.map(read, run_ids[start : start + _MERGE_EVERY]) if part is not None]
            if parts:
                merged.append(pa.concat_tables(parts).combine_chunks())
    return pa.concat_tables(merged)


def check_files(folder: Folder, run_ids: Sequence[str], damage: Damage) -> None:
    """Find the runs that lack a file beside their row in `runs`, or have one that is cut short."""

    def check(run_id: str) -> None:
        for table in SCHEMAS:
            try:
                with folder.filesystem.open_input_file(folder.path(_name(table, run_id))) as file:
                    if file.size() < 12 or file.read_at(4, file.size() - 4) != b"PAR1":
                        damage.add(folder, table, run_id, "it is cut short or not Parquet")
            except FileNotFoundError:
                damage.add(folder, table, run_id, "it is missing")

    with ThreadPoolExecutor(1 if folder.local else 16) as pool:
        list(pool.map(check, run_ids))


def done_ids(folder: Folder, wanted: Collection[str], damage: Damage) -> set[str]:
    """Those of `wanted` that need not be run again. Every page is checked, since nothing else would repair one."""
    stored = [run_id for run_id in stored_ids(folder) if run_id in wanted]
    rows = read_table(folder, "runs", stored, damage).select(["run_id", "status"]).to_pylist()
    done = [row["run_id"] for row in rows if row["status"] in DONE]
    for table in SCHEMAS.keys() - {"runs"}:
        for start in range(0, len(done), _MERGE_EVERY):
            read_table(folder, table, done[start : start + _MERGE_EVERY], damage)
    return set(done) - damage.messages.keys()


def _name(table: str, run_id: str) -> str:
    return f"{table}/{run_id}.parquet"
