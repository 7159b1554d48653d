"""Backpropagation by hand, on the CPU, for any `Sequential` of linear layers and ReLUs.

On models this small autograd's bookkeeping costs more than the matrix products, and it cannot write a
gradient straight into the round's stack. NumPy's stacked `matmul` makes one BLAS call for each client, so no
bit depends on which clients are computed together. This file must not import torch: client actors run without it.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

_Layer = tuple[np.ndarray, np.ndarray]

_SAMPLES_IN_A_RUN = 64  # beyond this, their inner products cost more than moving the first layer's weights
_VALUES_AT_ONCE = 1_000_000  # of clients' samples, so that they stay in the cache for the backward pass


class Dense:
    """The layers' weights and biases lie one after another in a flat vector, as torch orders them.

    The loss is the cross-entropy for whole-numbered labels, and the squared error for others.
    Overflow is how a run diverges, and is found by its results, so NumPy's warnings are off.
    """

    def __init__(self, shapes: list[tuple[int, ...]]) -> None:
        self._shapes = shapes
        self._first_size = shapes[0][0] * (shapes[0][1] + 1)

    @np.errstate(all="ignore")
    def logits(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        values = x.reshape(len(x), -1)
        for index, (weight, bias) in enumerate(_layers(parameters, self._shapes)):
            values = (np.maximum(values, 0, out=values) if index else values) @ weight.T
            values += bias
        return values

    @np.errstate(all="ignore")
    def write_gradients(self, parameters: np.ndarray, x: np.ndarray, y: np.ndarray, rows: np.ndarray) -> None:
        """For labels `y` of shape (k, batch): each batch's gradient of the mean loss, into `(k, d)` rows."""
        self._write_run(parameters, 0.0, x, y, [y.shape[1]], rows)

    @np.errstate(all="ignore")
    def write_updates(
        self,
        parameters: np.ndarray,
        lr: float,
        x: np.ndarray,
        y: np.ndarray,
        batches: Sequence[np.ndarray],
        rows: np.ndarray,
    ) -> None:
        """Let k clients take plain gradient steps, and write the sum of each one's gradients into its row.

        `parameters` are `(d,)`, or each client's own. `batches` has for each step a `(k, batch)` array of indices into
        the samples `x` and `y`.
        """
        for number, run in enumerate(self._runs(batches)):
            indices, sizes = np.concatenate(run, axis=1), [batch.shape[1] for batch in run]
            together = max(_VALUES_AT_ONCE // (indices.shape[1] * self._shapes[0][1]), 1)
            for start in range(0, len(rows), together):
                own, so_far = indices[start : start + together], rows[start : start + together]
                given = parameters if parameters.ndim == 1 else parameters[start : start + together]
                if not number:
                    self._write_run(given, lr, x.take(own, axis=0), y[own], sizes, so_far)
                    continue
                further = np.empty_like(so_far)
                self._write_run(_moved(given, lr, so_far), lr, x.take(own, axis=0), y[own], sizes, further)
                so_far += further

    @np.errstate(all="ignore")
    def along(
        self, start: np.ndarray, slope: float, rows: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]:
        """For trying many models `start + slope * weights @ rows` on the same samples.

        The result takes the weights and a batch of indices. It gives the logits, and each row's inner product with the
        gradient. The first layer's outputs are linear in the weights, so each row passes through it only once.
        """
        x, cut = x.reshape(len(x), -1), self._first_size
        at_start, of_rows = (self._first_outputs(each, x).mT.copy() for each in (start, rows))
        upper_rows = rows[:, cut:].copy()

        @np.errstate(all="ignore")
        def at(weights: np.ndarray, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            steps, of_batch = (slope * weights).astype(rows.dtype), of_rows.take(batch, axis=1).reshape(len(rows), -1)
            upper = start[cut:] + steps @ upper_rows
            outputs = (at_start[batch] + (steps @ of_batch).reshape(len(batch), -1)).T
            gradient = np.empty_like(upper)
            errors = self._backward(upper, outputs[None], y[batch][None], gradient[None])[0]
            return self._forward(upper, outputs)[1].T, of_batch @ errors.T.ravel() + upper_rows @ gradient

        return at

    def _runs(self, batches: Sequence[np.ndarray]) -> Iterator[Sequence[np.ndarray]]:
        """Steps in a row that hold few samples between them."""
        start, samples = 0, 0
        for index, batch in enumerate(batches):
            if samples and samples + batch.shape[1] > min(_SAMPLES_IN_A_RUN, self._shapes[0][0]):
                yield batches[start:index]
                start, samples = index, 0
            samples += batch.shape[1]
        yield batches[start:]

    def _write_run(
        self, parameters: np.ndarray, lr: float, x: np.ndarray, y: np.ndarray, sizes: list[int], rows: np.ndarray
    ) -> None:
        """Steps on consecutive batches of `sizes`, from `(d,)` parameters or from each client's own.

        The first layer holds most of the weights, and is never moved. A step on samples x with errors δ would lower
        its output for a later sample z by lr·δ·(x·z + 1), so the samples' inner products stand in for it.
        """
        x, cut = x.reshape(*y.shape, -1), self._first_size
        outputs, upper = self._first_outputs(parameters, x), parameters[..., cut:]
        errors = self._backward(upper, outputs[..., : sizes[0]], y[:, : sizes[0]], rows[:, cut:])
        if len(sizes) > 1:
            effects, gradient = lr * (x @ x.mT + 1), np.empty_like(rows[:, cut:])
            for start, end in pairwise(accumulate(sizes)):
                now = outputs[..., start:end] - errors @ effects[:, :start, start:end]
                latest = self._backward(_moved(upper, lr, rows[:, cut:]), now, y[:, start:end], gradient)
                errors = np.concatenate([errors, latest], axis=2)
                rows[:, cut:] += gradient
        _write_layer(errors, x, *_layers(rows, self._shapes[:1]))

    def _first_outputs(self, parameters: np.ndarray, x: np.ndarray) -> np.ndarray:
        """With a column for each sample."""
        ((weight, bias),) = _layers(parameters, self._shapes[:1])
        outputs: np.ndarray = weight @ x.mT
        outputs += bias[..., None]
        return outputs

    def _forward(self, upper: np.ndarray, outputs: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """From the first layer's `outputs`: each later layer's inputs, and the last one's outputs."""
        inputs = []
        for weight, bias in _layers(upper, self._shapes[1:]):
            inputs.append(np.maximum(outputs, 0))
            outputs = weight @ inputs[-1]
            outputs += bias[..., None]
        return inputs, outputs

    def _backward(self, upper: np.ndarray, outputs: np.ndarray, y: np.ndarray, gradients: np.ndarray) -> np.ndarray:
        """From the first layer's `outputs`: write the later layers' gradients, and return the errors at `outputs`."""
        layers, (inputs, outputs) = _layers(upper, self._shapes[1:]), self._forward(upper, outputs)
        if y.dtype.kind == "f":
            errors = 2 * (outputs - y[:, None])
        else:
            errors = np.exp(outputs - outputs.max(axis=1, keepdims=True))
            errors /= errors.sum(axis=1, keepdims=True)
            errors[np.arange(len(y))[:, None], y, np.arange(y.shape[1])] -= 1
        errors /= y.shape[1]
        for (weight, _), target in zip(layers[::-1], _layers(gradients, self._shapes[1:])[::-1], strict=True):
            _write_layer(errors, inputs[-1].mT, target)
            errors = weight.mT @ errors
            errors *= inputs.pop() > 0
        return errors


def _layers(flat: np.ndarray, shapes: list[tuple[int, ...]]) -> list[_Layer]:
    """Views of the weights and biases along the last axis."""
    layers, start = [], 0
    for outputs, inputs in shapes:
        middle = start + outputs * inputs
        weight = flat[..., start:middle].reshape(*flat.shape[:-1], outputs, inputs)
        start = middle + outputs
        layers.append((weight, flat[..., middle:start]))
    return layers


def _write_layer(errors: np.ndarray, inputs: np.ndarray, gradient: _Layer) -> None:
    np.matmul(errors, inputs, out=gradient[0])
    np.matmul(errors, np.ones(errors.shape[2], errors.dtype), out=gradient[1])


def _moved(parameters: np.ndarray, lr: float, updates: np.ndarray) -> np.ndarray:
    moved = updates * -lr
    moved += parameters
    return moved
