"""A pair of pipes between a driver and a client actor on its node.

A Ray call costs more than a small model's gradient, and a pipe next to nothing. The actor opens the driver's pipes
through /proc, as only the same user can, so nothing listens and nothing is left behind. Only Linux allows that.
"""

import os
import pickle
import select
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_LENGTH = struct.Struct("Q")
_LONGEST_POLL = 2**31 - 1  # in milliseconds


@dataclass(frozen=True)
class PipeAddress:
    """How another process finds the far ends."""

    incoming: Path
    outgoing: Path

    def open(self) -> "Pipes":
        return Pipes(os.open(self.incoming, os.O_RDONLY | os.O_NONBLOCK), os.open(self.outgoing, os.O_WRONLY))


class Pipes:
    """Raises `EOFError` once the other side has closed or died, and `TimeoutError` if it stays silent."""

    def __init__(self, incoming: int, outgoing: int, timeout: float | None = None) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._milliseconds = None if timeout is None else min(1000 * timeout, _LONGEST_POLL)
        self._readable, self._writable = select.poll(), select.poll()
        self._readable.register(incoming, select.POLLIN)
        self._writable.register(outgoing, select.POLLOUT)
        os.set_blocking(outgoing, False)

    @classmethod
    def create(cls, timeout: float) -> "Pipes":
        """Each side holds one end of each pipe and no more, or it would not notice the other's death."""
        (incoming, far_outgoing), (far_incoming, outgoing) = os.pipe(), os.pipe()
        os.close(far_incoming)
        os.close(far_outgoing)
        return cls(incoming, outgoing, timeout)

    @property
    def address(self) -> PipeAddress:
        folder = Path(f"/proc/{os.getpid()}/fd")
        return PipeAddress(folder / str(self._outgoing), folder / str(self._incoming))

    def send(self, message: Any) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        left = memoryview(_LENGTH.pack(len(content)) + content)
        while left:
            try:
                left = left[os.write(self._outgoing, left) :]
            except BlockingIOError:
                self._wait(self._writable)
            except BrokenPipeError:
                raise EOFError from None

    def receive(self) -> Any:
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size))
        return pickle.loads(self._read(length))

    def close(self) -> None:
        os.close(self._incoming)
        os.close(self._outgoing)

    def _read(self, length: int) -> bytearray:
        content = bytearray()
        while len(content) < length:
            self._wait(self._readable)
            if not (part := os.read(self._incoming, min(length - len(content), 2**16))):
                raise EOFError
            content += part
        return content

    def _wait(self, poll: "select.poll") -> None:
        if not poll.poll(self._milliseconds):
            raise TimeoutError
