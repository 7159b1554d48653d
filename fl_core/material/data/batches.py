"""A client's batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from fl_core.ground.streams import stream


class BatchOrder:
    """Walks through a shard in shuffled epochs. The batch of a step depends only on the seed and the client."""

    def __init__(self, shard: np.ndarray, batch_size: int, seed: int, client: int) -> None:
        self._shard, self._batch_size, self._seed, self._client = shard, batch_size, seed, client
        self._epoch, self._order = -1, shard

    def indices(self, step: int) -> np.ndarray:
        return self.steps(step, 1)[0]

    def steps(self, first: int, count: int) -> np.ndarray:
        """A row of indices for each of `count` steps."""
        position, end = first * self._batch_size, (first + count) * self._batch_size
        pieces = []
        while position < end:
            epoch, offset = divmod(position, len(self._shard))
            if epoch != self._epoch:
                self._epoch = epoch
                self._order = stream(self._seed, "batches", self._client, epoch).permutation(self._shard)
            pieces.append(self._order[offset : offset + end - position])
            position += len(pieces[-1])
        return (np.concatenate(pieces) if len(pieces) > 1 else pieces[0]).reshape(count, -1)


def epoch_batches(shard: np.ndarray, batch_size: int, epochs: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Every sample once in each epoch, in a new order. An epoch's last batch holds what is left."""
    cuts = range(batch_size, len(shard), batch_size)
    return [batch for _ in range(epochs) for batch in np.split(rng.permutation(shard), cuts)]


@dataclass(frozen=True)
class LocalWork:
    """How much a client trains in a round."""

    batch_size: int
    steps: int
    epochs: int | None


class ClientBatches:
    """Which samples each client uses in each step of a round."""

    def __init__(self, shards: dict[int, np.ndarray], work: LocalWork, seed: int) -> None:
        self._shards, self._work, self._seed = shards, work, seed
        self._orders = {client: BatchOrder(shard, work.batch_size, seed, client) for client, shard in shards.items()}

    def alike(self, clients: Sequence[int], round: int) -> Iterator[tuple[slice, list[np.ndarray]]]:
        """Neighbours in `clients` whose batches have the same sizes, and for each step a row of indices for each."""
        work = self._work
        if not work.epochs:
            walked = [self._orders[client].steps((round - 1) * work.steps, work.steps) for client in clients]
            yield slice(0, len(clients)), list(np.array(walked).swapaxes(0, 1))
            return
        start = 0
        for _, group in groupby(clients, lambda client: len(self._shards[client])):
            planned = [
                epoch_batches(
                    self._shards[each], work.batch_size, work.epochs, stream(self._seed, "epochs", each, round)
                )
                for each in group
            ]
            yield slice(start, start := start + len(planned)), list(map(np.array, zip(*planned, strict=True)))
