"""A run's id: a hash of all that decides its result."""

import hashlib
import json
from functools import lru_cache

from fl_core.ground.errors import InputError
from fl_core.ground.plugins import plugin_of
from fl_core.ground.registry import Component, catalogue, spec_of
from fl_core.material.data.base import DataSource, Files
from fl_core.settings import CORE_REVISION, Settings
from fl_core.settings.corrections import corrections

_FIRST_REVISION = "1"


def code_sources(settings: Settings) -> dict[str, str]:
    """The revision of the core and of each piece used; for a plug-in's piece, the hash of its file."""
    sources = {"core": str(CORE_REVISION)}
    for piece in settings.pieces():
        sources |= _piece_sources(piece)
    return sources | {f"correction:{name}": "2" for name in corrections(settings)}


def refreshed(sources: dict[str, str]) -> dict[str, str]:
    """With the present revision of every piece that is registered, since one edit can outdate several."""
    pieces = {f"{kind}:{name}": piece for kind, named in catalogue().items() for name, piece in named.items()}
    return {key: (key in pieces and _revision(pieces[key])) or value for key, value in sources.items()}


class FileHashes:
    """The content hashes of users' data files, each read once."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._known: dict[str, str] = {}

    def of(self, settings: Settings) -> dict[str, str]:
        sources: list[DataSource | None] = [settings.dataset, settings.public_dataset]
        paths = [path for source in sources if source is not None for path in source.paths()]
        for path in set(paths) - self._known.keys():
            try:
                with self._files.find(path).open("rb") as file:
                    self._known[path] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
            except OSError as error:
                raise InputError(f"path = {path!r}: {error.strerror}") from None
        return {f"file:{path}": self._known[path] for path in paths}


def run_id(settings: Settings, sources: dict[str, str]) -> str:
    """Defaults and first revisions are left out, so that a setting added later changes no id."""
    revised = {key: value for key, value in sources.items() if value != _FIRST_REVISION}
    return hashlib.sha256(json.dumps([spec_of(settings), revised], sort_keys=True).encode()).hexdigest()[:16]


@lru_cache(maxsize=4096)
def _piece_sources(piece: Component) -> dict[str, str]:
    sources = {}
    for part in piece.parts():
        for ancestor in type(part).__mro__:
            if not issubclass(ancestor, Component) or "name" not in vars(ancestor):
                continue
            if (revision := _revision(ancestor)) is None:
                raise InputError(
                    f"{ancestor.name} was registered in {ancestor.__module__}, which workers cannot see: "
                    "put it in a file of its own and list that under plugins"
                )
            sources[f"{ancestor.kind}:{ancestor.name}"] = revision
    return sources


def _revision(piece: type[Component]) -> str | None:
    """None for a piece that is neither built in nor from a plug-in."""
    if plugin := plugin_of(piece):
        return plugin.digest
    return str(piece.revision) if piece.__module__.startswith("fl_core.") else None
