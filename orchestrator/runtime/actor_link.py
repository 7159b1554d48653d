"""A driver's way to one client actor: a channel where the two share a node, and otherwise Ray calls."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import ray
from ray.exceptions import GetTimeoutError

from orchestrator.runtime.channel import AVAILABLE, BROKEN, Channel, share_rows
from orchestrator.runtime.scratch import private_folder


class ActorLink:
    """Each `ask` is followed by one `answer`. On either way, a fault is raised as Ray would raise it."""

    def __init__(self, actor: Any, timeout: float) -> None:
        self.actor, self._timeout = actor, timeout
        self.channel: Channel | None = None
        self.call: Any = None

    def ask(self, method: str, *arguments: Any) -> None:
        if self.channel:
            with self._explaining():
                self.channel.send((method, *arguments))
        else:
            self.call = self.actor.call.remote(method, *arguments)

    def answer(self) -> Any:
        with self._explaining():
            return self.channel.receive() if self.channel else ray.get(self.call, timeout=self._timeout)

    def close(self) -> None:
        """This ends the actor's long call, so that it can take the next trial."""
        if self.channel:
            self.channel.close()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except BROKEN:
            ray.get(self.call, timeout=self._timeout)  # raises the actor's exception, or its death
            raise
        except TimeoutError:
            limit = f"resources.client_timeout = {self._timeout:g} seconds"
            raise GetTimeoutError(f"a client did not answer within {limit}") from None


def open_channels(links: list[ActorLink], shape: tuple[int, int], timeout: float) -> np.ndarray | None:
    """To those of the actors that are on this node. Returns the matrix that they then share."""
    if not AVAILABLE:
        return None
    node = ray.get_runtime_context().get_node_id()
    with private_folder() as folder, ExitStack() as stack:
        paths = [str(folder / str(index)) for index in range(len(links))]
        listeners = [stack.enter_context(socket.create_server(path, family=socket.AF_UNIX)) for path in paths]
        calls = [link.actor.connect.remote(path, node) for link, path in zip(links, paths, strict=True)]
        for link, listener, reached in zip(links, listeners, ray.get(calls, timeout=timeout), strict=True):
            if reached:
                link.channel, link.call = Channel(listener.accept()[0], timeout), link.actor.serve.remote(shape)
    return share_rows(shape, [link.channel for link in links if link.channel])
