"""How far a sweep has come, and what went wrong."""

from collections import Counter
from collections.abc import Iterable

from orchestrator.analysis.cells import CellResult, grouped, varies, varying_keys
from orchestrator.analysis.selection import Selection
from orchestrator.analysis.wording import at_most, counted, one_line
from orchestrator.store.searches import DamagedSearch, StoredSearch, search_names

_STATUSES = ("completed", "diverged", "failed", "stopped", "infeasible", "missing")


class Status:
    def __init__(self, selection: Selection) -> None:
        self._contents = contents = selection.contents
        # A run under two variants is one run.
        self._cells = list({cell.run_id or id(cell): cell for cell in selection.cells}.values())
        self._keys = [key for key in varying_keys(self._cells) if varies(self._cells, key)]
        self.earlier = sum(cell.earlier for cell in self._cells) if contents.manifest.cells else 0
        self.searches: list[StoredSearch] = []
        self._damaged: list[str] = []
        for name in search_names(contents.folder):
            try:
                self.searches += filter(None, [StoredSearch.read(contents.folder, name)])
            except DamagedSearch as error:
                self._damaged.append(str(error))

    @property
    def summary(self) -> list[str]:
        lines = []
        if cells := self._cells:
            feasible = counted(sum(cell.status != "infeasible" for cell in cells), "feasible cell")
            lines.append(f"{sum(cell.done for cell in cells)} of {feasible} done: {_counts(c.status for c in cells)}")
        if self.earlier:
            lines.append(f"{counted(self.earlier, 'cell')} here came from an earlier plan")
        if trials := self._contents.trials:
            lines.append(f"Runs of a search: {_counts(trial['status'] for trial in trials)}")
        lines += [f"Candidates in {search.file}: {search.progress}" for search in self.searches]
        return lines + self._damaged or ["No cell is planned and no run is stored"]

    @property
    def findings(self) -> dict[str, dict[str, list[str]]]:
        """The cells that something is wrong with, by heading and reason."""
        contents, having = self._contents, grouped(self._cells, lambda cell: cell.status).get
        checkpoints = set(contents.folder.names("checkpoints", ".npz"))
        found = {
            "Failed": [(_last_line(cell.error), self._describe(cell)) for cell in having("failed", [])],
            "Failed runs of a search": [
                (_last_line(run["error"]), f"run {run['run_id']}")
                for run in contents.trials
                if run["status"] == "failed"
            ],
            "Infeasible": [(_last_line(cell.error), self._describe(cell)) for cell in having("infeasible", [])],
            "Diverged": [
                ("", f"{self._describe(cell)} in round {contents.runs[cell.run_id]['diverged_round']}")
                for cell in having("diverged", [])
            ],
            "Unfinished, with a checkpoint to go on from": [
                ("", self._describe(cell)) for cell in self._cells if not cell.done and cell.run_id in checkpoints
            ],
        }
        findings: dict[str, dict[str, list[str]]] = {}
        for heading, pairs in found.items():
            for reason, cell in pairs:
                findings.setdefault(heading, {}).setdefault(reason, []).append(cell)
        return findings

    def _describe(self, cell: CellResult) -> str:
        words = [f"{cell.method} against {cell.settings['attack']}"]
        words += [f"{key}={cell.effective(key)}" for key in self._keys if key not in ("defense", "attack", *cell.named)]
        return ", ".join(words) + (f" (run {cell.run_id})" if cell.run_id and cell.status != "infeasible" else "")


def status_text(selection: Selection, limit: int | None = 10) -> str:
    """Plain text, with at most `limit` reasons under a heading and cells under a reason."""

    def capped(prefix: str, lines: list[str]) -> list[str]:
        return [prefix + line for line in at_most(limit or len(lines), lines)]

    contents, status = selection.contents, Status(selection)
    name = contents.manifest.name
    lines = [f"{name} in {contents.folder}" if name else str(contents.folder), *status.summary]
    for heading, reasons in status.findings.items():
        lines += ["", f"{heading} ({sum(map(len, reasons.values()))}):"]
        for reason, cells in list(reasons.items())[:limit]:
            lines += [f"  {reason}"] * bool(reason) + capped("    ", cells)
        if limit and len(reasons) > limit:
            lines.append(f"  and {counted(len(reasons) - limit, 'more reason')}")
    for search in status.searches:
        if best := search.ranking:
            lines += ["", f"Finished candidates in {search.file}, best first, with {search.score_name}:"]
            lines += capped("  ", best)
    if selection.notes:
        lines += ["", *capped("Note: ", selection.notes)]
    return "\n".join(map(one_line, lines)) + "\n"


def _counts(statuses: Iterable[str]) -> str:
    counts = Counter(statuses)
    return ", ".join(f"{counts[status]} {status}" for status in dict.fromkeys((*_STATUSES, *counts)) if counts[status])


def _last_line(error: str | None) -> str:
    return ((error or "").strip().splitlines() or ["no reason was recorded"])[-1].strip()
