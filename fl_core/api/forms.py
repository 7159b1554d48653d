"""The forms in which a program holds its clients' updates, as one stack and back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fl_core.ground.errors import InputError
from fl_core.material.updates import Layout

Array = Tensor | np.ndarray


@dataclass(frozen=True)
class Stacked:
    rows: Tensor
    layout: Layout
    unstack: Callable[[Tensor], Any]
    """From a `(d,)` vector to the form of one client's update."""


def stacked(updates: Any) -> Stacked:
    """From an `(n, d)` tensor or array, or from a list of vectors, of state dicts, or of lists of arrays."""
    if isinstance(updates, Tensor | np.ndarray):
        rows = matrix("updates", updates)
        return Stacked(
            rows, Layout({"vector": rows.shape[1:]}), lambda vector: _like(vector, updates, keep_whole=False)
        )
    if not isinstance(updates, Sequence) or isinstance(updates, str) or not updates:
        raise InputError("updates must be an (n, d) tensor or array, or a list with one entry for each client")
    first = updates[0]
    if isinstance(first, Mapping):
        return _of_named(list(updates), dict)
    if isinstance(first, Tensor | np.ndarray):
        return _of_named([{"vector": update} for update in updates], lambda named: named["vector"], counters=False)
    if isinstance(first, Sequence) and first and isinstance(first[0], Tensor | np.ndarray | np.generic):
        named = [{str(index): array for index, array in enumerate(update)} for update in updates]
        return _of_named(named, lambda named: list(named.values()))
    raise InputError(f"each client's update must be a vector, a state dict or a list of arrays, not {first!r:.60}")


def matrix(name: str, rows: Any) -> Tensor:
    rows = _tensor(rows)
    if rows.dim() != 2 or 0 in rows.shape:
        raise InputError(f"{name} has shape {tuple(rows.shape)}: it must be (n, d), with n and d at least 1")
    return rows if rows.dtype == torch.float64 else rows.float()


def _of_named(updates: list[Any], wrap: Callable[[dict[str, Any]], Any], *, counters: bool = True) -> Stacked:
    """Whole numbers, such as BatchNorm's count of batches, would swamp the distances. They get their median."""
    first = updates[0]
    shapes = {name: tuple(np.shape(value)) for name, value in first.items()}
    for client, update in enumerate(updates):
        found = {name: tuple(np.shape(value)) for name, value in update.items()} if isinstance(update, Mapping) else {}
        if differing := sorted(name for name in shapes.keys() | found.keys() if shapes.get(name) != found.get(name)):
            name = differing[0]
            raise InputError(
                f"entry {name!r} has shape {found.get(name, 'none')} in update {client}, "
                f"and {shapes.get(name, 'none')} in update 0: all updates must be of one model"
            )
    columns = {name: [_tensor(update[name]) for update in updates] for name in shapes}
    # By majority, so that one client cannot take an entry past the rule by sending it as whole numbers.
    whole = {
        name
        for name, values in columns.items()
        if counters and 2 * sum(map(torch.is_floating_point, values)) < len(values)
    }
    layout = Layout({name: shape for name, shape in shapes.items() if name not in whole})
    if not layout.size:
        raise InputError("the updates hold no floating-point number")
    # Likewise, the answer takes the type that most clients sent.
    usual = {name: _usual([update[name] for update in updates]) for name in shapes}
    doubled = any(_tensor(value).dtype == torch.float64 for value in usual.values())
    rows = columns[layout[0].name][0].new_empty(
        (len(updates), layout.size), dtype=torch.float64 if doubled else torch.float32
    )
    for segment in layout:
        for row, value in zip(rows, columns[segment.name], strict=True):
            row[segment.slice] = value.reshape(-1)
    medians = {name: torch.stack([value.double() for value in columns[name]]).nanmedian(dim=0).values for name in whole}

    def unstack(vector: Tensor) -> Any:
        values = layout.split(vector) | medians
        return wrap({name: _like(values[name], usual[name], keep_whole=name in whole) for name in shapes})

    return Stacked(rows, layout, unstack)


def _usual(values: list[Any]) -> Any:
    kinds = [_tensor(value).dtype for value in values]
    return values[kinds.index(max(kinds, key=kinds.count))]


def _tensor(value: Any) -> Tensor:
    # Torch cannot share an array that is read-only or reversed.
    return value.detach() if isinstance(value, Tensor) else torch.from_numpy(np.require(value, requirements=["C", "W"]))


def _like(value: Tensor, example: Any, *, keep_whole: bool) -> Array:
    model = _tensor(example)
    value = value.to(model.device, model.dtype if keep_whole or model.is_floating_point() else value.dtype, copy=True)
    return value if isinstance(example, Tensor) else value.numpy()
