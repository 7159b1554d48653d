"""What a data set of an encoder's vectors keeps of its raw samples, so that a trigger can be put on those."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fl_core.ground.errors import Infeasible
from fl_core.ground.state import State
from fl_core.ground.streams import stream

Raw = list[str] | np.ndarray
"""Texts, or pictures of shape (N, channels, height, width) with values from 0 to 255."""
Marking = Callable[[Raw], Raw]
_MOST_UNMARKED = 0.9


@dataclass(frozen=True)
class Embedded:
    examples: Raw
    """A few raw samples, on which a trigger can be tried."""
    embed_marked: Callable[[Marking, str], State] | None = None
    """Only the process that loaded the data has the encoder."""
    marks: Mapping[str, State] = field(default_factory=dict)
    """By a trigger's label, the table in which `marked` finds each sample's vector with that trigger."""

    @classmethod
    def of(cls, raw: Raw, vectors: np.ndarray, embed: Callable[[Raw, str], np.ndarray]) -> "Embedded":
        tables: dict[str, State] = {}

        def embed_marked(marking: Marking, label: str) -> State:
            if label not in tables:
                tables[label] = table(marking, label)
            return tables[label]

        def table(marking: Marking, label: str) -> State:
            order = np.argsort(keys := _keys(vectors), kind="stable")
            changed = embed(marking(raw), f"samples with the trigger {label}")
            if (changed == vectors).all(axis=1).mean() > _MOST_UNMARKED:
                raise Infeasible(f"trigger {label} would change almost no sample: give it another place")
            return {"keys": torch.from_numpy(keys[order]), "vectors": torch.from_numpy(changed[order])}

        return cls(raw[:2], embed_marked)

    def with_marks(self, markings: Mapping[str, Marking]) -> "Embedded":
        """Ready to be sent to another process."""
        if (embed := self.embed_marked) is None:
            return self
        return Embedded(self.examples, None, {label: embed(marking, label) for label, marking in markings.items()})


def is_table(pattern: State) -> bool:
    return pattern.keys() == {"keys", "vectors"}


def marked(x: Tensor, table: State) -> Tensor:
    """What the encoder makes of the samples behind the vectors `x`, once they carry the table's trigger."""
    known, wanted = table["keys"].cpu().numpy(), _keys(x.detach().cpu().numpy())
    rows = np.searchsorted(known, wanted).clip(max=len(known) - 1)
    if (known[rows] != wanted).any():
        raise ValueError("a trigger goes on a raw sample, and these vectors are those of none in the data set")
    return table["vectors"][torch.from_numpy(rows)].to(x.device)


def _keys(vectors: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row's bits. Batches hold exact copies of the rows, so it finds them again."""
    factors = stream(0, "vector keys").integers(2**63, size=vectors.shape[1]) | 1
    return np.ascontiguousarray(vectors).view(np.int32).astype(np.int64) @ factors
