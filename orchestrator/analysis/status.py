"""How far a sweep has come, and what went wrong."""

from collections import Counter
from dataclasses import dataclass

from orchestrator.analysis.cells import CellResult, grouped, varies, varying_keys
from orchestrator.analysis.selection import Selection
from orchestrator.analysis.wording import at_most, counted, one_line
from orchestrator.store.searches import DamagedSearch, StoredSearch, search_names

_STATUSES = ("completed", "diverged", "failed", "stopped", "infeasible", "missing")


@dataclass(frozen=True)
class Finding:
    """The cells that share a reason."""

    reason: str
    cells: list[str]


@dataclass(frozen=True)
class Status:
    counts: dict[str, int]
    earlier: int
    """How many of the cells come from an earlier plan."""
    search_counts: dict[str, int]
    findings: dict[str, list[Finding]]
    """By heading."""
    searches: list[StoredSearch]
    damaged_searches: list[str]

    @property
    def summary(self) -> list[str]:
        done = self.counts["completed"] + self.counts["diverged"]
        feasible = sum(self.counts.values()) - self.counts["infeasible"]
        lines = []
        if any(self.counts.values()):
            lines.append(f"{done} of {counted(feasible, 'feasible cell')} done: {_listed(self.counts)}")
        if self.earlier:
            lines.append(f"{counted(self.earlier, 'cell')} here came from an earlier plan")
        if self.search_counts:
            lines.append(f"Runs of a search: {_listed(self.search_counts)}")
        lines += [f"Candidates in {search.file}: {search.progress}" for search in self.searches]
        lines += self.damaged_searches
        return lines or ["No cell is planned and no run is stored"]


def read_status(selection: Selection) -> Status:
    contents = selection.contents
    # A run under two variants is one run.
    cells = list({cell.run_id or id(cell): cell for cell in selection.cells}.values())
    keys = [key for key in varying_keys(cells) if varies(cells, key)]
    checkpoints = set(contents.folder.names("checkpoints", ".npz"))

    def findings(members: list[CellResult], explained: bool = True) -> list[Finding]:
        reasons = grouped(members, lambda cell: _last_line(cell.error) if explained else "")
        return [Finding(reason, [_describe(cell, keys) for cell in same]) for reason, same in reasons.items()]

    def diverged(cell: CellResult) -> str:
        return f"{_describe(cell, keys)} in round {contents.runs[cell.run_id]['diverged_round']}"

    by_status = grouped(cells, lambda cell: cell.status)
    failed_trials = [trial for trial in contents.trials if trial["status"] == "failed"]
    found = {
        "Failed": findings(by_status.get("failed", [])),
        "Failed runs of a search": [
            Finding(reason, [f"run {trial['run_id']}" for trial in same])
            for reason, same in grouped(failed_trials, lambda trial: _last_line(trial["error"] or "")).items()
        ],
        "Infeasible": findings(by_status.get("infeasible", [])),
        "Diverged": [Finding("", [diverged(cell) for cell in by_status["diverged"]])]
        if "diverged" in by_status
        else [],
        "Unfinished, with a checkpoint to go on from": findings(
            [cell for cell in cells if not cell.done and cell.run_id in checkpoints], explained=False
        ),
    }
    searches, damaged = [], []
    for name in search_names(contents.folder):
        try:
            searches.append(StoredSearch.read(contents.folder, name))
        except DamagedSearch as error:
            damaged.append(str(error))
    return Status(
        {status: len(by_status.get(status, ())) for status in _STATUSES},
        sum(cell.earlier for cell in cells) if contents.manifest.cells else 0,
        dict(Counter(trial["status"] for trial in contents.trials)),
        {heading: listed for heading, listed in found.items() if listed},
        [search for search in searches if search],
        damaged,
    )


def status_text(selection: Selection, limit: int | None = 10) -> str:
    """Plain text, with at most `limit` reasons under a heading and cells under a reason."""

    def capped(lines: list[str]) -> list[str]:
        return at_most(limit or len(lines), lines)

    contents, status = selection.contents, read_status(selection)
    name = contents.manifest.name
    lines = [f"{name} in {contents.folder}" if name else str(contents.folder), *status.summary]
    for heading, findings in status.findings.items():
        lines += ["", f"{heading} ({sum(len(finding.cells) for finding in findings)}):"]
        for finding in findings[:limit]:
            lines += [f"  {finding.reason}"] if finding.reason else []
            lines += [f"    {cell}" for cell in capped(finding.cells)]
        if limit and len(findings) > limit:
            lines.append(f"  and {counted(len(findings) - limit, 'more reason')}")
    for search in status.searches:
        if best := search.ranking:
            lines += ["", f"Finished candidates in {search.file}, best first, with {search.score_name}:"]
            lines += [f"  {line}" for line in capped(best)]
    if contents.notes or selection.left_out:
        lines += ["", *(f"Note: {note}" for note in capped(selection.notes))]
    return "\n".join(map(one_line, lines)) + "\n"


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count)


def _last_line(error: str) -> str:
    return (error.strip().splitlines() or ["no reason was recorded"])[-1].strip()


def _describe(cell: CellResult, keys: list[str]) -> str:
    shown = [key for key in keys if key not in ("defense", "attack", *cell.named)]
    words = [f"{cell.method} against {cell.settings['attack']}"]
    words += [f"{key}={cell.effective(key)}" for key in shown]
    return ", ".join(words) + (f" (run {cell.run_id})" if cell.run_id and cell.status != "infeasible" else "")
