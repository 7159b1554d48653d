"""The store's JSON files, each of which carries the format version."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder
from orchestrator.store.schema import FORMAT_VERSION, require_readable

Parsed = TypeVar("Parsed")


def write_json(folder: Folder, name: str, document: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT_VERSION, **document}, ensure_ascii=False, default=str)
    folder.write(name, text.encode(errors="backslashreplace"))


def read_json(
    folder: Folder, name: str, parse: Callable[[dict[str, Any], int], Parsed], damaged: type[InputError], advice: str
) -> Parsed | None:
    """None if the file is missing. `parse` gets the document and its format version.

    A file that cannot be parsed raises `damaged`, whose message ends with `advice`.
    """
    if (content := folder.read(name)) is None:
        return None
    try:
        document = json.loads(content)
        require_readable(version := document.pop("format"), folder.shown(name))
        return parse(document, version)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(f"{folder.shown(name)} is damaged ({error}){advice}") from None
