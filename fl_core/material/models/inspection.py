"""Trial passes through a new module, which find out how to run it, or why it cannot give a right result."""

import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from numbers import Number
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fl_core.ground.errors import InputError
from fl_core.ground.seeding import seeded_globally
from fl_core.ground.streams import stream
from fl_core.material.models.base import Model, Problem
from fl_core.material.models.runner import Runner, attributes, same
from fl_core.material.tasks.base import Task
from fl_core.material.tasks.classification import Classification
from fl_core.material.tasks.next_token import NextToken
from fl_core.material.tasks.regression import Regression

_CPU = torch.device("cpu")


class Inspection:
    """Builds the model and tries it on `example`, two real inputs. The result is `runner`.

    `corrections` names each way in which it is now computed differently than by the first release.
    """

    def __init__(
        self, model: Model, task: Task, problem: Problem, example: Tensor, seed: int, device: torch.device
    ) -> None:
        with seeded_globally(stream(seed, "initialisation"), _CPU):
            module = model.build_for(problem)
            if not isinstance(module, nn.Module):
                raise InputError(f"model {model.name} must build an nn.Module, not {type(module).__name__}")
            self.runner = runner = Runner(
                model.name, module, problem.output_shape, task.has_classes and problem.output_shape == (2,)
            )
            self.corrections: set[str] = set()
            self._first_pass(example)  # a lazy layer draws its weights here
        self._x = example[[0, 1, 0, 1]]  # another size, which upsets whatever is kept from the batch before
        self._start = {name: value.detach().clone() for name, value in runner.find_tensors().items()}
        self._require_own_parameters()
        statistics, idle = (set(), set()) if runner.plain else self._what_training_changes()
        self._require_fit_for(task, problem)
        self._reset(False)
        module.to(device)
        runner.share(statistics, idle)
        del self._start

    def is_stateless(self) -> bool:
        """Whether tensors can stand in for its own. Checkpointing and hooks on parameters see through that."""
        runner, layout, gradients = self.runner, self.runner.layout, []
        start = runner.initial
        moved, x = start * 1.1 + 0.001, self._x.to(start.device)
        try:
            for standing_in in (False, True):
                runner.load(start if standing_in else moved, training=True)
                own = runner.trainable()
                given = {name: value.clone().requires_grad_(name in own) for name, value in layout.split(moved).items()}
                with torch.enable_grad(), runner.seeded(stream(0, "trial pass"), start.device):
                    (1000 * runner(x, given if standing_in else None).sin().sum()).backward()
                gradients.append([(given if standing_in else own)[name].grad for name in own])
            torch.testing.assert_close(*gradients, equal_nan=True)
        except (RuntimeError, AssertionError, TypeError):
            return False
        return True

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"model {self.runner.name} {cause}")

    @torch.no_grad()
    def _first_pass(self, example: Tensor) -> None:
        runner = self.runner
        try:
            runner.module.eval()
            outputs = runner.candidates(runner.inputs(example))
        except (RuntimeError, IndexError) as error:
            wants_ids = example.is_floating_point() and runner.input_type != torch.long and "indices" in str(error)
            if wants_ids and (example % 1 == 0).all():
                runner.input_type = torch.long
                return self._first_pass(example)
            hint = " It needs token ids: give the data set tokens: true" if wants_ids else ""
            hint += "" if example.is_floating_point() else " The samples are token ids, which need an embedding"
            raise self._refusal(f"cannot take samples of shape {tuple(example.shape[1:])}: {error}.{hint}") from None
        trained = [each for each in runner.module.parameters() if each.requires_grad]
        if any(each.dtype != torch.float32 for each in (next(iter(outputs.values())), *trained)):
            self.corrections.add("precision")

    def _require_own_parameters(self) -> None:
        if not (trainable := self.runner.trainable()):
            raise self._refusal("has no trainable parameter")
        owners: dict[int, str] = {}
        for name, value in trainable.items():
            if value.is_complex():
                raise self._refusal(f"has the complex parameter {name}: hold its two parts as real numbers")
            if value.numel() and (owner := owners.setdefault(value.data_ptr(), name)) != name:
                raise self._refusal(f"has {owner} and {name} in the same memory: tie weights by using one Parameter")

    def _reset(self, training: bool, values: Mapping[str, Tensor] | None = None) -> None:
        """Not every buffer can be written to, so only those that have changed are."""
        own = self.runner.find_tensors()
        stale = {
            name: value for name, value in self._start.items() if own[name].requires_grad or not same(own[name], value)
        }
        self.runner.put(stale | dict(values or {}), training=training)

    def _pass(
        self, training: bool, values: Mapping[str, Tensor] | None = None, x: Tensor | None = None
    ) -> list[Tensor]:
        """All that could be the logits, without gradients."""
        self._reset(training, values)
        with torch.no_grad(), self.runner.seeded(stream(0, "trial pass"), _CPU):
            return list(self.runner.candidates(self.runner.inputs(self._x if x is None else x)).values())

    def _full_pass(self, training: bool, position: int = 0) -> tuple[Tensor, set[str]]:
        """One of the candidates for the logits, and the parameters that its gradient reaches."""
        runner = self.runner
        self._reset(training)
        with torch.enable_grad(), runner.seeded(stream(0, "trial pass"), _CPU):
            key, outputs = list(runner.candidates(x := runner.inputs(self._x)).items())[position]
            if not same(x.detach(), runner.inputs(self._x).detach()):
                self.corrections.add("overwritten_inputs")
            if not position and "aux" in str(key).lower():
                raise self._refusal(f"returns {key!r} first: name its main output `logits`")
            if outputs.requires_grad:
                outputs.sum().backward()
        return outputs.detach(), {name for name, value in runner.trainable().items() if value.grad is not None}

    def _what_training_changes(self) -> tuple[set[str], set[str]]:
        """The tensors that are shared as running statistics, and the counters that need not be."""
        runner, before = self.runner, _memory(self.runner.module)
        try:
            self._require_no_hidden_memory()
        except RuntimeError as error:
            changed = ", ".join(_differing(before, _memory(runner.module)))
            kept = f". It keeps state from pass to pass in {changed}" if changed else ""
            raise self._refusal(f"fails when it is trained: {str(error).rstrip('.')}{kept}") from None
        tracked, idle = set(), set()
        for prefix, layer in runner.module.named_modules():
            if layer.training and getattr(layer, "track_running_stats", False):
                own = {name for name, _ in layer.named_buffers(prefix)}
                tracked |= own
                if getattr(layer, "momentum", None) is not None:
                    idle |= {name for name in own if name.endswith("num_batches_tracked")}
        trainable, changed_at_first = runner.trainable(), self._changed(self._start)
        plain = {name for name, value in runner.module.named_buffers() if value.is_floating_point()}
        plain &= tracked | changed_at_first
        # A constraint on the weights, such as `max_norm`, shows only where they are large.
        large = {name: 10 * self._start[name] + 0.01 for name in trainable}
        with suppress(ValueError, RuntimeError):  # a module may well object to those
            self._pass(True, large)
        changing = tracked | changed_at_first | self._changed(self._start | large)
        if changing - idle - plain:
            self.corrections.add("changing_tensors")
        self._require_clear_logits()
        return changing - idle - trainable.keys(), idle & self._start.keys()

    def _changed(self, given: Mapping[str, Tensor]) -> set[str]:
        own = self.runner.find_tensors()
        if made := own.keys() - given.keys():
            raise self._refusal(f"makes {min(made)} only in training: make it when the module is built")
        return {name for name, value in own.items() if not same(value.detach(), given[name])}

    def _require_no_hidden_memory(self) -> None:
        """Two rounds of equal passes must give the same outputs, and leave the same attributes."""
        results, memories = [], []
        for _ in range(2):
            results.append((self._pass(False)[0], self._training_pass()))
            memories.append(_memory(self.runner.module))
        advice = "Each actor would hold its own. Keep state in a buffer, and draw from torch's generator"
        if changed := _differing(*memories):
            raise self._refusal(f"keeps state outside its buffers (in {', '.join(changed)}). {advice}")
        if not all(map(same, *results)):
            raise self._refusal(f"has state or randomness that cannot be seeded. {advice}")

    def _training_pass(self) -> Tensor:
        runner = self.runner
        with warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            outputs, reached = self._full_pass(True)
        # A reentrant checkpoint passes on no gradient unless one of its inputs needs one.
        cut_off = any("None of the inputs have requires_grad" in str(each.message) for each in said)
        if cut_off and (missed := runner.trainable().keys() - reached):
            if runner.input_needs_gradient or not runner.inputs(self._x).is_floating_point():
                raise self._refusal(f"gives {min(missed)} no gradient: give its checkpoint use_reentrant=False")
            runner.input_needs_gradient = True
            self.corrections.add("checkpoint")
            return self._training_pass()
        if not reached:
            raise self._refusal("gives outputs that no gradient can pass, as after detach, no_grad or argmax")
        return outputs

    def _require_clear_logits(self) -> None:
        """Among several tensors of their shape the first is taken, unless it is plainly not the model's answer."""
        counts = {training: len(self._pass(training)) for training in (True, False)}
        if max(counts.values()) == 1:
            return
        reached = {mode: [self._full_pass(mode, each)[1] for each in range(count)] for mode, count in counts.items()}
        if any(each > own[0] for own in reached.values() for each in own) or reached[False][0] - reached[True][0]:
            raise self._refusal(
                "returns several tensors with the shape of the logits, and the first is not its final answer: "
                "return the logits first, or under the name `logits`"
            )

    def _require_fit_for(self, task: Task, problem: Problem) -> None:
        loss = type(task).loss
        if loss in (Classification.loss, NextToken.loss):
            for training, mode in ((True, "training"), (False, "evaluation")):
                if self._stays_within(0, 1, training):
                    raise self._refusal(
                        f"returns probabilities in {mode}, as a softmax or a sigmoid at its end does. The loss would "
                        "apply a softmax to them again: return the logits, or their log_softmax"
                    )
        if loss is Regression.loss and problem.negative_targets and self._stays_within(0, np.inf, True):
            raise self._refusal(
                "never answers below zero, as after a sigmoid, a softplus or a ReLU. Some targets are negative "
                "(the built-in data sets standardise them): end it with a linear layer"
            )
        if loss is NextToken.loss:
            other = self._x.clone()
            other[:, -1] = (other[:, -1] + 1) % problem.output_shape[-1]
            first, second = (self._pass(False, x=x)[0][:, :-1].float() for x in (self._x, other))
            if (first - second).abs().max() > 1e-4 * first.abs().max():
                raise self._refusal("reads ahead, so it sees the token that it is to predict: give it a causal mask")

    def _stays_within(self, low: float, high: float, training: bool) -> bool:
        """Whatever the weights are. A model without such a bound leaves it at the first few that are tried."""
        for values in self._ever_wilder():
            outputs = self._pass(training, values)[0]
            if ((outputs < low) | (outputs > high)).any():
                return False
        return True

    def _ever_wilder(self) -> Iterator[dict[str, Tensor]]:
        yield {}
        generator, start = torch.Generator().manual_seed(0), self._start
        for scale, _ in product((0.03, 0.3, 3, 30), range(5)):
            noise = {name: torch.randn(start[name].shape, generator=generator) for name in self.runner.trainable()}
            for sign in (scale, -scale):
                yield {name: start[name] + sign * value for name, value in noise.items()}


def _memory(module: nn.Module) -> dict[str, Any]:
    return {name: _summary(value, 3) for name, value in attributes(module).items()}


def _summary(value: Any, depth: int) -> Any:
    """A copy that is good enough to show a change."""
    if isinstance(value, Tensor):
        return repr((value.shape, value.detach().sum().item()))
    if isinstance(value, np.ndarray):
        return hash(value.tobytes())
    if isinstance(value, Number | str):
        return repr(value)
    if isinstance(value, Mapping | list | tuple | set | deque):
        members = value.values() if isinstance(value, Mapping) else value
        return [_summary(each, depth - 1) for each in members] if depth else len(value)
    return _summary(vars(value), depth - 1) if depth and hasattr(value, "__dict__") and not callable(value) else None


def _differing(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    return [name for name, value in after.items() if value != before.get(name)]
