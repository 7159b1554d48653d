"""Measures what is at stake on the shipped tracks: `python -m scripts.track_references [TRACK...]`.

As in an audit, a reference's rate is chosen on validation data, and its test accuracy is measured on five fresh seeds.
It needs no cluster, and skips what `results/track_references` already holds for the track's present file.
"""

import hashlib
import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

from fl_core import run_trial
from orchestrator.audit.protocol import STANDARD, TUNING_SEED, VALIDATION_FRACTION
from orchestrator.audit.track import Track, load_track, shipped_tracks

FOLDER = Path(__file__).parents[1] / "results" / "track_references"
REFERENCES = ("oracle", "local_only", "server_only")
_ATTACK = {"name": "reverse", "epsilon": 10}  # any will do: it only keeps the attackers' data from the oracle


def digest(track: Track) -> str:
    return hashlib.sha256(json.dumps(track.settings, sort_keys=True).encode()).hexdigest()[:16]


def measure(track: Track, reference: str) -> dict[str, Any]:
    settings = track.settings | {"defense": reference, "attack": _ATTACK, "eval_every": track.settings["rounds"]}
    rates = sorted(track.learning_rates)

    @cache
    def validated(place: int) -> float:
        trial = settings | {"lr": rates[place], "seed": TUNING_SEED, "validation_fraction": VALIDATION_FRACTION}
        return float(run_trial(trial).rounds[-1]["validation_accuracy"])

    # Uphill from the middle of the range.
    place, best = -1, len(rates) // 2
    while best != place:
        place, best = best, max((each for each in (best, best - 1, best + 1) if 0 <= each < len(rates)), key=validated)
    runs = (run_trial(settings | {"lr": rates[best], "seed": seed}) for seed in STANDARD.final_seeds)
    return {"lr": rates[best], "accuracies": [round(run.final_accuracy, 4) for run in runs]}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or shipped_tracks():
        (track, _), path = load_track(name), FOLDER / f"{name}.json"
        stored = json.loads(path.read_text()) if path.exists() else {}
        stored = stored if stored.get("settings") == digest(track) else {"settings": digest(track)}
        for reference in (each for each in REFERENCES if each not in stored):
            stored[reference] = measure(track, reference)
            path.write_text(json.dumps(stored) + "\n")
            print(name, reference, stored[reference], flush=True)
