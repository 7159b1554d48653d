"""The cells that a sweep has yet to run. Of those whose training cannot differ, it trains one and copies its run."""

from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

from orchestrator.analysis.metrics import ATTACKERS_ONLY, OVERRUN
from orchestrator.space.plan import Cell
from orchestrator.space.run_rows import axes_of, description_of
from orchestrator.space.sharing import training_key
from orchestrator.store.folder import Folder
from orchestrator.store.models import model_name
from orchestrator.store.run_info import RunInfo, StoredMetricInfo
from orchestrator.store.schema import DONE, FORMAT_VERSION, SCHEMAS
from orchestrator.store.table_files import Damage
from orchestrator.store.tables import read_runs, read_table, write_run


class Queue:
    """`copied` hears of each cell that needed no training, and of the one that was trained for it."""

    def __init__(self, folder: Folder, pending: list[Cell], done: list[Cell], copied: Callable[[Cell, Cell], None]):
        self._folder, self._copied = folder, copied
        self._alike: dict[str, deque[Cell]] = defaultdict(deque)
        for cell in pending:
            self._alike[training_key(cell)].append(cell)
        for cell in done if pending else ():
            self._share(cell)
        self.to_train = deque(cells.popleft() for cells in self._alike.values() if cells)

    def next_cell(self) -> Cell | None:
        return self.to_train.popleft() if self.to_train else None

    def ended(self, cell: Cell, run: dict[str, Any]) -> None:
        if run["status"] in DONE:
            self._share(cell)
        if waiting := self._alike[training_key(cell)]:  # its failure may have been its own attack's
            self.to_train.appendleft(waiting.popleft())

    def _share(self, trained: Cell) -> None:
        if not (waiting := self._alike.get(training_key(trained))):
            return
        folder, damage = self._folder, Damage()
        info = read_runs(folder, [trained.run_id], damage)[1].get(trained.run_id)
        rows = {table: read_table(folder, table, [trained.run_id], damage).to_pylist() for table in SCHEMAS}
        if damage.messages or info is None or info.format != FORMAT_VERSION:  # an older one lacks today's metrics
            return
        model = folder.read(model_name(trained.run_id))
        while waiting:
            cell = waiting.popleft()
            if model is not None:
                folder.write(model_name(cell.run_id), model)
            write_run(folder, cell.run_id, *_as_run_of(cell, trained, rows, info))
            folder.discard(f"checkpoints/{cell.run_id}.npz")
            self._copied(cell, trained)


def _as_run_of(
    cell: Cell, trained: Cell, rows: dict[str, list[dict[str, Any]]], info: RunInfo
) -> tuple[dict[str, list[dict[str, Any]]], RunInfo]:
    axes, described = axes_of(cell), dict(info.metric_info)
    rows = rows | {
        "runs": [run | description_of(cell, "grid") for run in rows["runs"]],
        "rounds": [row | axes for row in rows["rounds"]],
    }
    if cell.settings.attack != trained.settings.attack:  # the other attack's own figures are not this one's
        described = {name: each for name, each in described.items() if _is_no_attacks(name, described)}
        rows |= {"choices": [], "metrics": [row for row in rows["metrics"] if row["name"] in described]}
    return rows, RunInfo(described, trained_as=info.trained_as or trained.run_id)


def _is_no_attacks(name: str, described: dict[str, StoredMetricInfo]) -> bool:
    of_model = described.get(name.removeprefix("validation_"), StoredMetricInfo()).on_test_data
    return of_model or name in (OVERRUN, ATTACKERS_ONLY, "assumed_byzantine")
