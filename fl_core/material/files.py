"""Where a user's files are found."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from fl_core.ground.errors import InputError


def default_data_dir() -> Path:
    return Path(os.environ.get("TAILORBENCH_DATA") or "data")


@dataclass(frozen=True)
class Files:
    """Where data comes from. A relative path is looked for under `relative_to`, then under `data_dir`."""

    data_dir: Path = field(default_factory=default_data_dir)
    """`--data-dir`, or `TAILORBENCH_DATA`."""
    relative_to: Path | None = Path()
    """The folder of the search space."""
    download: bool = False
    """Whether the user has allowed downloads."""

    def places(self, path: str) -> list[Path]:
        """Where `path` is looked for, in order."""
        roots = [root for root in (self.relative_to, self.data_dir) if root is not None]
        return list(dict.fromkeys((root / Path(path).expanduser()).absolute() for root in roots))

    def find(self, path: str, *, folder: bool = False) -> Path:
        """The file of that name. With `folder`, a folder will do where there is no such file."""
        places = self.places(path)
        folders = [place for place in places if place.is_dir()]
        if found := [place for place in places if place.is_file()] + (folders if folder else []):
            return found[0]
        if folders:
            raise InputError(
                f"path = {path!r}: {folders[0]} is a folder, and this data set reads one file. "
                "The data sets images, leaf and text read folders"
            )
        raise InputError(
            f"path = {path!r}: no such file{' or folder' * folder}. Looked for {' and '.join(map(str, places))}. "
            "Correct the path, or point --data-dir (or TAILORBENCH_DATA) at the folder that holds it"
        )


def files_in(folder: Path) -> dict[str, Path]:
    """Every file below `folder` by its relative name, sorted, without what systems and editors hide there."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder, onerror=_unreadable, followlinks=True):
        above = {place.resolve() for place in (Path(parent), *Path(parent).parents)}  # a link may lead back up
        folders[:] = [name for name in folders if _visible(name) and Path(parent, name).resolve() not in above]
        paths = (Path(parent, name) for name in names if _visible(name))
        found |= {path.relative_to(folder).as_posix(): path for path in paths}
    return dict(sorted(found.items()))


def _visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in ("__macosx", "@eadir", "thumbs.db", "desktop.ini")


def _unreadable(error: OSError) -> None:
    raise InputError(f"cannot read {error.filename}: {error.strerror}")


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    """What goes wrong in reading a file becomes an `InputError` that starts with its name."""
    try:
        yield
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None
