"""Ends a driver whose trial has hung, and says where it hung."""

import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def watching(round_now: Callable[[], int], timeout: float | None, report: Callable[[str], None]) -> Iterator[None]:
    """A thread cannot be stopped from outside, so after `timeout` seconds in one round the whole process ends."""
    watched, left = threading.get_ident(), threading.Event()

    def watch(seconds: float) -> None:
        round, since = round_now(), time.monotonic()
        while not left.wait(min(seconds / 4, 1)):
            _arm(seconds)
            if round_now() != round:
                round, since = round_now(), time.monotonic()
            elif time.monotonic() - since > seconds:
                stack = traceback.extract_stack(sys._current_frames()[watched])
                try:
                    report(
                        f"{''.join(stack.format())}TimeoutError: round {round} did not end within "
                        f"resources.trial_timeout = {seconds:g} seconds; it hung in {stack[-1].name}, "
                        f"{stack[-1].filename} line {stack[-1].lineno}"
                    )
                finally:
                    os._exit(1)

    if timeout:
        _arm(timeout)
        (thread := threading.Thread(target=watch, args=(timeout,), daemon=True)).start()
    try:
        yield
    finally:
        left.set()
        if timeout:
            thread.join()
            faulthandler.cancel_dump_traceback_later()


def _arm(seconds: float) -> None:
    """For compiled code that hangs without letting the watching thread run."""
    faulthandler.dump_traceback_later(min(seconds + 2, 1e9), exit=True, file=2)
