"""The `clients` table, held in columns: a large population gives it far more rows than any other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_COLUMNS = ("round", "client", "byzantine_share", "weight")


@dataclass
class ClientRows:
    """A block of columns for each evaluation. A weight that does not apply is NaN."""

    blocks: list[tuple[np.ndarray, ...]] = field(default_factory=list)

    def add(self, round: int, clients: np.ndarray, byzantine_shares: np.ndarray, weights: np.ndarray) -> None:
        self.blocks.append((np.full(len(clients), round), clients, byzantine_shares, weights))

    def rows(self) -> list[dict[str, Any]]:
        values = zip(*(column.tolist() for column in self._columns()), strict=True)
        return [
            {"round": round, "client": client, "byzantine_share": share, "weight": None if weight != weight else weight}
            for round, client, share, weight in values
        ]

    def to_arrays(self) -> dict[str, np.ndarray]:
        """In a form that compresses well: differences between clients, and indices into the distinct figures."""
        rounds, clients, shares, weights = self._columns()
        arrays = {"round": np.diff(rounds, prepend=0), "client": np.diff(clients, prepend=0)}
        for name, values in (("byzantine_share", shares), ("weight", weights)):
            arrays[f"{name} values"], arrays[name] = np.unique(values, return_inverse=True)
        return {name: _narrow(values) for name, values in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "ClientRows":
        counted = (arrays[name].cumsum(dtype=np.int64) for name in _COLUMNS[:2])
        return cls([(*counted, *(arrays[f"{name} values"][arrays[name]] for name in _COLUMNS[2:]))])

    @classmethod
    def from_rows(cls, rows: Sequence[Mapping[str, Any]]) -> "ClientRows":
        kinds = zip(_COLUMNS, (int, int, float, float), strict=True)
        return cls([tuple(np.array([row[name] for row in rows], kind) for name, kind in kinds)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ClientRows) and self.rows() == other.rows()

    def _columns(self) -> list[np.ndarray]:
        return list(map(np.concatenate, zip(*self.blocks or self.from_rows([]).blocks, strict=True)))


def _narrow(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f":
        return values
    return values.astype(np.min_scalar_type(-1 - int(np.abs(values).max(initial=0))))
