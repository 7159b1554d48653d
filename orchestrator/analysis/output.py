"""Where a table, a figure or a report is written."""

import os
from pathlib import Path

from fl_core.ground.errors import InputError
from orchestrator.store.folder import Folder, StoreError
from orchestrator.store.remote import upload

Location = str | os.PathLike[str]


def write(content: bytes, results: Folder, name: str, out: Location | None, name_in_out: str = "") -> str:
    """As `name` in the results, unless the user chose another place."""
    if out is not None:
        return write_elsewhere(out, content, name_in_out)
    try:
        results.write(name, content)
    except StoreError as error:
        raise InputError(f"{error}. Choose another place with --out") from None
    return results.shown(name)


def write_elsewhere(location: Location, content: bytes, name: str = "") -> str:
    """Write the file `location`, or the file `name` in that folder, and leave no staging folder behind."""
    place = Folder(location)
    path, shown = (place.path(name), place.shown(name)) if name else (place.root, str(place))
    try:
        if place.local:
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            Path(path).write_bytes(content)
        else:
            upload(place.filesystem, path, content)
    except OSError as error:
        raise InputError(f"could not write {shown}: {error.strerror or error}") from None
    return shown
