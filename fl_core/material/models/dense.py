"""Backpropagation by hand, on the CPU, for any `Sequential` of linear layers and ReLUs.

On models this small autograd's bookkeeping costs more than the matrix products, and it cannot write a
gradient straight into the round's stack. NumPy's stacked `matmul` makes one BLAS call for each client, so no
bit depends on which clients are computed together. This file must not import torch: client actors run without it.
"""

import numpy as np


class Dense:
    """The layers' weights and biases lie one after another in a flat vector, as torch orders them."""

    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes = shapes

    def logits(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):  # overflow is how a run diverges, and is found by its results
            return self._activations(self._layers(parameters), x.reshape(len(x), -1))[-1]

    def write_gradients(self, parameters: np.ndarray, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> None:
        """For labels `y` of shape (k, batch): each batch's gradient of the mean cross-entropy, into `(k, d)` rows."""
        layers, gradients = self._layers(parameters), self._layers(rows)
        with np.errstate(all="ignore"):
            *inputs, delta = self._activations(layers, x.reshape(*y.shape, -1))
            delta -= delta.max(axis=2, keepdims=True)
            np.exp(delta, out=delta)
            delta /= delta.sum(axis=2, keepdims=True)
            delta.reshape(y.size, -1)[np.arange(y.size), y.ravel()] -= 1
            delta /= y.shape[1]
            for index in reversed(range(len(layers))):
                np.matmul(delta.mT, inputs[index], out=gradients[index][0])
                delta.sum(axis=1, out=gradients[index][1])
                if index:
                    delta = delta @ layers[index][0]
                    delta *= inputs[index] > 0

    def _layers(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """Views of the weights and biases along the last axis."""
        layers, start = [], 0
        for outputs, inputs in self._shapes:
            middle = start + outputs * inputs
            weight = flat[..., start:middle].reshape(*flat.shape[:-1], outputs, inputs)
            start = middle + outputs
            layers.append((weight, flat[..., middle:start]))
        return layers

    @staticmethod
    def _activations(layers: list[tuple[np.ndarray, np.ndarray]], x: np.ndarray) -> list[np.ndarray]:
        """Each layer's input, then the logits."""
        values = [x]
        for index, (weight, bias) in enumerate(layers):
            if index:
                np.maximum(values[-1], 0, out=values[-1])
            # BLAS would transpose the weights again for each client.
            values.append(values[-1] @ (weight.T.copy() if x.ndim == 3 else weight.T))
            values[-1] += bias
        return values
