"""Where each of a model's tensors lies in the flat vector."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod

from torch import Tensor

_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True)
class Segment:
    """One tensor of the model: `vector[segment.slice].view(segment.shape)`."""

    name: str
    """As in the module's state dict."""
    shape: tuple[int, ...]
    """The tensor's own."""
    slice: slice
    """Its place in the vector."""
    trainable: bool
    """False for a running statistic, such as BatchNorm's mean, which training changes without a gradient."""


class Layout(Sequence[Segment]):
    """The trainable tensors in the module's order, then its running statistics. Iterating gives each `Segment`."""

    def __init__(
        self, trainable: Mapping[str, Sequence[int]], statistics: Mapping[str, Sequence[int]] | None = None
    ) -> None:
        self._segments: list[Segment] = []
        self.size = 0
        for name, shape in {**trainable, **(statistics or {})}.items():
            start, self.size = self.size, self.size + prod(shape)
            self._segments.append(Segment(name, tuple(shape), slice(start, self.size), name in trainable))
        self.trainable_size = sum(prod(shape) for shape in trainable.values())

    def __len__(self) -> int:
        return len(self._segments)

    def __iter__(self) -> Iterator[Segment]:
        return iter(self._segments)

    def __getitem__(self, index: int) -> Segment:  # type: ignore[override]
        return self._segments[index]

    @property
    def has_statistics(self) -> bool:
        """Whether the vector goes on after its first `trainable_size` numbers."""
        return self.trainable_size < self.size

    def split(self, vector: Tensor) -> dict[str, Tensor]:
        """Views of a `(d,)` vector, or of each row of a stack, by the tensors' names."""
        pieces = vector.split_with_sizes(self._sizes, dim=-1)
        return {each.name: piece.view(vector.shape[:-1] + each.shape) for each, piece in zip(self, pieces, strict=True)}

    def with_positive_variances(self, vector: Tensor) -> Tensor:
        """In place. A rule need not return a mix of valid models, and BatchNorm takes a variance's root."""
        for segment in self._variances:
            vector[segment.slice].clamp_(min=_LEAST_VARIANCE)
        return vector

    @cached_property
    def _sizes(self) -> list[int]:
        return [prod(segment.shape) for segment in self]

    @cached_property
    def _variances(self) -> list[Segment]:
        return [each for each in self if not each.trainable and each.name.endswith(("var", "variance"))]
