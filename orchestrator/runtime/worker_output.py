"""What the private cluster's workers print, read from Ray's log files. On a joined cluster Ray forwards it itself."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from orchestrator.analysis.wording import one_line
from orchestrator.store.folder import Folder

LOGS_VARIABLE = "TAILORBENCH_RAY_LOGS"
OUTPUT = "worker-output.txt"

_MOST_SHOWN, _MOST_KEPT = 40, 100_000  # lines
_RAYS_OWN = re.compile(r":(job_id|actor_name|task_name):|\[?\d{4}-\d\d-\d\d [\d:,]+\s+(INFO|WARNING|[IWE] \d)")
_FATAL = re.compile(r"Fatal Python error: (.+)")
_FRAME = re.compile(r'File "(.+)", line (\d+) in (.+)')


class WorkerOutput:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._kept = say, list[str]()
        self._logs = Path(os.environ[LOGS_VARIABLE]) if LOGS_VARIABLE in os.environ else None
        self._read = {path: path.stat().st_size for path in self._files("*")}  # an earlier sweep's

    def poll(self) -> None:
        for path in self._files("*"):
            if path.stat().st_size > (start := self._read.get(path, 0)):
                with path.open("rb") as file:
                    file.seek(start)
                    whole, newline, _ = file.read().rpartition(b"\n")
                self._read[path] = start + len(whole + newline)
                for line in whole.decode(errors="replace").splitlines():
                    if line.strip() and not _RAYS_OWN.match(line):
                        self._add(f"(worker {path.stem.rpartition('-')[2]}) {one_line(line)}")

    def crash_in(self, account: str) -> str | None:
        """The signal and the place, if a process that Ray's account of a loss names has crashed."""
        self.poll()
        for pid in dict.fromkeys(re.findall(r"pid[:=] ?(\d+)", account)):
            text = "".join(path.read_text(errors="replace") for path in self._files(f"*-{pid}"))
            if fatal := _FATAL.search(text):
                frames = [f"{name}, {file} line {line}" for file, line, name in _FRAME.findall(text, fatal.end())[:3]]
                return f"{fatal[1]} in {', called from '.join(frames) or 'compiled code'}"
        return None

    def save(self, folder: Folder) -> None:
        self.poll()
        if self._kept:
            earlier = (folder.read(OUTPUT) or b"").decode(errors="replace").splitlines()
            folder.write(OUTPUT, "\n".join([*earlier, *self._kept, ""][-_MOST_KEPT:]).encode())

    def _files(self, pattern: str) -> list[Path]:
        return (
            [path for end in ("out", "err") for path in self._logs.glob(f"worker-{pattern}.{end}")]
            if self._logs
            else []
        )

    def _add(self, line: str) -> None:
        if len(self._kept) <= _MOST_SHOWN:
            self._say(line if len(self._kept) < _MOST_SHOWN else f"What workers print from here on goes to {OUTPUT}")
        if len(self._kept) < _MOST_KEPT:
            self._kept.append(line)
