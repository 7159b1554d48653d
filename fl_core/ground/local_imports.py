"""The user's own modules behind a plug-in. Unlike installed packages they get edited, so they count in a run's id."""

import ast
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.metadata import distributions
from importlib.util import decode_source, find_spec, resolve_name
from pathlib import Path

_NOT_THE_USERS = ("__main__", "fl_core", "orchestrator")


def local_sources(source: str) -> dict[str, str]:
    """The text of each such module that `source` imports, directly or through another, by name."""
    found: dict[str, str] = {}
    waiting = list(_imported(source, ""))
    while waiting:
        name = waiting.pop()
        if name not in found and (spec := _local_spec(name)) and (text := _text(spec)) is not None:
            found[name] = text
            waiting += _imported(text, spec.parent or "")
    return found


def source_of(name: str) -> str | None:
    """The text of a module as this process finds it, installed or not."""
    with suppress(ImportError):
        return _text(find_spec(name))
    return None


def _text(spec: ModuleSpec | None) -> str | None:
    origin = (spec and spec.origin) or ""
    return decode_source(Path(origin).read_bytes()) if origin.endswith(".py") else None


def _imported(source: str, package: str) -> Iterator[str]:
    """Every name that may be a module, with its parents. A fault is left for the import itself to report."""
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
            if isinstance(node, ast.ImportFrom):
                if node.level > (package.count(".") + 1 if package else 0):
                    continue
                origin = resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{origin}.{name}" for name in names]
            for parts in (name.split(".") for name in names):
                yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _local_spec(name: str) -> ModuleSpec | None:
    """Finding a submodule imports its package, so the package is judged first."""
    parent = name.rpartition(".")[0]
    if name in _NOT_THE_USERS or name in sys.stdlib_module_names:
        return None
    if parent and not ((package := _local_spec(parent)) and package.submodule_search_locations):
        return None
    try:
        spec = find_spec(name)
    except (Exception, SystemExit):  # its package's own code may raise anything, which loading the plug-in then reports
        return None
    places = [spec.origin] if spec and spec.origin else list((spec and spec.submodule_search_locations) or ())
    if not places or any(map(_is_installed, places)) or (not parent and any(_is_recorded(name, p) for p in places)):
        return None
    return spec


def _is_recorded(name: str, place: str) -> bool:
    """Whether an installer put it there: clusters often keep packages on PYTHONPATH, and NumPy breaks if reloaded."""
    folder = Path(place).parents[1 if Path(place).stem == "__init__" else 0]
    records = (each.read_text("RECORD") or "" for each in distributions(path=[str(folder)]))
    return any(line.startswith((f"{name}/", f"{name}.")) for record in records for line in record.splitlines())


def _is_installed(place: str) -> bool:
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(Path(place).resolve().is_relative_to(Path(root).resolve()) for root in roots)
