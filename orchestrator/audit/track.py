"""A track: the data, the model and the attackers that every defence on one leaderboard faces."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat

import search_spaces
from fl_core.ground.errors import InputError, unknown
from fl_core.ground.options import Options, normal_key
from orchestrator.space.document import read_document
from orchestrator.store.audits import ClassHarm, Measure

TrackSource = str | os.PathLike[str] | Mapping[str, Any]

DEFENDERS_SETTINGS = (
    *("defense", "assumed_byzantine", "lr", "lr_schedule", "weight_decay"),
    *("client_optimizer", "client_momentum", "server_optimizer", "server_lr", "server_momentum"),
)
"""A defence may choose these and stay on the track."""
AUDITS_SETTINGS = ("attack", "seed", "validation_fraction")


class Track(Options):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: str
    version: int = Field(default=1, ge=1, description="raise it with any change")
    description: str = ""
    settings: dict[str, Any] = Field(description="as a search space's base, without defense, attack, seed and lr")
    learning_rates: tuple[PositiveFloat, ...] = Field(default=(0.025, 0.05, 0.1, 0.2), min_length=1, max_length=20)
    measure: Measure = Field(default="accuracy", description="by which models are tuned, attacked and ranked")
    class_harm: ClassHarm | Literal["auto"] = Field(
        default="auto", description="auto is worst_tenth where there are over ten classes and some have few rows"
    )
    plugins: tuple[str, ...] = ()


def shipped_tracks() -> dict[str, Path]:
    return {path.stem: path for path in sorted((Path(search_spaces.__file__).parent / "tracks").glob("*.yaml"))}


def load_track(source: TrackSource) -> tuple[Track, Path | None]:
    """From a shipped name, a file or a mapping; with the folder that its relative paths start from."""
    document: Any
    if isinstance(source, Mapping):
        document, name, folder = source, "own", Path.cwd()
    elif (name := normal_key(source)) in shipped_tracks():
        document, folder = read_document(shipped_tracks()[name]), None
    elif (path := Path(source).expanduser()).is_file():
        document, name, folder = read_document(path), path.stem, path.absolute().parent
    else:
        raise InputError(f"{unknown('track', str(source), shipped_tracks())}. No file has that name either")
    try:
        track = Track.parse({"name": name, **document} if isinstance(document, Mapping) else document)
    except InputError as error:
        raise InputError(f"track {name}: {error}") from None
    settings = {normal_key(key): value for key, value in track.settings.items()}
    for key in settings:
        if key in ("measure", "class_harm"):
            raise InputError(f"track {track.name}: {key} is not allowed under settings: write it beside them")
        if key.partition(".")[0] in ("defense", "lr", *AUDITS_SETTINGS):
            hint = ": list the rates to try under learning_rates" * (key == "lr")
            raise InputError(f"track {track.name}: {key} is not allowed under settings, since the audit sets it{hint}")
    return track.model_copy(update={"settings": settings}), folder
