"""Which audits may be ranked together, and their rows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fl_core.ground.errors import InputError
from orchestrator.store.audits import AUDIT, read_audit
from orchestrator.store.folder import Folder

Audit = Mapping[str, Any]

HEADINGS = ("Rank", "Defence", "Clean", "Worst accuracy", "Worst class", "Backdoor success", "Needs", "Cost")
COST = "Cost is the time of a round without attack, as a multiple of the oracle's."
HARM_NAMES = {"worst_accuracy": "Accuracy", "worst_class_accuracy": "Class", "attack_success_rate": "Backdoor"}


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    """One for each of `HEADINGS`."""
    audit: Audit | None = None
    """None for a reference."""


@dataclass(frozen=True)
class Board:
    title: str
    caption: str
    rows: list[Row]

    @property
    def audits(self) -> list[Audit]:
        return [row.audit for row in self.rows if row.audit]


def boards_in(locations: Sequence[str]) -> list[Board]:
    """One for each track, and another for its quick audits, whose attackers had less time."""
    found = {str(folder): audit for location in locations for folder, audit in _audits_in(location)}
    firsts: dict[str | tuple[bool, str], tuple[str, Audit]] = {}
    groups: dict[tuple[bool, str], list[Audit]] = defaultdict(list)
    for place, audit in found.items():
        name = audit["track"]["name"]
        # Quick audits share the track with standard ones, but have a protocol of their own.
        for key, version in ((name, _track_version), ((audit["quick"], name), _version)):
            first_place, first = firsts.setdefault(key, (place, audit))
            if version(audit) != version(first):
                raise InputError(
                    f"audits of different versions of the track {name} cannot share a board: {first_place} has "
                    f"{_version(first)}, and {place} has {_version(audit)}"
                )
        if audit not in (group := groups[audit["quick"], name]):
            group.append(audit)
    return [board_of(groups[key]) for key in sorted(groups, key=lambda key: (key[1] != "skewed", key[1], key[0]))]


def board_of(audits: Sequence[Audit]) -> Board:
    """By worst accuracy. A defence that crashed comes last."""
    ordered = sorted(audits, key=lambda a: (a["crashed"], -a["worst_accuracy"], -a["clean_accuracy"], a["defense"]))
    best, track = ordered[0], ordered[0]["track"]
    rows = [_row(str(rank), audit) for rank, audit in enumerate(ordered, start=1)]
    oracle, *alone = (_reference(name, figures) for name, figures in best["references"].items())
    public = best["settings"].get("public_size")
    fewest = best["references"]["oracle"]["accuracy"]["seeds"]
    most = max(len(audit["seeds"]) for audit in audits)
    caption = (
        f"Test figures in percent: the mean over {fewest} fresh seeds, and half of its 95% interval. "
        + f"A defence has {most} seeds where {fewest} left a wide interval. " * (most > fewest)
        + "Each worst case is under the worst attack found for that harm, so the true one may be worse. "
        + (f"The server holds {public} public samples. " if public else "")
        + "The references read no attacker's update, and their backdoor success is the base rate of the first "
        "row's trigger."
        + "".join(f" Changed from the track: {key} = {value}." for key, value in best.get("changes", {}).items())
    )
    title = f"{track['name']}, version {track['version']}" + ", quick audits" * best["quick"]
    return Board(title, caption, [oracle, *rows, *alone])


def _audits_in(location: str) -> Sequence[tuple[Folder, Audit]]:
    folder = Folder(location)
    if folder.local and folder.local.name == AUDIT:
        folder = Folder(folder.local.parent)
    paths = folder.local.rglob(AUDIT) if folder.local else ()
    folders = [Folder(Path(path).parent) for path in sorted(paths)] or [folder]
    if not (audits := [(each, audit) for each in folders if (audit := read_audit(each))]):
        raise InputError(f"{folder} holds no {AUDIT}: make one with `tailorbench audit`, or let that audit finish")
    return audits


def _track_version(audit: Audit) -> str:
    return f"{audit['track']['version']} {audit['fingerprint']}"


def _version(audit: Audit) -> str:
    return f"version {audit['track']['version']} (protocol {audit['protocol']}, settings {audit['fingerprint'][:8]})"


def _row(rank: str, audit: Audit) -> Row:
    needs = [name for key, name in (("public_data", "public data"), ("f", "f")) if audit["needs"][key]]
    cost = f"{audit['cost']:.1f}×" if audit.get("cost") else ""  # an audit without it timed the oracle under attack
    figures = (_percent(audit["figures"][key]) for key in ("clean_accuracy", *HARM_NAMES))
    name = audit["defense"] + " (crashed)" * audit["crashed"]
    return Row((rank, name, *figures, ", ".join(needs) or "nothing", cost), audit)


def _reference(name: str, figures: Mapping[str, Any]) -> Row:
    texts = (_percent(figures[key]) for key in ("accuracy", "accuracy", "class", "backdoor"))
    return Row(("", name, *texts, "who attacks" if name == "oracle" else "public data", ""))


def _percent(figure: Mapping[str, Any]) -> str:
    return f"{100 * figure['mean']:.1f}" + (f" ± {100 * figure['margin']:.1f}" if figure["margin"] is not None else "")
