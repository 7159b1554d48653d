"""Which audits may be ranked together, and their rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fl_core.ground.errors import InputError
from orchestrator.analysis.estimate import share_text
from orchestrator.store.audits import AUDIT, MEASURE_NAMES, Figure, Reference, Verdict
from orchestrator.store.folder import Folder

COST = "Cost is the time of a round without attack, as a multiple of the oracle's."
HARM_NAMES = {"worst_accuracy": "Accuracy", "worst_class_accuracy": "Class", "attack_success_rate": "Backdoor"}

_NEEDS = {"oracle": "who attacks", "local_only": "nothing", "server_only": "public data"}
_LITTLE_AT_STAKE = 0.1
_Gap = tuple[float, float] | None
"""From the better lone reference to the oracle."""


@dataclass(frozen=True)
class Row:
    texts: tuple[str, ...]
    """One for each of the board's headings."""
    verdict: Verdict | None = None
    """None for a reference."""


@dataclass(frozen=True)
class Board:
    title: str
    caption: str
    headings: tuple[str, ...]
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
    best = next((verdict for verdict in ordered if verdict.defense not in _NEEDS), ordered[0])
    alone, top = best.references.better_alone, best.references.oracle.accuracy.mean
    gap = (alone[1], top) if alone and top > alone[1] else None
    oracle, *others = (_reference(name, reference, best, gap) for name, reference in best.references if reference)
    ranked = [verdict for verdict in ordered if verdict.defense not in _NEEDS]  # a reference has its row already
    rows = [oracle, *(_row(str(rank), verdict, gap) for rank, verdict in enumerate(ranked, start=1)), *others]
    measure = MEASURE_NAMES[best.measure]
    headings = (
        *("Rank", "Defence", "Clean", f"Worst {measure}"),
        "Worst class" if best.class_harm == "worst" else "Worst tenth of classes",
        *("Backdoor success", *["Gap kept"] * bool(gap), "Needs", "Cost"),
    )
    public = best.settings.get("public_size")
    fewest, most = best.references.oracle.accuracy.seeds, max(len(verdict.seeds) for verdict in verdicts)
    has_backdoor = "attack_success_rate" not in best.left_out
    cut = any("[" in text for row in rows for text in row.texts[2:6])
    caption = (
        "".join(f"{sentence}. " for sentence in _limits(best))
        + f"Test figures in percent: the mean over {fewest} fresh seeds, and half of its 95% interval. "
        + "An interval that is cut at 0 or 100 is given by its ends, in brackets. " * cut
        + f"A defence has {most} seeds where {fewest} left a wide interval. " * (most > fewest)
        + "Each worst case is under the worst attack found for that harm, so the true one may be worse. "
        + f"Clean is in {measure} too. " * (best.measure != "accuracy")
        + (f"Gap kept is the worst {measure}, with {alone[0]} as 0 and the oracle as 100. " if alone and gap else "")
        + (f"The server holds {public} public samples. " if public else "")
        + "The references read no attacker's update"
        + ", and their backdoor success is the base rate of the first row's trigger" * has_backdoor
        + "."
        + "".join(f" Changed from the track: {key} = {value}." for key, value in best.changes.items())
    )
    return Board(
        f"{best.track.name}, version {best.track.version}" + ", quick audits" * best.quick, caption, headings, rows
    )


def _limits(verdict: Verdict) -> Iterator[str]:
    """What the track cannot tell."""
    alone, oracle = verdict.references.better_alone, verdict.references.oracle.accuracy.mean
    if alone and oracle - alone[1] < _LITTLE_AT_STAKE:
        yield (
            f"On this track little is at stake: without any federation, {alone[0]} reaches {alone[1]:.1%}, "
            f"and the oracle only {oracle:.1%}"
        )
    for key, reason in verdict.left_out.items():
        yield f"The {HARM_NAMES[key].lower()} harm is left out, since {reason}"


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


def _row(rank: str, verdict: Verdict, gap: _Gap) -> Row:
    needs = ["public data"] * verdict.needs.public_data + ["f"] * verdict.needs.f
    cost = f"{verdict.cost:.1f}×" if verdict.cost else ""
    figures = _percent(*(getattr(verdict.figures, key) for key in ("clean_accuracy", *HARM_NAMES)))
    name = verdict.defense + " (crashed)" * verdict.crashed
    return Row(
        (rank, name, *figures, *_kept(verdict.worst_accuracy, gap), ", ".join(needs) or "nothing", cost), verdict
    )


def _reference(name: str, reference: Reference, verdict: Verdict, gap: _Gap) -> Row:
    worst_class = None if "worst_class_accuracy" in verdict.left_out else reference.worst_class
    figures = _percent(reference.accuracy, reference.accuracy, worst_class, reference.backdoor)
    return Row(("", name, *figures, *_kept(reference.accuracy.mean, gap), _NEEDS[name], ""))


def _percent(*figures: Figure | None) -> list[str]:
    return [share_text(figure.mean, figure.margin) if figure else "left out" for figure in figures]


def _kept(figure: float, gap: _Gap) -> list[str]:
    return [f"{100 * (figure - gap[0]) / (gap[1] - gap[0]):z.0f}"] if gap else []
