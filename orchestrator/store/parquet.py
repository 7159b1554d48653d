"""One Parquet file of a table: a single run's, or a pack of many with each run whole in one row group."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from fl_core.ground.errors import InputError
from orchestrator.store.migration import RELABELLED_COLUMNS, RELABELLED_IN
from orchestrator.store.run_info import RunInfo, decode_info, encode_info, format_1_attempt
from orchestrator.store.schema import SCHEMAS, SCHEMAS_BY_VERSION, VERSION_KEY, require_readable

_INFO_KEY = b"tailorbench.runs"
_GROUPS_KEY = b"tailorbench.row_groups"
_OPTIONS = {"compression": "zstd", "write_statistics": False, "store_schema": False, "write_page_checksum": True}
_FOREIGN = "its columns or its format version are not tailorbench's"

CUT_SHORT = "it is cut short or not Parquet"


class Unreadable(Exception):
    """A damaged file. The message is the cause."""


class Writer:
    """Builds a file in memory."""

    def __init__(self, table: str, *, pack: bool) -> None:
        self._schema, self._pack = SCHEMAS[table], pack
        self._buffer = pa.BufferOutputStream()
        # Among one run's few rows a dictionary would outweigh the data, and doubles seldom repeat.
        repeating = pack and [field.name for field in self._schema if field.type != pa.float64()]
        self._writer = pq.ParquetWriter(self._buffer, self._schema, use_dictionary=repeating, **_OPTIONS)
        self.groups: list[list[str]] = []

    @property
    def size(self) -> int:
        return int(self._buffer.tell())

    def add_group(self, runs: Mapping[str, pa.Table]) -> None:
        rows = pa.concat_tables(runs.values()).combine_chunks()
        self._writer.write_table(rows, row_group_size=max(len(rows), 1))
        self.groups.append(list(runs))

    def finish(self, infos: Mapping[str, RunInfo]) -> bytes:
        metadata = dict(self._schema.metadata)
        if own := {run_id: infos[run_id] for group in self.groups for run_id in group if run_id in infos}:
            metadata[_INFO_KEY] = encode_info(own)
        if self._pack:
            metadata[_GROUPS_KEY] = json.dumps(self.groups, separators=(",", ":")).encode()
        self._writer.add_key_value_metadata(metadata)
        self._writer.close()
        return bytes(self._buffer.getvalue())


class Reader:
    """Reads a file by the schema of its own format version, and hands out rows in today's."""

    def __init__(self, source: pa.NativeFile, table: str, shown: str, coded: Sequence[str] | None = None) -> None:
        """The columns in `coded` are read as dictionaries."""
        with _decoding():
            self._file = pq.ParquetFile(
                source, pre_buffer=False, page_checksum_verification=True, read_dictionary=coded
            )
            self._metadata = self._file.metadata.metadata or {}
        version = self._metadata.get(VERSION_KEY, b"")
        self._version = int(version) if version.isdigit() else 0
        require_readable(self._version, shown)
        if self._version not in SCHEMAS_BY_VERSION:
            raise Unreadable(_FOREIGN)
        self._stored, self._current = SCHEMAS_BY_VERSION[self._version][table], SCHEMAS[table]
        self._coded = coded or ()

    def groups(self) -> list[list[str]]:
        """The runs in each row group of a pack, also those without a row."""
        with _decoding():
            groups: list[list[str]] = json.loads(self._metadata[_GROUPS_KEY])
        if len(groups) != self._file.num_row_groups:
            raise Unreadable(CUT_SHORT)
        return groups

    def rows(self, columns: Sequence[str], group: int | None = None) -> pa.Table:
        """A column that was added after the file's version is null, and labels are as today's defaults make them."""
        stored = self._stored.names
        types = {name: self._stored.field(name).type for name in columns if name in stored}
        types |= {name: pa.dictionary(pa.int32(), types[name]) for name in self._coded}
        with _decoding():
            groups = range(self._file.num_row_groups) if group is None else [group]
            rows = self._file.read_row_groups(groups, list(types), use_threads=False)
        if not rows.schema.equals(pa.schema(types)):
            raise Unreadable(_FOREIGN)
        for position, name in enumerate(columns):
            if name not in types:
                rows = rows.add_column(position, name, pa.nulls(len(rows), self._current.field(name).type))
            elif name in RELABELLED_COLUMNS and self._version < RELABELLED_IN:
                with _decoding():
                    texts = [text and RELABELLED_COLUMNS[name](text) for text in rows[name].to_pylist()]
                rows = rows.set_column(position, name, pa.array(texts, pa.string()))
        return rows

    def info(self, rows: pa.Table) -> dict[str, RunInfo]:
        """Of the runs in a file of `runs`, given its rows."""
        if self._version == 1:
            pairs = zip(rows["run_id"].to_pylist(), rows["seconds"].to_pylist(), strict=True)
            return {run_id: RunInfo({}, format_1_attempt(seconds), 1) for run_id, seconds in pairs}
        with _decoding():
            return decode_info(self._metadata[_INFO_KEY])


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
