"""Puts an audit on the shipped board: `python -m scripts.ship_verdict results/audit/TRACK/NAME`.

It takes the place of the verdicts NAME and NAME-quick. Their attacks are kept, so that later audits still replay them,
and a challenge keeps its place and its credit if it beats a new verdict with the same settings and seeds.
"""

import json
import sys
from pathlib import Path

from orchestrator.audit.challenge import with_wins_of
from orchestrator.store.audits import AUDIT, SHIPPED, WINNERS_FILE, Verdict, earlier_winners
from orchestrator.store.folder import Folder


def retire(shipped: Path) -> None:
    """Only the verdict goes. A plug-in beside it may be the defence's own, or hold a kept win."""
    track, verdict = shipped.parent, json.loads((shipped / AUDIT).read_bytes())
    won = [*verdict["attacks"].values(), *(win["worst"]["attack"] for win in verdict.get("challenges", ()))]
    kept = earlier_winners(track.parent, track.name)
    lines = dict.fromkeys(json.dumps(each, sort_keys=True) for each in (*kept, *won) if each)
    (track / WINNERS_FILE).write_text("[\n" + ",\n".join(lines) + "\n]\n")
    (shipped / AUDIT).unlink()
    if not any(shipped.iterdir()):
        shipped.rmdir()


def ship(audit: Path) -> None:
    if (verdict := Verdict.read(Folder(audit))) is None:
        sys.exit(f"{audit} holds no {AUDIT}: name the folder of a finished audit")
    place = SHIPPED / audit.parent.name / audit.name
    verdict = with_wins_of(Verdict.read(Folder(place)), verdict)
    for old in (place, place.with_name(f"{place.name}-quick")):
        if (old / AUDIT).exists():
            retire(old)
    verdict.write(Folder(place))


if __name__ == "__main__":
    ship(Path(sys.argv[1]))
