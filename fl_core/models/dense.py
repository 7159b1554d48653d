"""Backpropagation by hand for any `Sequential` of linear layers and ReLUs.

On models this small autograd's bookkeeping costs more than the matrix products, and it cannot write a
gradient straight into the round's stack.
"""

import torch
from torch import Tensor, nn


def is_dense(module: nn.Module) -> bool:
    """Whether `module` is Flatten, Linear, (ReLU, Linear)..., all trainable, with biases and no hooks."""
    if type(module) is not nn.Sequential or len(module) < 2 or len(module) % 2:
        return False
    kinds = [nn.Flatten, *[nn.Linear, nn.ReLU] * (len(module) // 2)][:-1]
    return (
        [type(layer) for layer in module] == kinds
        and (module[0].start_dim, module[0].end_dim) == (1, -1)
        and sum(parameter.requires_grad for parameter in module.parameters()) == len(module)
        and not any(
            layer._forward_hooks or layer._forward_pre_hooks or layer._backward_hooks
            for layer in module.modules()
        )
    )


def activations(parameters: list[Tensor], x: Tensor) -> list[Tensor]:
    """Each layer's input, then the logits. `parameters` alternates weights and biases."""
    values = [x.flatten(1)]
    for index in range(0, len(parameters), 2):
        if index:
            values[-1].relu_()
        values.append(torch.addmm(parameters[index + 1], values[-1], parameters[index].T))
    return values


def write_gradient(parameters: list[Tensor], x: Tensor, y: Tensor, gradients: list[Tensor]) -> None:
    """Write the gradient of the mean cross-entropy into `gradients`, which are shaped like `parameters`."""
    *inputs, logits = activations(parameters, x)
    delta = logits.softmax(dim=1).scatter_add_(1, y[:, None], logits.new_full((len(y), 1), -1.0)).div_(len(y))
    for layer in reversed(range(len(inputs))):
        torch.mm(delta.T, inputs[layer], out=gradients[2 * layer])
        torch.sum(delta, dim=0, out=gradients[2 * layer + 1])
        if layer:
            delta = torch.ops.aten.threshold_backward.default(delta @ parameters[2 * layer], inputs[layer], 0)
