"""What the private cluster's workers print, read from Ray's log files. On a joined cluster Ray forwards it itself."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from orchestrator.analysis.wording import one_line
from orchestrator.store.folder import Folder

LOGS_VARIABLE = "TAILORBENCH_RAY_LOGS"
OUTPUT = "worker-output.txt"

_MOST_SHOWN, _MOST_KEPT = 40, 100_000  # lines
_LONGEST_LINE = 2000
_RAYS_OWN = re.compile(r":(job_id|actor_name|task_name):|\[?\d{4}-\d\d-\d\d [\d:,]+\s+(INFO|WARNING|[IWE] \d)")
_FATAL = re.compile(r"Fatal Python error: (.+)|^(Timeout \(.+\))!", re.MULTILINE)
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


class WorkerOutput:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._kept = say, list[str]()
        self._logs = Path(os.environ[LOGS_VARIABLE]) if LOGS_VARIABLE in os.environ else None
        self._read = {path.name: len(_tail(path)) for path in self._files("*")}  # an earlier sweep's

    def poll(self) -> None:
        for path in self._files("*"):
            start = self._read.get(path.name, 0)
            whole, newline, _ = _tail(path, start).rpartition(b"\n")
            self._read[path.name] = start + len(whole + newline)
            for line in whole.decode(errors="replace").splitlines():
                if line.strip() and not _RAYS_OWN.match(line):
                    self._add(f"(worker {path.stem.rpartition('-')[2]}) {one_line(line[:_LONGEST_LINE])}")

    def crash_in(self, account: str) -> str | None:
        """The signal and the place, if a process that Ray's account of a loss names has crashed."""
        self.poll()
        for pid in dict.fromkeys(re.findall(r"pid[:=] ?(\d+)", account)):
            text = b"".join(map(_tail, self._files(f"*-{pid}"))).decode(errors="replace")
            if fatal := _FATAL.search(text):
                stack = _FRAME.findall(text.rpartition("(most recent call first)")[2])  # the main thread comes last
                frames = [f"{name}, {file} line {line}" for file, line, name in stack[:3]]
                return f"{fatal[1] or fatal[2]} in {', called from '.join(frames) or 'compiled code'}"
        return None

    def save(self, folder: Folder) -> None:
        try:
            self.poll()
            if self._kept:
                earlier = (folder.read(OUTPUT) or b"").decode(errors="replace").splitlines()
                folder.write(OUTPUT, "\n".join([*earlier, *self._kept, ""][-_MOST_KEPT:]).encode())
        except OSError as error:  # it must not hide a fault that has ended the sweep
            self._say(f"What the workers printed is not kept: {error}")

    def _files(self, pattern: str) -> list[Path]:
        # With the dashboard on, Ray moves the files of ended workers into `old`.
        folders = (self._logs, self._logs / "old") if self._logs else ()
        return [path for each in folders for end in ("out", "err") for path in each.glob(f"worker-{pattern}.{end}")]

    def _add(self, line: str) -> None:
        if len(self._kept) <= _MOST_SHOWN:
            self._say(line if len(self._kept) < _MOST_SHOWN else f"What workers print from here on goes to {OUTPUT}")
        if len(self._kept) < _MOST_KEPT:
            self._kept.append(line)


def _tail(path: Path, start: int = 0) -> bytes:
    """Empty if the file has gone since it was listed."""
    with suppress(FileNotFoundError):
        if path.stat().st_size > start:
            with path.open("rb") as file:
                file.seek(start)
                return file.read()
    return b""
