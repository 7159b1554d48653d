"""A driver's way to the client actors on its node: a socket to each, and one matrix in memory that all share.

A Ray call costs more than a small model's gradient, and this next to nothing. Only Linux has such memory.
"""

import mmap
import os
import pickle
import socket
from typing import Any

import numpy as np

AVAILABLE = hasattr(os, "memfd_create")
BROKEN = (EOFError, ConnectionError, pickle.UnpicklingError)
"""What a channel raises once the other side has closed or died."""

_LONGEST_TIMEOUT = 2_000_000  # seconds, as the system counts milliseconds in 32 bits


class Channel:
    """Raises `TimeoutError` if the other side stays silent."""

    def __init__(self, connection: socket.socket, timeout: float | None = None) -> None:
        connection.settimeout(timeout and min(timeout, _LONGEST_TIMEOUT))
        self.socket, self._incoming = connection, connection.makefile("rb")

    def send(self, message: Any) -> None:
        self.socket.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def close(self) -> None:
        self._incoming.close()
        self.socket.close()


def share_rows(shape: tuple[int, int], channels: list[Channel]) -> np.ndarray:
    """A new float32 matrix. Its file has no name, so nobody else can open it, and nothing is ever left behind."""
    with os.fdopen(os.memfd_create("tailorbench"), "wb") as file:
        os.fchmod(file.fileno(), 0o600)
        file.truncate(4 * shape[0] * shape[1])
        for channel in channels:
            socket.send_fds(channel.socket, [b"m"], [file.fileno()])
        return _mapped(file.fileno(), shape)


def receive_rows(shape: tuple[int, int], channel: Channel) -> np.ndarray:
    (descriptor,) = socket.recv_fds(channel.socket, 1, 1)[1]
    with os.fdopen(descriptor, "wb"):
        return _mapped(descriptor, shape)


def _mapped(descriptor: int, shape: tuple[int, int]) -> np.ndarray:
    return np.frombuffer(mmap.mmap(descriptor, 0), np.float32).reshape(shape)
