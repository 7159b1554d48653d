"""A candidate is some settings, with the cells on which they are tried and what those have recorded."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Self

from fl_core.ground.errors import InputError
from fl_core.training.result import TrialResult
from orchestrator.launch import Launch
from orchestrator.space.plan import Cell
from orchestrator.space.search_block import Range, SearchBlock
from orchestrator.space.space import Space
from orchestrator.store.folder import Folder
from orchestrator.store.run_info import StoredMetricInfo, stored_metric_info
from orchestrator.store.table_files import Damage
from orchestrator.store.tables import read_runs, read_table

Values = Mapping[str, Any]

# Searching one of these would choose the exam instead of the answer.
_NOT_SEARCHABLE = ("seed", "validation_fraction", "variant")
_INSIDE = 0.382  # a point of a range that is hardly ever whole


@dataclass(frozen=True)
class Recorded:
    """What a run has recorded so far, whether it is running or stored."""

    run: Values
    rounds: Sequence[Values]
    metrics: Sequence[Values]
    info: Mapping[str, StoredMetricInfo]

    @classmethod
    def of(cls, result: TrialResult) -> Self:
        return cls(result.summary(), result.rounds, result.metrics, stored_metric_info(result.metric_info))

    @classmethod
    def read(cls, folder: Folder, run_id: str) -> Self:
        runs, infos = read_runs(folder, [run_id], Damage())
        if run_id not in infos:
            raise FileNotFoundError(f"run {run_id} cannot be read back from {folder}")
        rounds, metrics = (read_table(folder, name, [run_id], Damage()).to_pylist() for name in ("rounds", "metrics"))
        return cls(runs.to_pylist()[0], rounds, metrics, infos[run_id].metric_info)

    @property
    def error(self) -> str | None:
        """The last line of a failed run's traceback."""
        return self.run["error"].strip().splitlines()[-1] if self.run["status"] == "failed" else None


@dataclass(eq=False)
class Candidate:
    settings: Values
    cases: Sequence[Values] | None = ({},)
    """The further settings of each trial, or None for the space's own grid."""
    cells: list[Cell] = field(default_factory=list)
    """Those that can run."""
    refusal: str | None = None
    """Why any others cannot."""
    runs: dict[str, Recorded] = field(default_factory=dict)
    """By run id."""
    dropped: bool = False

    def plan(self, launch: Launch) -> None:
        spaces = [launch.space.with_cells({**case, **self.settings}) for case in self.cases or ()]
        cells = {}
        for space in spaces or [launch.space.with_base(self.settings)]:
            try:
                for cell in launch.planner.cells(space):
                    if cell.planned.infeasible:
                        raise InputError(cell.planned.infeasible)
                    launch.preflight.check([cell.settings])
                    cells[cell.run_id] = cell
            except InputError as error:
                self.refusal = self.refusal or str(error)
        self.cells = list(cells.values())

    @property
    def problem(self) -> str | None:
        return self.refusal or next(filter(None, (run.error for run in self.runs.values())), None)

    def means(self, values: Mapping[str, float | None]) -> list[float | None]:
        """For each point of the grid that has the figure, the mean over its seeds; None while one is not known."""
        points: dict[Any, list[str]] = defaultdict(list)
        for cell in self.cells:
            points[frozenset(item for item in cell.planned.labels.items() if item[0] != "seed")].append(cell.run_id)
        means: list[float | None] = []
        for ids in points.values():
            if not values.keys() >= set(ids):
                means.append(None)
            elif known := [value for run_id in ids if (value := values[run_id]) is not None]:
                means.append(fmean(known))
        return means

    def worst_case(self, values: Mapping[str, float | None], higher_is_better: bool = True) -> float | None:
        """The worst of the means that are known."""
        known = [mean for mean in self.means(values) if mean is not None]
        return (min if higher_is_better else max)(known, default=None)


def searched(space: Space) -> SearchBlock:
    """The space's search block, without the settings that `--set` pins."""
    if space.search is None:
        raise InputError(f"{space.name} has no search block: add one, or run the grid with `tailorbench run`")
    over = {key: values for key, values in space.search.over.items() if not space.pins(key)}
    if not over:
        raise InputError("search: --set pins every searched setting, so nothing is left to search")
    axes = {key for grid in space.grids() for key in grid}
    axes |= {key for grid in space.grids() for bundle in grid.get("variant", ()) for key in bundle}
    for key in over:
        if key in _NOT_SEARCHABLE:
            raise InputError(f"search: over: {key} is not allowed: search any setting but {', '.join(_NOT_SEARCHABLE)}")
        if key in axes:
            raise InputError(f"search: over: {key} is set under grid too: keep it in one of the two")
    return space.search.model_copy(update={"over": over})


def corners(block: SearchBlock) -> Iterator[dict[str, Any]]:
    """Settings that try each choice, and each range's ends and inside, so that a slip shows before Ray starts."""
    tried = {key: _tried(values) if isinstance(values, Range) else values for key, values in block.over.items()}
    first = {key: values[0] for key, values in tried.items()}
    yield first
    for key, values in tried.items():
        for value in values[1:]:
            yield first | {key: value}


def _tried(values: Range) -> list[float]:
    inside = values.low + _INSIDE * (values.high - values.low)
    return [round(value) if values.integer else value for value in (inside, values.low, values.high)]
