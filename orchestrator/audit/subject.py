"""What is audited: a defence on a track. Everything that can be known to be wrong is refused here."""

import hashlib
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fl_core.ground.errors import Infeasible, InputError, unknown
from fl_core.ground.options import normal_key
from fl_core.ground.registry import label_of, spec_of
from fl_core.settings import Settings
from orchestrator.audit.named_attacks import NAMES
from orchestrator.audit.track import AUDITS_SETTINGS, DEFENDERS_SETTINGS, Track, TrackSource, load_track
from orchestrator.space.document import parse_document, read_document
from orchestrator.space.plan import Cell, Planner
from orchestrator.space.space import Space, load_space

_PLAIN_ATTACK = {"name": "reverse", "epsilon": 1}


@dataclass(frozen=True)
class Subject:
    track: Track
    name: str
    """The defence, with the settings that the user chose for it."""
    settings: dict[str, Any]
    references: dict[str, dict[str, Any]]
    """The settings of `oracle`, and of `server_only` where there is a public set."""
    changes: dict[str, Any]
    """What the user has changed in the track or the search, so that it is no longer the published version."""
    fingerprint: str
    cell: Cell

    @property
    def version(self) -> int | str:
        return f"{self.track.version}+changed" if self.changes else self.track.version

    def folder(self, quick: bool) -> Path:
        parts = (self.track.name + f"-{self.fingerprint[:6]}" * bool(self.changes), self.name + "-quick" * quick)
        return Path("results", "audit", *(re.sub(r"[^\w=+-]+", "_", part).strip("_")[:120] for part in parts))


def audit_space(
    defense: Any, source: TrackSource, plugins: Sequence[str | os.PathLike[str]], overrides: Mapping[str, Any] | None
) -> tuple[Track, Space]:
    track, folder = load_track(source)
    files = [*track.plugins, *(str(Path(path).expanduser().absolute()) for path in plugins)]
    base = {**track.settings, "defense": _written(defense)}
    space = load_space(
        {"name": "audit", "base": base, "plugins": files, "resources": {"clients_per_actor": 0}}, overrides
    )
    for key in space.pinned:
        if key.partition(".")[0] in (*AUDITS_SETTINGS, "variant") or key == "defense":
            raise InputError(f"--set {key} is not allowed in an audit, which sets it by itself")
    return track, replace(space, folder=folder)


def subject_of(track: Track, space: Space, planner: Planner, without: Collection[str]) -> Subject:
    (cell,) = planner.cells(space)
    parsed = cell.settings
    _check(parsed, track)
    if strange := sorted(set(map(normal_key, without)) - {*NAMES, "catalogue"}):
        raise unknown("attack to leave out", strange[0], [*NAMES, "catalogue"])
    given = dict.fromkeys(key.partition(".")[0] for key in (*space.base(), "clients", "byzantine", "rounds"))
    settings = {key: spec_of(getattr(parsed, key)) for key in given}
    if isinstance(written := space.base()["defense"], Mapping):  # an option that is spelled out is not tuned
        options = {key: spec_of(value) for key, value in parsed.defense if key in map(normal_key, written)}
        settings["defense"] = {"name": parsed.defense.name, **options} | _options(parsed)
    chosen = [key for key in settings if key in DEFENDERS_SETTINGS[1:] and _is_pinned(key, space)]
    on_track = {key: value for key, value in settings.items() if key not in ("defense", *chosen)}
    on_track |= {key: track.settings[key] for key in chosen if key in track.settings}
    (published,) = planner.cells(space.with_cells(track.settings)) if space.pinned else (cell,)
    changes = {key: value for key, value in on_track.items() if key not in DEFENDERS_SETTINGS}
    changes = {key: value for key, value in changes.items() if value != spec_of(getattr(published.settings, key))}
    changes |= {"without": sorted(map(normal_key, without))} if without else {}
    files = {key: value for key, value in cell.sources.items() if key.startswith(("file:", "weights:"))}
    identity = json.dumps([on_track, files, track.learning_rates, changes], sort_keys=True)
    references = ("oracle", "server_only")[: 1 + parsed.has_public_data]
    return Subject(
        track,
        ", ".join([parsed.defense.label, *(f"{key}={label_of(getattr(parsed, key))}" for key in chosen)]),
        settings,
        {name: on_track | {"defense": name} for name in references},
        changes,
        hashlib.sha256(identity.encode()).hexdigest()[:16],
        cell,
    )


def _options(settings: Settings) -> dict[str, Any]:
    return {key: spec_of(value) for key, value in settings.defense.changed().items()}


def _is_pinned(key: str, space: Space) -> bool:
    return any(pinned.partition(".")[0] == key for pinned in space.pinned)


def _written(defense: Any) -> Any:
    """A name, YAML text, or a file that holds either."""
    if not isinstance(defense, str | os.PathLike):
        return spec_of(defense)
    if (text := os.fspath(defense)).lower().endswith((".yaml", ".yml", ".json")):
        return read_document(Path(text).expanduser())
    return parse_document(text, "the defence")


def _check(settings: Settings, track: Track) -> None:
    if not settings.task.has_classes:
        raise InputError(f"track {track.name}: an audit needs classes, and task = {settings.task.name} has none")
    if not settings.byzantine:
        raise InputError(f"track {track.name}: byzantine = 0 is not allowed, since nobody could attack")
    try:
        Settings.parse(dict(settings) | {"attack": _PLAIN_ATTACK}).check()
    except Infeasible as error:
        raise InputError(f"{settings.defense.label} cannot serve the track {track.name}: {error}") from None
