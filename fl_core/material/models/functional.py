"""A user's module as a pure function: whatever it draws is seeded, and whatever it keeps is handed in."""

import logging
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import is_dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from fl_core.ground.errors import InputError
from fl_core.ground.seeding import AnyGenerator, seeded_globally
from fl_core.ground.streams import stream
from fl_core.material.models.base import Model, Problem, is_plain
from fl_core.material.updates import Layout

_CPU = torch.device("cpu")


class Functional:
    """`example` holds a few real inputs, on which the module is tried to find out how it behaves."""

    def __init__(self, model: Model, problem: Problem, example: Tensor, seed: int) -> None:
        self._name, self._output_shape = model.name, problem.output_shape
        self._takes_ids = False
        with seeded_globally(stream(seed, "initialisation"), _CPU):
            self.module = model.build_for(problem)
            if not isinstance(self.module, nn.Module):
                raise InputError(f"model {self._name} must build an nn.Module, not {type(self.module).__name__}")
            self._try_on(example)  # a lazy layer draws its weights here
        self.plain = is_plain(self.module)
        self._generators = [value for value in _attributes(self.module).values() if isinstance(value, AnyGenerator)]
        trainable = {name: value for name, value in self.module.named_parameters() if value.requires_grad}
        if not trainable:
            raise InputError(f"model {self._name} has no trainable parameter")
        changing = {} if self.plain else self._changing_buffers(example)
        statistics = {name: value for name, value in changing.items() if value.is_floating_point()}
        # A whole number cannot be averaged, so a counter starts afresh in every call.
        self._counters = [name for name in changing if name not in statistics]
        self.layout = Layout(*({name: value.shape for name, value in part.items()} for part in (trainable, statistics)))
        self.initial = torch.cat([value.detach().flatten() for value in (trainable | statistics).values()])

    def __call__(self, tensors: dict[str, Tensor], x: Tensor) -> Tensor:
        """The outputs. Afterwards `tensors` holds the running statistics as this call left them."""
        tensors |= {name: self.module.get_buffer(name).clone() for name in self._counters}
        return self.outputs_in(functional_call(self.module, tensors, (self._inputs(x),)))

    def seeded(self, rng: np.random.Generator, device: torch.device) -> AbstractContextManager[object]:
        return seeded_globally(rng, device, self._generators)

    def _inputs(self, x: Tensor) -> Tensor:
        return x.long() if self._takes_ids else x

    def outputs_in(self, returned: Any) -> Tensor:
        """Of a tuple, a mapping or an output object: what is named `logits`, or else the first that fits."""
        if isinstance(returned, Tensor):
            return returned[:, None] if returned.dim() == 1 and self._output_shape == (1,) else returned
        members = vars(returned) if is_dataclass(returned) else returned
        named = members.get("logits") if isinstance(members, Mapping) else getattr(returned, "logits", None)
        if isinstance(named, Tensor):
            return named
        for member in (
            members.values() if isinstance(members, Mapping) else members if isinstance(members, tuple | list) else ()
        ):
            if isinstance(member, Tensor) and self.outputs_in(member).shape[1:] == self._output_shape:
                return self.outputs_in(member)
        raise InputError(
            f"model {self._name} returned a {type(returned).__name__} that holds no outputs of shape "
            f"{self._output_shape} for each sample: return the logits, a tuple with them, or an object with `logits`"
        )

    @torch.no_grad()
    def _try_on(self, example: Tensor) -> None:
        try:
            outputs = self.outputs_in(self.module.eval()(self._inputs(example).clone()))
        except (RuntimeError, IndexError) as error:
            wants_ids = example.is_floating_point() and not self._takes_ids and "indices" in str(error)
            if wants_ids and (example % 1 == 0).all():
                self._takes_ids = True
                return self._try_on(example)
            hint = " It needs token ids: give the data set tokens: true" if wants_ids else ""
            hint += "" if example.is_floating_point() else " The samples are token ids, which need an embedding"
            raise InputError(
                f"model {self._name} cannot take samples of shape {tuple(example.shape[1:])}: {error}.{hint}"
            ) from None
        if outputs.shape != (expected := (len(example), *self._output_shape)):
            raise InputError(
                f"model {self._name} gives logits of shape {tuple(outputs.shape)} for {len(example)} samples, "
                f"where the task needs {expected}"
            )

    @torch.no_grad()
    def _changing_buffers(self, example: Tensor) -> dict[str, Tensor]:
        """Two equal training passes show which buffers change, and whether anything else is remembered."""
        buffers, passes = dict(self.module.train().named_buffers()), []
        for _ in range(2):
            copies = {name: value.clone() for name, value in buffers.items()}
            copies |= {name: value.clone() for name, value in self.module.named_parameters() if value.requires_grad}
            with self.seeded(stream(0, "trial pass"), _CPU):
                outputs = self.outputs_in(functional_call(self.module, copies, (self._inputs(example).clone(),)))
            passes.append((outputs, _attributes(self.module)))
        self._require_no_hidden_memory(*passes)
        tracked = {
            f"{prefix}.{name}".lstrip(".")
            for prefix, layer in self.module.named_modules()
            if layer.training and getattr(layer, "track_running_stats", False)
            for name, _ in layer.named_buffers()
        }
        return {name: value for name, value in buffers.items() if name in tracked or not _same(value, copies[name])}

    def _require_no_hidden_memory(self, *passes: tuple[Tensor, dict[str, Any]]) -> None:
        (first, before), (second, after) = passes
        changed = [name for name, value in after.items() if _differs(value, before.get(name))]
        where = f" (in {', '.join(changed)})" if changed else ""
        advice = "Each actor would hold its own. Keep state in a floating-point buffer, and draw from torch's generator"
        if not _same(first, second):
            raise InputError(f"model {self._name} has state or randomness that cannot be seeded{where}. {advice}")
        if changed:
            logging.getLogger("fl_core").warning(f"model {self._name} keeps state{where}. {advice}")


def _attributes(module: nn.Module) -> dict[str, Any]:
    return {
        f"{path}.{key}".lstrip("."): value
        for path, layer in module.named_modules()
        for key, value in vars(layer).items()
    }


def _differs(value: Any, earlier: Any) -> bool:
    return isinstance(value, int | float) and value != earlier


def _same(first: Tensor, second: Tensor) -> bool:
    return first.shape == second.shape and torch.allclose(first, second, rtol=0, atol=0, equal_nan=True)
