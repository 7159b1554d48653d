"""Temporary folders that only the user can enter. One that a killed process has left is cleared by the next."""

import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "tb-"
_LOCK = "tailorbench.lock"  # held for as long as the folder is in use
_HOST = "tailorbench.host"  # on a shared disk, a lock may not show on other machines
_LONGEST_PARENT = 16  # Ray puts sockets far below it, and a socket's path may have 107 bytes


def scratch_parent() -> str:
    """Windows has neither /tmp nor Unix sockets, whose paths must be short."""
    parent = tempfile.gettempdir()
    return parent if sys.platform == "win32" or len(os.fsencode(parent)) <= _LONGEST_PARENT else "/tmp"


@contextmanager
def private_folder() -> Iterator[Path]:
    clear_abandoned()
    temporary = tempfile.TemporaryDirectory(prefix=_PREFIX, dir=scratch_parent(), ignore_cleanup_errors=True)
    with temporary as name, ExitStack() as held:
        with suppress(OSError, NotImplementedError):  # without locks it stays unmarked, and so is never cleared
            held.enter_context(FileLock(Path(name, _LOCK), timeout=0))
            Path(name, _HOST).write_text(socket.gethostname())
        yield Path(name)


def clear_abandoned() -> None:
    for folder in Path(scratch_parent()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # it is in use, or was not made here
            own = not folder.is_symlink() and (sys.platform == "win32" or folder.stat().st_uid == os.getuid())
            if own and (folder / _HOST).read_bytes() == socket.gethostname().encode():
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder)
