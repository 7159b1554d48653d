"""Whole processes that a test starts, and ends by id."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from orchestrator.runtime.cluster import OFFLINE
from tests.orchestrator.runtime.rig import DEADLINE, wait_until

BIN = Path(sys.executable).parent
# Ray shares out these ids and CUDA finds no such device, so a machine with a GPU gives the CPU's bits too.
LOGICAL_GPUS = {"CUDA_VISIBLE_DEVICES": "90,91"}


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [opened.getsockname()[1] for opened in sockets]
    for opened in sockets:
        opened.close()
    return ports


def in_namespaces(flags, script, *arguments):
    """A prefix that runs a command in new namespaces, after `script`. Skips the test where there are none."""
    prefix = ["unshare", flags, "sh", "-ec", f'{script}; shift {len(arguments)}; exec "$@"', "sh", *arguments]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"needs `unshare {flags}` and `{script}`: {getattr(error, 'stderr', error)}")
    return prefix


def with_empty_disk_over(folder, size):
    return in_namespaces("-rm", f'mount -t tmpfs -o size={size} tmpfs "$1"', folder)


class Process:
    """It leads a session of its own, so that every process it starts can be found, even after its death."""

    def __init__(self, command, log, cwd=None, **environment):
        # Nothing of the shared cluster's guard is passed on: the product must set up its own.
        inherited = {key: value for key, value in os.environ.items() if key not in OFFLINE and "RAY_" not in key}
        self._log = log
        with log.open("w") as file:
            self._process = subprocess.Popen(
                [str(part) for part in command],
                cwd=cwd or log.parent,
                env=inherited | LOGICAL_GPUS | {key: str(value) for key, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.pid = self._process.pid

    @property
    def output(self):
        return self._log.read_text()

    def until(self, condition, what):
        def reached():
            running = self._process.poll() is None
            found = condition()
            assert found or running, f"it ended before {what}:\n{self.output}"
            return found

        return wait_until(reached, what)

    def until_it_says(self, text):
        self.until(lambda: text in self.output, f"the words {text!r}")

    def ends_with(self, code, *, tidily=True):
        """Its output, once it and all that it started have ended."""
        assert self._process.wait(DEADLINE) == code, self.output
        wait_until(lambda: not self.family(), "its children to end")
        assert not tidily or "Traceback" not in self.output, self.output
        return self.output

    def family(self):
        members = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if os.getsid(process.pid) == self.pid and process.status() != psutil.STATUS_ZOMBIE:
                    members.append(process)
        return members

    def kill(self):
        while members := self.family():
            for process in members:
                with suppress(psutil.Error):
                    process.kill()
        self._process.wait()
