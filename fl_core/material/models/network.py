"""A model as a pure function of one flat parameter vector."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn.functional import cross_entropy

from fl_core.ground.errors import InputError
from fl_core.ground.streams import seeded_torch, stream
from fl_core.material.data.samples import Samples
from fl_core.material.models.base import Model
from fl_core.material.models.cuda import Replay, is_replayable, repeatable
from fl_core.material.models.dense import Dense, is_dense

_CHUNK = 500  # samples in one pass over a large set, which bounds the memory for activations


class Network:
    """Logits and gradients at any parameters. It holds no training state of its own."""

    def __init__(self, model: Model, shape: tuple[int, ...], classes: int, seed: int, device: torch.device) -> None:
        with seeded_torch(stream(seed, "initialisation"), torch.device("cpu")):
            module = model.build(shape, classes)
        _check_module(model, module, shape, classes)
        self.module = module.to(device)
        self.device, self.classes = device, classes
        self.device_name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
        trainable = {name: value for name, value in module.named_parameters() if value.requires_grad}
        self.initial = torch.cat([value.detach().flatten() for value in trainable.values()])
        self._names = list(trainable)
        self._shapes = [value.shape for value in trainable.values()]
        self._sizes = [value.numel() for value in trainable.values()]
        self._dense = Dense(module) if device.type == "cpu" and is_dense(module) else None
        self._replay = Replay() if device.type == "cuda" and is_replayable(module) else None
        self._vectorise = device.type == "cuda"

    @torch.no_grad()
    def logits(self, parameters: Tensor, x: Tensor) -> Tensor:
        if self._dense:
            return torch.from_numpy(self._dense.logits(parameters.numpy(), x.numpy()))
        self.module.eval()
        layers = self._layers(parameters)
        with repeatable(self.device):
            return torch.cat([self._forward(layers, chunk) for chunk in x.split(_CHUNK)])

    def loss(self, parameters: Tensor, samples: Samples) -> float:
        """The mean cross-entropy; inf where it is not a number, so that it never wins a comparison."""
        loss = float(cross_entropy(self.logits(parameters, samples.x), samples.y))
        return np.inf if np.isnan(loss) else loss

    def gradient(self, parameters: Tensor, samples: Samples) -> Tensor:
        """The gradient of `loss` on a set of any size, with dropout off."""
        total, row = torch.zeros_like(parameters), torch.empty_like(parameters)
        for x, y in zip(samples.x.split(_CHUNK), samples.y.split(_CHUNK), strict=True):
            if self._dense:
                self._dense.write_gradients(parameters.numpy(), x.numpy(), y.numpy()[None], row.numpy()[None])
            elif self._replay:
                row = self._replay(self._batched_gradients, parameters, x[None], y[None])[0]
            else:
                self.module.eval()
                self._write_by_autograd(self._layers(parameters), x, y, row)
            total.add_(row, alpha=len(y) / len(samples))
        return total

    def write_gradients(
        self, parameters: Tensor, batches: Samples, rng_of: Callable[[int], np.random.Generator], rows: Tensor
    ) -> None:
        """Cut `batches` into equal parts, one for each of the `(k, d)` rows, and write their training gradients.

        `rng_of(row)` seeds dropout. On the CPU no bit depends on which batches are computed together.
        """
        x, y = batches.x.unflatten(0, (len(rows), -1)), batches.y.view(len(rows), -1)
        if self._dense:
            self._dense.write_gradients(parameters.numpy(), x.numpy(), y.numpy(), rows.numpy())
            return
        if self._replay:
            rows.copy_(self._replay(self._batched_gradients, parameters, x, y))
            return
        self.module.train()
        if self._vectorise and len(rows) > 1:
            try:
                with seeded_torch(rng_of(0), self.device):
                    self._batched_gradients(parameters, x, y, rows)
                return
            except RuntimeError:  # vmap cannot trace every module; the loop below reports any real fault
                self._vectorise = False
        layers = self._layers(parameters)
        for index, row in enumerate(rows):
            with seeded_torch(rng_of(index), self.device):
                self._write_by_autograd(layers, x[index], y[index], row)

    def _write_by_autograd(self, layers: list[Tensor], x: Tensor, y: Tensor, row: Tensor) -> None:
        with torch.enable_grad(), repeatable(self.device):
            leaves = [layer.detach().requires_grad_() for layer in layers]
            gradients = torch.autograd.grad(self._batch_loss(leaves, x, y), leaves, materialize_grads=True)
        for target, gradient in zip(self._layers(row), gradients, strict=True):
            target.copy_(gradient)

    def _batched_gradients(self, parameters: Tensor, x: Tensor, y: Tensor, rows: Tensor | None = None) -> Tensor:
        for_each_batch = vmap(grad(self._batch_loss), in_dims=(None, 0, 0), randomness="different")
        with repeatable(self.device):
            gradients = for_each_batch(self._layers(parameters), x, y)
        return torch.cat([gradient.flatten(1) for gradient in gradients], dim=1, out=rows)

    def _batch_loss(self, layers: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
        return cross_entropy(self._forward(layers, x), y)

    def _forward(self, layers: list[Tensor], x: Tensor) -> Tensor:
        return functional_call(self.module, dict(zip(self._names, layers, strict=True)), (x,))

    def _layers(self, flat: Tensor) -> list[Tensor]:
        pieces = flat.split_with_sizes(self._sizes)
        return [piece.view(shape) for piece, shape in zip(pieces, self._shapes, strict=True)]


def _check_module(model: Model, module: nn.Module, shape: tuple[int, ...], classes: int) -> None:
    for name, layer in module.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) or getattr(layer, "track_running_stats", False):
            raise InputError(
                f"model {model.name}: layer {name!r} ({type(layer).__name__}) uses batch statistics. They are not "
                "part of an update, so they would bypass the defence and differ between clients: use GroupNorm"
            )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"model {model.name} has no trainable parameter")
    try:
        with torch.no_grad():
            produced = tuple(module.eval()(torch.zeros(2, *shape)).shape)
    except RuntimeError as error:
        raise InputError(f"model {model.name} cannot take samples of shape {shape}: {error}") from None
    if produced != (2, classes):
        raise InputError(f"model {model.name} gives logits of shape {produced} for 2 samples of {classes} classes")
