"""Words that tables, figures and `status` share."""

import re
from collections.abc import Sequence

from orchestrator.analysis.cells import varies
from orchestrator.analysis.pivot import Pivot, TableEntry

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")


def one_line(text: str) -> str:
    """Without line breaks, terminal escapes or marks that reorder the text around them."""
    return _CONTROL.sub(" ", text)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def at_most(limit: int, lines: Sequence[str]) -> list[str]:
    return [*lines[:limit], f"and {len(lines) - limit} more"] if len(lines) > limit else list(lines)


def marks_of(entry: TableEntry) -> list[str]:
    """Such as `1 failed`, or just `failed` where that holds for every seed."""
    if not entry.cells:
        return ["not planned"]
    marks = [mark if count == len(entry.cells) else f"{count} {mark}" for mark, count in entry.marks.items()]
    return marks + ["incomplete"] * entry.lacks_a_case


def caption(pivot: Pivot, basis: str) -> str:
    settings = [f"Settings: {', '.join(pivot.context)}."] * bool(pivot.context)
    return " ".join([basis, *settings, *pivot.remarks])


def mixing_notes(pivot: Pivot) -> list[str]:
    """What sets a table's cells apart without showing in its rows or columns."""
    notes = []
    if pivot.metric.higher_is_better is None:
        notes.append(f"{pivot.metric.name} does not say whether more is better, so its lowest stands as the worst")
    if len(devices := pivot.devices) > 1:
        notes.append(f"This mixes devices ({', '.join(devices)}), whose results agree only statistically")
    if not any(cell.earlier for cell in pivot.cells):
        return notes
    # Another plan may have had another base for a setting that only some variants set.
    named = {key for cell in pivot.cells for key in cell.named}
    hidden = sorted(named - {"defense", *pivot.row_keys, *pivot.column_keys})
    if differing := [key for key in hidden if varies(pivot.cells, key)]:
        examples = {cell.method: cell for cell in pivot.cells}
        settings = {
            name: ", ".join(f"{key}={cell.effective(key)}" for key in differing) for name, cell in examples.items()
        }
        notes.append("This holds earlier plans: " + "; ".join(f"{name} has {text}" for name, text in settings.items()))
    return notes
