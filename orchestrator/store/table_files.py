"""The files of one table, and which of them holds each run."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import pyarrow as pa

from orchestrator.store.folder import Folder
from orchestrator.store.parquet import CUT_SHORT, Reader, Unreadable
from orchestrator.store.run_info import RunInfo
from orchestrator.store.schema import SCHEMAS

_RUN_ID = re.compile("[0-9a-f]{16}")
_PACK = re.compile("packed-[0-9a-f]{16}")
_AT_ONCE = 256
_MISSING = "it is missing"

Found = TypeVar("Found")


@dataclass
class Damage:
    """What could not be read, in messages that name the files."""

    messages: dict[str, str] = field(default_factory=dict)
    """By run."""
    files: set[str] = field(default_factory=set)
    """About files that are no one run's."""

    @property
    def notes(self) -> list[str]:
        return sorted({*self.messages.values(), *self.files})


class TableFiles:
    """A run is read from one file only: its own if it has one, or else the first pack that holds it."""

    def __init__(self, folder: Folder, table: str, damage: Damage) -> None:
        self.folder, self.table, self._damage = folder, table, damage
        self._directory = folder.current(table)
        self.loose: set[str] = set()
        self.packs: dict[str, list[list[str]]] = {}
        """The runs in each row group."""
        self.strays: list[str] = []
        self.damaged_packs: set[str] = set()
        self.info: dict[str, RunInfo] = {}
        """Of the runs that have been read from the table `runs`."""
        for name in folder.names(self._directory, ".parquet"):
            if _RUN_ID.fullmatch(name):
                self.loose.add(name)
            elif _PACK.fullmatch(name):
                self._list_pack(name)
            else:
                self.strays.append(name)
                damage.files.add(
                    f"{self._shown(name)} is left out, as tailorbench did not write it. pandas and DuckDB would "
                    "read it: delete it, or let `tailorbench pack` set it aside"
                )
        packed = Counter(run_id for groups in self.packs.values() for group in groups for run_id in group)
        self.packed = set(packed)
        self.run_ids = self.loose | self.packed
        self.repeats = packed.total() + len(self.loose) - len(self.run_ids)
        if self.repeats:
            damage.files.add(
                f"{folder.shown(table)} holds {self.repeats} run(s) twice. They count once here, but twice in "
                "pandas and DuckDB: `tailorbench pack` mends that"
            )

    def check(self, run_ids: Collection[str]) -> None:
        """Find the runs that are absent or in a file that is cut short, without reading any rows."""

        def check_end(run_id: str) -> None:
            with self._open(run_id) as file:
                if file.size() < 12 or file.read_at(4, file.size() - 4) != b"PAR1":
                    raise Unreadable(CUT_SHORT)

        list(self._each_file(run_ids, check_end))

    def parts(
        self, run_ids: Collection[str], columns: Sequence[str] | None = None, coded: Sequence[str] | None = None
    ) -> Iterator[tuple[list[str], pa.Table]]:
        """Some of the runs and their rows at a time. A run that cannot be read goes to the damage instead.

        `columns` start with `run_id`. Those in `coded` are dictionaries where they come from a pack.
        """
        names = columns or SCHEMAS[self.table].names

        def read(run_id: str) -> tuple[list[str], pa.Table]:
            if (content := self.folder.read(self.name(run_id))) is None:
                raise Unreadable(_MISSING)
            reader = Reader(pa.BufferReader(content), self.table, self._shown(run_id))
            rows = reader.rows(names)
            if len(rows) and rows.column(0)[0].as_py() != run_id:
                raise Unreadable("it holds another run")
            if self.table == "runs" and columns is None:
                if run_id not in (info := reader.info(rows)):
                    raise Unreadable(CUT_SHORT)
                self.info |= info
            return [run_id], rows

        wanted = set(run_ids) - self.loose
        for name, groups in self.packs.items():
            chosen = {index: [run_id for run_id in group if run_id in wanted] for index, group in enumerate(groups)}
            if chosen := {index: members for index, members in chosen.items() if members}:
                wanted.difference_update(*chosen.values())
                yield from self._from_pack(name, chosen, columns, coded)
        yield from self._each_file(run_ids, read)

    def name(self, stem: str) -> str:
        return f"{self._directory}/{stem}.parquet"

    def _from_pack(
        self, name: str, chosen: dict[int, list[str]], columns: Sequence[str] | None, coded: Sequence[str] | None
    ) -> Iterator[tuple[list[str], pa.Table]]:
        try:
            with self._open(name) as file:
                reader = Reader(file, self.table, self._shown(name), coded)
                if self.table == "runs" and columns is None:
                    info = reader.info(None)
                    if not all(run_id in info for members in chosen.values() for run_id in members):
                        raise Unreadable(CUT_SHORT)
                    self.info |= {run_id: info[run_id] for members in chosen.values() for run_id in members}
                for index, members in chosen.items():
                    try:
                        rows = reader.rows(columns or SCHEMAS[self.table].names, index)
                    except Unreadable as cause:
                        self._lose(name, members, cause)
                    else:
                        yield members, rows if members == self.packs[name][index] else _of(members, rows)
        except Unreadable as cause:
            self._lose(name, [run_id for members in chosen.values() for run_id in members], cause)

    def _each_file(self, run_ids: Collection[str], read: Callable[[str], Found]) -> Iterator[Found]:
        """What `read` finds for each of the runs that are not packed."""

        def attempt(run_id: str) -> Found | None:
            try:
                return read(run_id)
            except Unreadable as cause:
                message = f"{self._shown(run_id)} is damaged ({cause}); running the sweep again redoes that cell"
                if run_id not in self.loose and self.damaged_packs:
                    message = self._about_pack(min(self.damaged_packs), CUT_SHORT)
                self._damage.messages.setdefault(run_id, message)
                return None

        own = [run_id for run_id in run_ids if run_id in self.loose or run_id not in self.packed]
        with ThreadPoolExecutor(16) as pool:
            for start in range(0, len(own), _AT_ONCE):
                found = (map if self.folder.local else pool.map)(attempt, own[start : start + _AT_ONCE])
                yield from (each for each in found if each is not None)

    def _list_pack(self, name: str) -> None:
        try:
            with self._open(name) as file:
                self.packs[name] = Reader(file, self.table, self._shown(name)).groups()
        except Unreadable:
            self.damaged_packs.add(name)
            self._damage.files.add(self._about_pack(name, CUT_SHORT))

    def _lose(self, pack: str, run_ids: list[str], cause: Unreadable) -> None:
        self.damaged_packs.add(pack)
        for run_id in run_ids:
            self._damage.messages.setdefault(run_id, self._about_pack(pack, cause))

    def _about_pack(self, name: str, cause: object) -> str:
        return f"{self._shown(name)} is damaged ({cause}); running the sweep again redoes the cells that are lost"

    def _open(self, stem: str) -> pa.NativeFile:
        try:
            return self.folder.filesystem.open_input_file(self.folder.path(self.name(stem)))
        except FileNotFoundError:
            raise Unreadable(_MISSING) from None

    def _shown(self, stem: str) -> str:
        return self.folder.shown(self.name(stem))


def _of(run_ids: list[str], rows: pa.Table) -> pa.Table:
    import pyarrow.compute as pc  # slow to import, and a whole folder is read without it

    return rows.filter(pc.is_in(rows["run_id"], pa.array(run_ids)))
