"""Files outside the package that register pieces. They travel as text, so a worker needs no copy of the file."""

import hashlib
import linecache
import sys
import tokenize
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from fl_core.ground.errors import InputError
from fl_core.ground.local_imports import local_sources, source_of
from fl_core.ground.registry import unregister


@dataclass(frozen=True)
class Plugin:
    filename: str
    source: str
    imports: tuple[tuple[str, str], ...] = ()
    """The name and hash of each of the user's own modules that it imports, where it was read."""

    @classmethod
    def read(cls, path: Path) -> "Plugin":
        try:
            with tokenize.open(path) as file:  # evens out a BOM and line endings, which must not change an id
                source = file.read()
            imports = sorted((name, _hash(text)) for name, text in local_sources(source).items())
            return cls(str(path), source, tuple(imports))
        except (OSError, SyntaxError, ValueError) as error:
            raise InputError(f"plugins: cannot read {path}: {getattr(error, 'strerror', None) or error}") from None

    @property
    def digest(self) -> str:
        return _hash(self.source + "".join(map("".join, self.imports)))


_loaded: dict[str, Plugin] = {}


def load_plugins(paths: Sequence[Path]) -> list[Plugin]:
    """Read these files, and make them the plug-ins of this process."""
    use_plugins([])  # an import of the same file may have taken over its names since
    for _ in range(2):  # one that extends `sys.path` shows all of its imports only once it has run
        plugins = [Plugin.read(path) for path in paths]
        use_plugins(plugins)
    return plugins


def use_plugins(plugins: Sequence[Plugin]) -> None:
    """Make these, and no others, the plug-ins of this process."""
    wanted = {f"tailorbench_plugin_{plugin.digest}": plugin for plugin in plugins}
    for name in _loaded.keys() - wanted.keys():
        _unload(name)
    for name, plugin in wanted.items():
        if name not in _loaded:
            _load(name, plugin)


def plugin_of(piece: type) -> Plugin | None:
    return _loaded.get(piece.__module__)


def _load(name: str, plugin: Plugin) -> None:
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = plugin.filename
    _loaded[name] = plugin
    # So that tracebacks show its lines on a node that lacks the file.
    linecache.cache[plugin.filename] = (len(plugin.source), None, plugin.source.splitlines(True), plugin.filename)
    for imported, _ in plugin.imports:  # a notebook, or a reused actor, may hold it from before an edit
        sys.modules.pop(imported, None)
    try:
        exec(compile(plugin.source, plugin.filename, "exec"), vars(module))
    except (Exception, SystemExit) as error:
        _unload(name)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == plugin.filename]
        line = lines[-1] if lines else getattr(error, "lineno", "?")
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        if isinstance(error, SystemExit):
            cause = 'it calls exit as it is imported: put that under `if __name__ == "__main__":`'
        if isinstance(error, ModuleNotFoundError):
            cause = (
                f"{cause}. Only the plug-in file is sent: install that module on every node, or put it on PYTHONPATH"
            )
        raise InputError(f"plug-in {plugin.filename}, line {line}: {cause}") from None
    for imported, expected in plugin.imports:
        if (text := source_of(imported)) is not None and _hash(text) != expected:
            _unload(name)
            raise InputError(
                f"plug-in {plugin.filename}: module {imported} differs from the one that the sweep began with. "
                "Give every node the same copy, and run the sweep again"
            )


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _unload(name: str) -> None:
    unregister(name)
    del _loaded[name], sys.modules[name]
