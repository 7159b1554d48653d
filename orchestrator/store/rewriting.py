"""Rewrite a table's files so that at every moment each run is there once, for any reader.

Whoever calls this holds the folder's lock.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
import pyarrow as pa

from orchestrator.store.folder import Folder
from orchestrator.store.parquet import Writer
from orchestrator.store.run_info import RunInfo
from orchestrator.store.schema import SCHEMAS
from orchestrator.store.table_files import Damage, TableFiles
from orchestrator.store.tables import run_file

SET_ASIDE = "set-aside"

_GROUP_ROWS, _GROUP_RUNS = 200_000, 1000  # a damaged page costs the runs of its row group
_PACK_BYTES = 64_000_000

File = tuple[str, bytes]


@dataclass(frozen=True)
class Layout:
    """What a table is to hold. A run that is not named stays, in a file of its own."""

    packed: set[str]
    removed: set[str] = field(default_factory=set)
    imported: Mapping[Folder, Collection[str]] = field(default_factory=dict)
    """Runs of other folders, which replace this one's."""


def rewrite(files: TableFiles, layout: Layout) -> None:
    """Files that are damaged or not ours are kept under `set-aside`."""
    replaced = layout.removed.union(*layout.imported.values())
    moving = ((files.packed - files.loose) | (files.loose & layout.packed)) - replaced
    leaving = files.loose & (layout.packed | replaced)
    staying = files.packed <= layout.packed and files.packed.isdisjoint(replaced)
    if staying and not (leaving or any(layout.imported.values()) or _untidy(files)):
        return
    sources = [(files, moving), *((TableFiles(f, files.table, Damage()), ids) for f, ids in layout.imported.items())]
    dropped = {f"{name}.parquet" for name in (*leaving, *files.packs, *files.damaged_packs, *files.strays)}

    def new_files() -> Iterator[File]:
        yield from _files(files.table, _runs(sources), layout.packed)
        for name in (*files.damaged_packs, *files.strays):
            if (content := files.folder.read(files.name(name))) is not None:
                files.folder.write(f"{SET_ASIDE}/{files.table}/{name}.parquet", content)

    files.folder.swap(files.table, new_files(), dropped)


def unpack(folder: Folder, run_ids: Collection[str]) -> None:
    """Give runs files of their own, which a new attempt can then replace."""
    for table in SCHEMAS:
        files = TableFiles(folder, table, Damage())
        if files.damaged_packs or not files.packed.isdisjoint(run_ids):
            rewrite(files, Layout(files.packed - files.loose - set(run_ids)))


def _untidy(files: TableFiles) -> bool:
    return bool(files.repeats or files.strays or files.damaged_packs)


def _runs(sources: Iterable[tuple[TableFiles, Collection[str]]]) -> Iterator[tuple[str, pa.Table, RunInfo | None]]:
    for files, run_ids in sources:
        for members, rows in files.parts(sorted(run_ids)):
            own = _by_run(rows) if len(members) > 1 else {members[0]: rows}
            for run_id in members:
                yield run_id, own.get(run_id, rows.slice(0, 0)), files.info.get(run_id)


def _by_run(rows: pa.Table) -> dict[str, pa.Table]:
    """A run's rows stand together."""
    coded = rows["run_id"].combine_chunks().dictionary_encode()
    edges = [*np.flatnonzero(np.diff(coded.indices.to_numpy(), prepend=-1)).tolist(), len(rows)]
    return {coded[start].as_py(): rows.slice(start, end - start) for start, end in pairwise(edges)}


def _files(table: str, runs: Iterable[tuple[str, pa.Table, RunInfo | None]], packed: set[str]) -> Iterator[File]:
    writer, size = Writer(table, pack=True), 0
    group: dict[str, pa.Table] = {}
    infos: dict[str, RunInfo] = {}
    for run_id, rows, info in runs:
        if info:
            infos[run_id] = info
        if run_id not in packed:
            yield f"{run_id}.parquet", run_file(table, run_id, rows, infos)
            continue
        group[run_id], size = rows, size + len(rows)
        if size >= _GROUP_ROWS or len(group) >= _GROUP_RUNS:
            writer.add_group(group)
            group, size = {}, 0
            if writer.size >= _PACK_BYTES:
                yield _named(writer.finish(infos))
                writer = Writer(table, pack=True)
    if group:
        writer.add_group(group)
    if writer.groups:
        yield _named(writer.finish(infos))


def _named(content: bytes) -> File:
    return f"packed-{hashlib.sha256(content).hexdigest()[:16]}.parquet", content
