"""Which audits may be ranked together, and their rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from fl_core.ground.errors import InputError
from orchestrator.analysis.estimate import share_text
from orchestrator.store.audits import AUDIT, Figure, Reference, Verdict
from orchestrator.store.folder import Folder

HEADINGS = ("Rank", "Defence", "Clean", "Worst accuracy", "Worst class", "Backdoor success", "Needs", "Cost")
COST = "Cost is the time of a round without attack, as a multiple of the oracle's."
HARM_NAMES = {"worst_accuracy": "Accuracy", "worst_class_accuracy": "Class", "attack_success_rate": "Backdoor"}


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    """One for each of `HEADINGS`."""
    verdict: Verdict | None = None
    """None for a reference."""


@dataclass(frozen=True)
class Board:
    title: str
    caption: str
    rows: list[Row]

    @property
    def verdicts(self) -> list[Verdict]:
        return [row.verdict for row in self.rows if row.verdict]


def boards_in(locations: Sequence[str]) -> list[Board]:
    """One for each track, and another for its quick audits, whose attackers had less time."""
    firsts: dict[str | tuple[bool, str], tuple[Folder, Verdict]] = {}
    groups: dict[tuple[str, bool], list[Verdict]] = defaultdict(list)
    for place, verdict in (found for location in locations for found in _verdicts_in(location)):
        name = verdict.track.name
        # Quick audits share the track with standard ones, but have a protocol of their own.
        for key, agreed in ((name, ("track", "fingerprint")), ((verdict.quick, name), ("protocol",))):
            first_place, first = firsts.setdefault(key, (place, verdict))
            if any(getattr(verdict, field) != getattr(first, field) for field in agreed):
                raise InputError(
                    f"audits of different versions of the track {name} cannot share a board: {first_place} has "
                    f"{_version(first)}, and {place} has {_version(verdict)}"
                )
        if verdict not in (group := groups[name, verdict.quick]):
            group.append(verdict)
    return [board_of(groups[key]) for key in sorted(groups, key=lambda key: (key[0] != "skewed", key))]


def board_of(verdicts: Sequence[Verdict]) -> Board:
    """By worst accuracy. A defence that crashed comes last."""
    ordered = sorted(
        verdicts, key=lambda v: (v.crashed, -v.figures.worst_accuracy.mean, -v.figures.clean_accuracy.mean, v.defense)
    )
    best = ordered[0]
    oracle, *alone = (_reference(name, reference) for name, reference in best.references if reference)
    rows = [oracle, *(_row(str(rank), verdict) for rank, verdict in enumerate(ordered, start=1)), *alone]
    public = best.settings.get("public_size")
    fewest, most = best.references.oracle.accuracy.seeds, max(len(verdict.seeds) for verdict in verdicts)
    cut = any("[" in text for row in rows for text in row.texts[2:6])
    caption = (
        f"Test figures in percent: the mean over {fewest} fresh seeds, and half of its 95% interval. "
        + "An interval that is cut at 0 or 100 is given by its ends, in brackets. " * cut
        + f"A defence has {most} seeds where {fewest} left a wide interval. " * (most > fewest)
        + "Each worst case is under the worst attack found for that harm, so the true one may be worse. "
        + (f"The server holds {public} public samples. " if public else "")
        + "The references read no attacker's update, and their backdoor success is the base rate of the first "
        "row's trigger." + "".join(f" Changed from the track: {key} = {value}." for key, value in best.changes.items())
    )
    return Board(f"{best.track.name}, version {best.track.version}" + ", quick audits" * best.quick, caption, rows)


def _verdicts_in(location: str) -> Sequence[tuple[Folder, Verdict]]:
    folder = Folder(location)
    if folder.local and folder.local.name == AUDIT:
        folder = Folder(folder.local.parent)
    paths = folder.local.rglob(AUDIT) if folder.local else ()
    folders = [Folder(path.parent) for path in sorted(paths)] or [folder]
    if not (found := [(each, verdict) for each in folders if (verdict := Verdict.read(each))]):
        raise InputError(f"{folder} holds no {AUDIT}: make one with `tailorbench audit`, or let that audit finish")
    return found


def _version(verdict: Verdict) -> str:
    return f"version {verdict.track.version} (protocol {verdict.protocol}, settings {verdict.fingerprint[:8]})"


def _row(rank: str, verdict: Verdict) -> Row:
    needs = ["public data"] * verdict.needs.public_data + ["f"] * verdict.needs.f
    cost = f"{verdict.cost:.1f}×" if verdict.cost else ""
    figures = _percent(*(getattr(verdict.figures, key) for key in ("clean_accuracy", *HARM_NAMES)))
    name = verdict.defense + " (crashed)" * verdict.crashed
    return Row((rank, name, *figures, ", ".join(needs) or "nothing", cost), verdict)


def _reference(name: str, reference: Reference) -> Row:
    figures = _percent(reference.accuracy, reference.accuracy, reference.worst_class, reference.backdoor)
    return Row(("", name, *figures, "who attacks" if name == "oracle" else "public data", ""))


def _percent(*figures: Figure) -> list[str]:
    return [share_text(figure.mean, figure.margin) for figure in figures]
