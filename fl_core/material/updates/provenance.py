"""Who is behind each row of a stack, however its rows have been dropped or mixed."""

from dataclasses import dataclass

import numpy as np

_UNKNOWN = -1


@dataclass(frozen=True)
class Provenance:
    senders: np.ndarray
    counts: np.ndarray
    mix: tuple[np.ndarray, np.ndarray] | None = None
    """Once rows have been mixed: the m clients behind them, and the `(n, m)` share of each in each row."""

    @classmethod
    def of(cls, n: int, senders: np.ndarray | None, counts: np.ndarray | None) -> "Provenance":
        return cls(np.arange(n) if senders is None else senders, np.ones(n) if counts is None else counts)

    def contributors(self, row: int) -> dict[int, float]:
        if self.mix is None:
            return {int(self.senders[row]): 1.0}
        clients, shares = self.mix
        return {int(clients[index]): float(shares[row, index]) for index in np.flatnonzero(shares[row])}

    def subset(self, rows: np.ndarray) -> "Provenance":
        return Provenance(self.senders[rows], self.counts[rows], self.mix and (self.mix[0], self.mix[1][rows]))

    def with_strangers(self, at: np.ndarray) -> "Provenance":
        """With further rows where the mask says, each of which claims as many samples as any."""
        senders, counts = np.full(len(at), _UNKNOWN), np.full(len(at), self.counts.max())
        senders[~at], counts[~at] = self.senders, self.counts
        return Provenance(senders, counts)

    def mixed(self, weights: np.ndarray) -> "Provenance":
        """A group goes by its largest member, and the members' samples are shared out among their groups."""
        mix = (self.senders, weights) if self.mix is None else (self.mix[0], weights @ self.mix[1])
        used = weights != 0
        counts = used @ (self.counts / np.maximum(used.sum(axis=0), 1))
        return Provenance(self.senders[np.abs(weights).argmax(axis=1)], counts, mix)

    def scrambled(self, n: int) -> "Provenance":
        """For n rows that were made from these in a way that is not known."""
        evenly = self.mixed(np.full((n, len(self.senders)), 1 / len(self.senders)))
        return Provenance(np.full(n, _UNKNOWN), np.full(n, self.counts.sum() / n), evenly.mix)
