"""What is at stake on each shipped track.

A track's board holds its references. For a track without one, `python -m scripts.track_references [TRACK...]` audits
the oracle, and keeps the accuracies in `results/track_references`. With no name it takes the missing and stale ones.
"""

import hashlib
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fl_core.settings import Settings
from orchestrator import run_audit
from orchestrator.audit.protocol import STANDARD
from orchestrator.audit.references import shipped_verdicts
from orchestrator.audit.subject import REFERENCES
from orchestrator.audit.track import load_track, shipped_tracks
from orchestrator.store.audits import Verdict

FOLDER = Path(__file__).parents[1] / "results" / "track_references"


def accuracies(name: str, verdicts: list[Verdict]) -> list[list[float]] | None:
    """Of each reference on each seed. None if they have not been measured on the track as it is now."""
    track = load_track(name)[0]
    for each in verdicts:
        today = (each.track.name, each.track.version, each.protocol) == (name, track.version, STANDARD.protocol)
        if today and not (each.quick or each.changes) and _ran_with(each, track.settings):
            return [getattr(each.references, reference).accuracy.values for reference in REFERENCES]
    path = FOLDER / f"{name}.json"
    if not path.exists() or (stored := json.loads(path.read_text()))["settings"] != _digest(name):
        return None
    return [stored[reference]["accuracies"] for reference in REFERENCES]


def _ran_with(verdict: Verdict, settings: Mapping[str, Any]) -> bool:
    """A track's file may have been changed without a new version."""
    return Settings.parse(verdict.settings | dict(settings)) == Settings.parse(verdict.settings)


def _digest(name: str) -> str:
    return hashlib.sha256(json.dumps(load_track(name)[0].settings, sort_keys=True).encode()).hexdigest()[:16]


if __name__ == "__main__":
    verdicts = shipped_verdicts()
    for name in sys.argv[1:] or [name for name in shipped_tracks() if not accuracies(name, verdicts)]:
        measured = {
            reference: {"lr": each["lr"], "accuracies": [round(x, 4) for x in each["accuracy"]["values"]]}
            for reference, each in run_audit("oracle", name).verdict["references"].items()
        }
        (FOLDER / f"{name}.json").write_text(json.dumps({"settings": _digest(name), **measured}) + "\n")
