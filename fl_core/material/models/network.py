"""A model and its task, as a pure function of one flat parameter vector."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from math import prod

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import grad, vmap

from fl_core.ground.seeding import torch_seed
from fl_core.ground.streams import stream
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Model, Problem, is_dense, weight_shapes
from fl_core.material.models.chain import Chain, Step, is_chain
from fl_core.material.models.cuda import Replay, is_replayable, repeatable
from fl_core.material.models.dense import Dense
from fl_core.material.models.functional import Functional
from fl_core.material.tasks.base import IGNORED, Task
from fl_core.material.tasks.classification import Classification

# In one pass over a large set, which bounds the memory for activations.
_MOST_SAMPLES, _MOST_OUTPUTS = 500, 25_000_000
# Only torch's own allocator for CUDA raises `OutOfMemoryError`; the driver, cuBLAS, cuDNN and the CPU's do not.
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|ALLOCATION_FAILED|can.t allocate memory|not enough memory")


@dataclass(frozen=True)
class Answers:
    """What a model makes of some samples. Targets that count for nothing are left out."""

    loss: float
    predictions: Tensor
    targets: Tensor
    outputs: Tensor | None
    """None where there is one for each token, which would fill the memory."""


class Network:
    """Outputs, losses and gradients at any parameters. It holds no training state of its own."""

    def __init__(
        self, model: Model, task: Task, problem: Problem, example: Tensor, seed: int, device: torch.device
    ) -> None:
        self._function = Functional(model, problem, example, seed)
        self.module = self._function.module.to(device)
        self.task, self.problem, self.layout = task, problem, self._function.layout
        self.device, self.classes = device, problem.output_shape[-1]
        self.device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        self.initial = self._function.initial.to(device)
        self._seed = seed
        self.corrections: frozenset[str] = frozenset()
        self._chunk = min(max(_MOST_OUTPUTS // prod(problem.output_shape), 1), _MOST_SAMPLES)
        by_hand = device.type == "cpu" and type(task) is Classification and is_dense(self.module)
        self._dense = Dense(weight_shapes(self.module)) if by_hand else None
        chained = device.type == "cpu" and not by_hand and is_chain(self.module)
        self._chain = Chain(self.module, self.layout) if chained else None
        replayed = device.type == "cuda" and type(task) is Classification and is_replayable(self.module)
        self._replay = Replay() if replayed else None
        self._vectorise = device.type == "cuda" and not self.layout.has_statistics

    @property
    def dense(self) -> Dense | None:
        """The same arithmetic in NumPy, where the model and the task allow it."""
        return self._dense

    @torch.no_grad()
    def logits(self, parameters: Tensor, x: Tensor) -> Tensor:
        """The model's outputs, with dropout off."""
        if self._dense:
            return torch.from_numpy(self._dense.logits(parameters.numpy(), x.numpy()))
        self.module.eval()
        tensors = self._tensors(parameters)
        with repeatable(self.device), self._function.seeded(stream(self._seed, "evaluation"), self.device):
            return torch.cat([self._function(tensors, chunk) for chunk in x.split(self._chunk)])

    def loss(self, parameters: Tensor, samples: Samples) -> float:
        """The task's mean loss; inf where it is not a number, so that it never wins a comparison."""
        if len(self.problem.output_shape) > 1:
            loss = self.answers(parameters, samples).loss
        else:
            loss = float(self.task.loss(self.logits(parameters, samples.x), self._targets(samples)))
        return np.inf if np.isnan(loss) else loss

    def answers(self, parameters: Tensor, samples: Samples) -> Answers:
        """The loss, the predictions and the targets."""
        if len(self.problem.output_shape) == 1:
            outputs, targets = self.logits(parameters, samples.x), self._targets(samples)
            return Answers(float(self.task.loss(outputs, targets)), self.task.predict(outputs), targets, outputs)
        loss, predictions = 0.0, []
        for chunk, share in self._chunks(samples):
            outputs = self.logits(parameters, chunk.x)
            loss += share * float(self.task.loss(outputs, self._targets(chunk)))
            predictions.append(self.task.predict(outputs))
        targets = self._targets(samples)
        return Answers(loss, torch.cat(predictions)[targets != IGNORED], targets[targets != IGNORED], None)

    def gradient(self, parameters: Tensor, samples: Samples) -> Tensor:
        """The gradient of `loss` on a set of any size, with dropout off. It is zero on running statistics."""
        total, row = torch.zeros_like(parameters), torch.empty_like(parameters)
        for chunk, share in self._chunks(samples):
            x, y = chunk.x, chunk.y
            if self._dense:
                self._dense.write_gradients(parameters.numpy(), x.numpy(), y.numpy()[None], row.numpy()[None])
            elif self._replay:
                row = self._replay(self._batched_gradients, parameters, x[None], y[None])[0]
            else:
                self.module.eval()
                self._write_by_autograd(parameters, x, y, stream(self._seed, "evaluation"), row)
            total.add_(row, alpha=share)
        return total

    def input_gradient(self, parameters: Tensor, samples: Samples) -> Tensor:
        """The gradient of `loss` with respect to the inputs, with dropout off."""
        self.module.eval()
        x = samples.x.detach().requires_grad_()
        with torch.enable_grad(), repeatable(self.device):
            with self._function.seeded(stream(self._seed, "evaluation"), self.device):
                loss = self._batch_loss(self._tensors(parameters), x, samples.y)
            return torch.autograd.grad(loss, x)[0]

    def write_gradients(
        self, parameters: Tensor, batches: Samples, rng_of: Callable[[int], np.random.Generator], rows: Tensor
    ) -> None:
        """Cut `batches` into equal parts, one for each of the `(k, d)` rows, and write their training gradients.

        A running statistic gets the amount by which the pass lowered it. `rng_of(row)` seeds dropout. On the CPU no
        bit depends on which batches are computed together.
        """
        x, y = batches.x.unflatten(0, (len(rows), -1)), batches.y.view(len(rows), -1)
        if self._dense:
            self._dense.write_gradients(parameters.numpy(), x.numpy(), y.numpy(), rows.numpy())
            return
        if self._chain:
            self.write_updates(parameters, 0.0, 1, lambda _: batches, rng_of, rows)
            return
        if self._replay:
            rows.copy_(self._replay(self._batched_gradients, parameters, x, y))
            return
        self.module.train()
        if y.shape[1] == 1 and self._normalises_batches():  # torch refuses; twice the sample has the same statistics
            x, y = x.repeat_interleave(2, dim=1), y.repeat_interleave(2, dim=1)
        if self._vectorise and len(rows) > 1:
            try:
                with self._function.seeded(rng_of(0), self.device):
                    self._batched_gradients(parameters, x, y, rows)
                return
            except RuntimeError as error:  # vmap cannot trace every module; the loop below reports any real fault
                if isinstance(error, torch.OutOfMemoryError) or _OUT_OF_MEMORY.search(str(error)):
                    raise
                self._vectorise = False
        for index, row in enumerate(rows):
            self._write_by_autograd(parameters, x[index], y[index], rng_of(index), row)

    @property
    def joins_steps(self) -> bool:
        """Whether it has `write_updates`, which is faster than a gradient at a time."""
        return bool(self._dense or self._chain)

    def write_updates(
        self,
        parameters: Tensor,
        lr: float,
        steps: int,
        batches: Callable[[int], Samples],
        rng_of: Callable[[int], np.random.Generator],
        rows: Tensor,
    ) -> None:
        """As `write_gradients`, but the sum over plain steps. It holds `batches(step)` of all steps at once."""
        if self._dense:
            drawn = list(map(batches, range(steps)))
            x, y = torch.cat([each.x for each in drawn]).numpy(), torch.cat([each.y for each in drawn]).numpy()
            parts = np.split(np.arange(len(y)), np.cumsum(list(map(len, drawn[:-1])), dtype=int))
            planned = [part.reshape(len(rows), -1) for part in parts]
            self._dense.write_updates(parameters.numpy(), lr, x, y, planned, rows.numpy())
            return
        assert self._chain
        each_clients: list[list[Step]] = [[] for _ in rows]
        for step in range(steps):  # in this order, since a batch may be drawn from the same generator as a seed
            for index, batch in enumerate(batches(step).split(len(rows))):
                each_clients[index].append((batch, torch_seed(rng_of(index))))
        for own, row in zip(each_clients, rows, strict=True):
            self._chain.write_update(parameters, lr, own, self._loss_of, row)

    def module_at(self, parameters: Tensor) -> nn.Module:
        """A copy of the module that holds these parameters, ready for evaluation."""
        module = deepcopy(self.module)
        own = dict(module.named_parameters()) | dict(module.named_buffers())
        for name, value in self.layout.split(parameters).items():
            own[name].data.copy_(value)
        return module.eval()

    def _write_by_autograd(
        self, parameters: Tensor, x: Tensor, y: Tensor, rng: np.random.Generator, row: Tensor
    ) -> None:
        tensors, targets = self._tensors(parameters), self.layout.split(row)
        leaves = {each.name: tensors[each.name].detach().requires_grad_() for each in self.layout if each.trainable}
        tensors |= leaves
        with torch.enable_grad(), repeatable(self.device), self._function.seeded(rng, self.device):
            loss = self._batch_loss(tensors, x, y)
            gradients = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        for name, gradient in zip(leaves, gradients, strict=True):
            targets[name].copy_(gradient)
        for segment in self.layout:
            if not segment.trainable:
                row[segment.slice] = parameters[segment.slice] - tensors[segment.name].detach().flatten()

    def _batched_gradients(self, parameters: Tensor, x: Tensor, y: Tensor, rows: Tensor | None = None) -> Tensor:
        def loss(tensors: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
            return self._batch_loss(dict(tensors), x, y)

        with repeatable(self.device):
            gradients = vmap(grad(loss), in_dims=(None, 0, 0), randomness="different")(self._tensors(parameters), x, y)
        return torch.cat([gradient.reshape(len(x), -1) for gradient in gradients.values()], dim=1, out=rows)

    def _batch_loss(self, tensors: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
        return self.task.loss(self._function(tensors, x), self._targets(Samples(x, y)))

    def _loss_of(self, outputs: Tensor, samples: Samples) -> Tensor:
        return self.task.loss(self._function.outputs_in(outputs), self._targets(samples))

    def _targets(self, samples: Samples) -> Tensor:
        return self.task.targets(samples, self.problem.padding)

    def _tensors(self, parameters: Tensor) -> dict[str, Tensor]:
        """A copy for a module that may write to them, as BatchNorm and an embedding with `max_norm` do."""
        views = self.layout.split(parameters)
        return views if self._function.plain else {name: view.clone() for name, view in views.items()}

    def _chunks(self, samples: Samples) -> Iterator[tuple[Samples, float]]:
        """Each with its share of the targets."""
        chunks = list(map(Samples, samples.x.split(self._chunk), samples.y.split(self._chunk)))
        per_token = len(self.problem.output_shape) > 1
        sizes = [int((self._targets(chunk) != IGNORED).sum()) if per_token else len(chunk) for chunk in chunks]
        return zip(chunks, (size / max(sum(sizes), 1) for size in sizes), strict=True)

    def _normalises_batches(self) -> bool:
        return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in self.module.modules())
