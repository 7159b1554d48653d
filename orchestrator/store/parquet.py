"""One Parquet file of a table: a single run's, or a pack of many with each run whole in one row group."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fl_core.ground.errors import InputError
from orchestrator.store.migration import RELABELLED_COLUMNS, RELABELLED_IN
from orchestrator.store.run_info import RunInfo, decode_info, encode_info, format_1_attempt
from orchestrator.store.schema import SCHEMAS, VERSION_KEY, require_readable

_INFO_KEY = b"tailorbench.runs"
_GROUPS_KEY = b"tailorbench.row_groups"
_OPTIONS = {"compression": "zstd", "write_statistics": False, "store_schema": False, "write_page_checksum": True}
_FOREIGN = "its columns or its format version are not tailorbench's"

CUT_SHORT = "it is cut short or not Parquet"


class Unreadable(Exception):
    """A damaged file. The message is the cause."""


class RunRows(NamedTuple):
    """One run's share of one table. Only `runs` keeps its `info`."""

    run_id: str
    rows: pa.Table
    info: RunInfo | None


def encode(table: str, groups: Iterable[Sequence[RunRows]], *, pack: bool) -> bytes:
    schema, buffer = SCHEMAS[table], pa.BufferOutputStream()
    # Among one run's few rows a dictionary would outweigh the data, and doubles seldom repeat.
    repeating = pack and [field.name for field in schema if field.type != pa.float64()]
    run_ids, infos = [], dict[str, RunInfo]()
    with pq.ParquetWriter(buffer, schema, use_dictionary=repeating, **_OPTIONS) as writer:
        for group in groups:
            rows = pa.concat_tables(run.rows for run in group).combine_chunks()
            writer.write_table(rows, row_group_size=max(len(rows), 1))
            run_ids.append([run.run_id for run in group])
            infos |= {run.run_id: run.info for run in group if run.info}
        metadata = dict(schema.metadata)
        if table == "runs":
            metadata[_INFO_KEY] = encode_info(infos)
        if pack:
            metadata[_GROUPS_KEY] = json.dumps(run_ids, separators=(",", ":")).encode()
        writer.add_key_value_metadata(metadata)
    return bytes(buffer.getvalue())


class Reader:
    """Reads a file of any format version, with labels as today's defaults make them."""

    def __init__(self, source: pa.NativeFile, table: str, shown: str) -> None:
        with _decoding():
            self._file = pq.ParquetFile(source, pre_buffer=False, page_checksum_verification=True)
            self._metadata = self._file.metadata.metadata or {}
        version = self._metadata.get(VERSION_KEY, b"")
        if not version.isdigit():
            raise Unreadable(_FOREIGN)
        self._version, self._schema = int(version), SCHEMAS[table]
        require_readable(self._version, shown)

    def groups(self) -> list[list[str]]:
        """The runs in each row group of a pack, also those without a row."""
        with _decoding():
            groups: list[list[str]] = json.loads(self._metadata[_GROUPS_KEY])
        if len(groups) != self._file.num_row_groups:
            raise Unreadable(CUT_SHORT)
        return groups

    def rows(self, columns: Sequence[str], group: int | None = None) -> pa.Table:
        groups = range(self._file.num_row_groups) if group is None else [group]
        with _decoding():
            rows = self._file.read_row_groups(groups, columns, use_threads=False)
            if not rows.schema.equals(pa.schema(map(self._schema.field, columns))):
                raise Unreadable(_FOREIGN)
            for name in RELABELLED_COLUMNS.keys() & columns if self._version < RELABELLED_IN else ():
                texts = [text and RELABELLED_COLUMNS[name](text) for text in rows[name].to_pylist()]
                rows = rows.set_column(columns.index(name), name, _strings(texts))
        return rows

    def info(self, run_ids: Collection[str]) -> dict[str, RunInfo]:
        """Of these runs, in a file of `runs`."""
        with _decoding():
            if self._version == 1:
                runs = self.rows(["run_id", "seconds"]).to_pylist()
                found = {run["run_id"]: RunInfo({}, format_1_attempt(run["seconds"]), 1) for run in runs}
            else:
                found = decode_info(self._metadata[_INFO_KEY])
            return {run_id: found[run_id] for run_id in run_ids}


def where(rows: pa.Table, column: str, texts: Sequence[str]) -> pa.Table:
    """The rows that have one of `texts` in `column`."""
    import pyarrow.compute as pc  # slow to import, and a whole folder is read without it

    return rows.filter(pc.is_in(rows[column], _strings(texts)))


def _strings(texts: Sequence[str | None]) -> pa.Array:
    """As `pa.array`, which imports pandas, and so would nearly double the time of `status` and `table`."""
    encoded = [(text or "").encode() for text in texts]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32)
    present = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    return pa.StringArray.from_buffers(len(texts), *map(pa.py_buffer, (offsets, b"".join(encoded), present)))


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError, pa.ArrowException):
        raise Unreadable(CUT_SHORT) from None
    except (LookupError, TypeError):
        raise Unreadable(_FOREIGN) from None
