"""The files of a Hugging Face model, from a folder or from the hub's cache."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from fl_core.ground.errors import InputError
from fl_core.material.files import Files, files_in

MISSING_EXTRA = "needs the Hugging Face libraries: pip install 'tailorbench[huggingface]'"


def find_files(name_or_folder: str, patterns: Sequence[str], files: Files) -> dict[str, Path]:
    """The files that match any of `patterns`, by their names within the model. There is at least one.

    A folder of that name wins over the hub. Without `files.download`, only the hub's cache is read.
    """
    local = next((place for place in files.places(name_or_folder) if place.is_dir()), None)
    held = files_in(local or _snapshot(name_or_folder, tuple(patterns), files))
    found = {name: path for name, path in held.items() if any(fnmatchcase(name, pattern) for pattern in patterns)}
    if not found:
        remedy = "" if local or files.download else ". Pass --download to fetch them"
        raise InputError(f"{name_or_folder!r} has none of the files {', '.join(patterns)}{remedy}")
    return found


@cache  # or the hub would be asked again for every cell
def _snapshot(name: str, patterns: tuple[str, ...], files: Files) -> Path:
    no_folder = f"{name!r} is not a folder (looked for {' and '.join(map(str, files.places(name)))})"
    try:
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import HFValidationError
    except ImportError:
        raise InputError(f"{no_folder}, and a model from the hub {MISSING_EXTRA}") from None
    try:
        return Path(snapshot_download(name, allow_patterns=list(patterns), local_files_only=not files.download))
    except HFValidationError:
        raise InputError(f"{no_folder}, nor a name on the Hugging Face hub, such as distilbert/distilgpt2") from None
    except Exception as error:  # Each release of the hub's client lets another HTTP library's errors through.
        if files.download:
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"{no_folder}, and could not be downloaded from the Hugging Face hub: {cause}") from None
        raise InputError(f"{no_folder}, and is not in the Hugging Face cache. Pass --download to fetch it") from None


@contextmanager
def quietly() -> Iterator[None]:
    """Every process would print a progress bar, and a report on the layers that are new."""
    from transformers import logging as log

    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()
