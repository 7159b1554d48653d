"""Training on the CPU for a `Sequential` of layers that we know, which leaves us free to arrange its arithmetic.

Images keep their channels last in memory, pooling comes before ReLU, and a wide linear layer is never moved between
local steps. Autograd does the rest. Dropout draws the masks that torch's own layer would.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from fl_core.material.data.samples import Samples
from fl_core.material.models.base import has_hooks
from fl_core.material.models.cnn import FirstConv
from fl_core.material.updates import Layout

_WITH_WEIGHTS = (nn.Linear, nn.Conv2d, FirstConv)
_WITHOUT = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU, nn.Dropout, nn.Flatten, nn.MaxPool2d, nn.AvgPool2d)
_WIDE = 50_000  # weights

Step = tuple[Samples, int]
"""A batch, and the seed of its dropout."""


def is_chain(module: nn.Module) -> bool:
    """Whether all its layers are known, unaltered and trainable, and none shares its weights."""
    own = [parameter for _, layer in _layers(module) for parameter in layer.parameters()]
    return (
        type(module) is nn.Sequential
        and all(type(layer) in (*_WITH_WEIGHTS, *_WITHOUT) for _, layer in _layers(module))
        and not any("forward" in vars(layer) for layer in module.modules())
        and len(own) == sum(parameter.requires_grad for parameter in module.parameters())
        and all(name.endswith((".weight", ".bias")) for name, _ in module.named_parameters())
        and not has_hooks(module)
    )


class Chain:
    def __init__(self, module: nn.Module, layout: Layout) -> None:
        self._layers, self._layout = list(_layers(module)), layout
        for index in range(len(self._layers) - 1):
            pair = self._layers[index : index + 2]
            if [type(layer) for _, layer in pair] == [nn.ReLU, nn.MaxPool2d]:  # the same function, on fewer values
                self._layers[index : index + 2] = pair[::-1]

    def write_update(
        self,
        parameters: Tensor,
        lr: float,
        steps: Sequence[Step],
        loss: Callable[[Tensor, Samples], Tensor],
        row: Tensor,
    ) -> None:
        """The sum of one client's gradients over plain steps."""
        start, sums = self._layout.split(parameters), self._layout.split(row)
        samples = sum(len(batch) for batch, _ in steps) if len(steps) > 1 else 0
        wide = {
            name: _WideLayer(start.pop(f"{name}.weight"), lr)
            for name, layer in self._layers
            if isinstance(layer, nn.Linear) and layer.weight.numel() >= _WIDE and 2 * samples <= min(layer.weight.shape)
        }
        for number, (batch, seed) in enumerate(steps):
            moved = {name: torch.add(each, sums[name], alpha=-lr) for name, each in start.items()} if number else start
            leaves = {name: each.detach().requires_grad_() for name, each in moved.items()}
            with torch.enable_grad():
                value = loss(self._forward(leaves, wide, batch.x, torch.Generator().manual_seed(seed)), batch)
                gradients = torch.autograd.grad(value, [*leaves.values(), *(each.outputs for each in wide.values())])
            for name, gradient in zip(leaves, gradients, strict=False):
                sums[name].add_(gradient) if number else sums[name].copy_(gradient)
            for layer, errors in zip(wide.values(), gradients[len(leaves) :], strict=True):
                layer.step(errors)
        for name, layer in wide.items():
            layer.write_gradient(sums[f"{name}.weight"])

    def _forward(
        self, tensors: dict[str, Tensor], wide: dict[str, "_WideLayer"], x: Tensor, generator: torch.Generator
    ) -> Tensor:
        for name, layer in self._layers:
            bias = tensors.get(f"{name}.bias")
            if isinstance(layer, nn.Linear):
                x = wide[name](x, bias) if name in wide else linear(x, tensors[f"{name}.weight"], bias)
            elif isinstance(layer, nn.Conv2d):
                if x.dim() == 4 and x.stride(1) != 1:
                    x = x.clone(memory_format=torch.channels_last)
                x = layer._conv_forward(x, tensors[f"{name}.weight"], bias)
            elif isinstance(layer, nn.Dropout):
                x = _dropped(x, layer.p, generator)
            else:  # never in place, which would overwrite a wide layer's outputs
                x = x.relu() if isinstance(layer, nn.ReLU) else layer.forward(x)
        return x


class _WideLayer:
    """A linear layer whose weights outnumber by far the inputs and errors that it meets in a client's steps.

    Those steps move it by −lr·errorsᵀ·inputs, so it keeps the two factors and multiplies them once, at the end.
    """

    def __init__(self, weight: Tensor, lr: float) -> None:
        self._weight, self._lr = weight, lr
        self._inputs, self._errors = weight.new_empty((0, weight.shape[1])), weight.new_empty((0, weight.shape[0]))

    def __call__(self, x: Tensor, bias: Tensor | None) -> Tensor:
        self._latest, self.outputs = x.detach(), linear(x, self._weight, bias)
        if len(self._errors):
            self.outputs = torch.sub(self.outputs, linear(x, self._inputs) @ self._errors, alpha=self._lr)
        return self.outputs.requires_grad_()

    def step(self, errors: Tensor) -> None:
        self._inputs = torch.cat([self._inputs, self._latest.reshape(-1, self._inputs.shape[1])])
        self._errors = torch.cat([self._errors, errors.reshape(-1, self._errors.shape[1])])

    @np.errstate(all="ignore")
    def write_gradient(self, target: Tensor) -> None:
        """By NumPy's BLAS, whose bits do not depend on where in memory the row begins."""
        np.matmul(self._errors.numpy().T, self._inputs.numpy(), out=target.numpy())


def _dropped(x: Tensor, share: float, generator: torch.Generator) -> Tensor:
    if share in (0, 1):
        return x * (1 - share)
    mask = x.new_empty(x.shape).bernoulli_(1 - share, generator=generator)
    return x * torch.div(mask, 1 - share, out=torch.empty_like(x, requires_grad=False))


def _layers(module: nn.Module, name: str = "") -> Iterator[tuple[str, nn.Module]]:
    """In the order in which they run. `named_children` would skip a layer that stands twice."""
    if type(module) is not nn.Sequential:
        yield name, module
        return
    for key, layer in module._modules.items():
        assert layer is not None
        yield from _layers(layer, f"{name}.{key}".lstrip("."))
