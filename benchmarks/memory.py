"""The memory of a sweep's processes over time."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

_ROLES = {"ray::Driver": "driver", "ray::ClientActor": "client"}


@contextmanager
def watching_memory() -> Iterator[dict[str, list[float]]]:
    """Every second, the private megabytes of the largest process in each role."""
    samples: dict[str, list[float]] = defaultdict(list)
    stop, main = threading.Event(), psutil.Process()

    def watch() -> None:
        while not stop.wait(1):
            sizes = {"main process": _private(main)}
            for child in main.children(recursive=True):
                with suppress(psutil.Error):
                    if role := _ROLES.get("".join(child.cmdline()[:1]).partition(".")[0].strip()):
                        sizes[role] = max(sizes.get(role, 0), _private(child))
            for role, size in sizes.items():
                samples[role].append(size)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield samples
    finally:
        stop.set()
        thread.join()


def peak_above_now() -> Callable[[], int]:
    """Returns a gauge of how many bytes this process has since risen above its present size. Linux only."""

    def status(field: str) -> int:
        return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = status("VmRSS")
    return lambda: status("VmHWM") - before


def by_quarter(values: list[float]) -> list[float]:
    return [median(values[index * len(values) // 4 : (index + 1) * len(values) // 4]) for index in range(4)]


def _private(process: psutil.Process) -> float:
    memory = process.memory_info()
    return (memory.rss - getattr(memory, "shared", 0)) / 1e6
