"""Calls to an object store, which may be busy for a while and cannot rename."""

import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from pyarrow import fs

Result = TypeVar("Result")

_PAUSES = (0.5, 1, 2, 4, 8, 15, 30)  # seconds, beyond pyarrow's own three quick attempts
_PASSING = re.compile(r"SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|REQUEST_TIMEOUT|HTTP status 5\d\d")


def patiently(call: Callable[[], Result]) -> Result:
    for pause in _PAUSES:
        try:
            return call()
        except OSError as error:
            if not _PASSING.search(str(error)):
                raise
        time.sleep(pause)
    return call()


def upload(filesystem: fs.FileSystem, path: str, content: bytes) -> None:
    """In a thread, which signals do not reach: a stream that is cut short still stores what it has, even nothing."""

    def write() -> None:
        with filesystem.open_output_stream(path, compression=None) as file:
            file.write(content)

    def uninterrupted() -> None:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(write).result()

    patiently(uninterrupted)
