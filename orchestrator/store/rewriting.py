"""Rewrite a table's files so that no reader of a local folder sees a run twice. The caller holds the folder's lock."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain, islice

from orchestrator.store.folder import Folder
from orchestrator.store.parquet import RunRows, encode
from orchestrator.store.schema import SCHEMAS
from orchestrator.store.table_files import Damage, TableFiles

SET_ASIDE = "set-aside"

_GROUP_ROWS, _GROUP_RUNS = 200_000, 1000  # a damaged page costs the runs of its row group
_PACK_GROUPS = 32  # a pack is built in memory

Sources = Mapping[TableFiles, Set[str]]
"""The runs to take from each folder's table."""


def rewrite(
    files: TableFiles, packed: Set[str], removed: Set[str] = frozenset(), imported: Sources | None = None
) -> None:
    """Put the runs in `packed` into packs, and each other run in a file of its own.

    `imported` runs replace the folder's own. Files that are damaged or not ours are kept under `set-aside`.
    """
    imported = imported or {}
    replaced = set(removed).union(*imported.values())
    staying = files.loose - packed - replaced
    tidy = not (files.repeats or files.strays or files.damaged_packs or any(imported.values()))
    if tidy and staying == files.loose and files.packed <= packed - replaced:
        return
    sources = {files: files.run_ids - staying - replaced, **imported}

    def new_files() -> Iterator[tuple[str, bytes]]:
        for run in _runs({source: run_ids - packed for source, run_ids in sources.items()}):
            yield f"{run.run_id}.parquet", encode(files.table, [[run]], pack=False)
        groups = _groups(_runs({source: run_ids & packed for source, run_ids in sources.items()}))
        for first in groups:
            content = encode(files.table, chain([first], islice(groups, _PACK_GROUPS - 1)), pack=True)
            yield f"packed-{hashlib.sha256(content).hexdigest()[:16]}.parquet", content
        for name in (*files.damaged_packs, *files.strays):  # last, as reading may have found more damage
            if (damaged := files.folder.read(files.name(name))) is not None:
                files.folder.write(f"{SET_ASIDE}/{files.table}/{name}.parquet", damaged)

    dropped = (*files.loose - staying, *files.packs, *files.damaged_packs, *files.strays)
    files.folder.swap(files.table, new_files(), {f"{name}.parquet" for name in dropped})


def unpack(folder: Folder, run_ids: Iterable[str]) -> None:
    """Give runs files of their own, which a new attempt can then replace."""
    wanted = set(run_ids)
    for table in SCHEMAS:
        files = TableFiles(folder, table, Damage())
        if files.damaged_packs or files.packed & wanted:
            rewrite(files, files.packed - files.loose - wanted)


def _runs(sources: Sources) -> Iterator[RunRows]:
    for files, run_ids in sources.items():
        for members, rows in files.parts(sorted(run_ids)):
            own, start = dict.fromkeys(members, rows.slice(0, 0)), 0
            for run in rows["run_id"].value_counts().to_pylist():  # a run's rows stand together
                own[run["values"]] = rows.slice(start, run["counts"])
                start += run["counts"]
            yield from (RunRows(run_id, own[run_id], files.info.get(run_id)) for run_id in members)


def _groups(runs: Iterable[RunRows]) -> Iterator[list[RunRows]]:
    group, size = [], 0
    for run in runs:
        group.append(run)
        size += len(run.rows)
        if size >= _GROUP_ROWS or len(group) >= _GROUP_RUNS:
            yield group
            group, size = [], 0
    if group:
        yield group
