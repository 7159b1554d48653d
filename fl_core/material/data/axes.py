"""Which axis of an array of samples holds the channels. Nothing in a file says so."""

import numpy as np

_ENOUGH_VALUES = 2**21
_FEW_CHANNELS = 16


def channels_first(x: np.ndarray) -> np.ndarray:
    """With the channels on axis 1. A sample of two axes becomes a picture with one channel."""
    if x.ndim < 4:
        return x[:, None] if x.ndim == 3 else x
    *sides, last = x.shape[1:]
    shortest = sides[0] > 4 and (last <= 4 or last < min(sides))
    after_a_square = sides == [sides[0]] * 2 and last != sides[0] > min(last, 4)
    return np.moveaxis(x, -1, 1) if shortest or after_a_square else x


def unit_axis(x: np.ndarray) -> int | None:
    """A later axis than the channels' along which the unit changes, as it does among a series' sensors.

    One scale for all of them would leave some with almost no signal. The dark edge of a picture is not such a case.
    """
    if x.ndim < 4 or (x.dtype == np.uint8 and min(x.shape[-2:]) >= 8):
        return None
    within = (0, *range(2, x.ndim))
    sample = x[:: x.size // _ENOUGH_VALUES + 1].astype(np.float64)
    sample -= sample.mean(within, keepdims=True)
    spread = sample.std(within, keepdims=True)
    sample /= np.where(spread > 0, spread, 1)
    background = (sample == sample.min(within, keepdims=True)) | (sample == sample.max(within, keepdims=True))
    loss, axis = max((_loss(sample, background, axis), axis) for axis in within[1:])
    return axis if loss > (10 if x.shape[-1] == x.shape[-2] else 3) else None  # A square is likelier a picture.


def _loss(sample: np.ndarray, background: np.ndarray, axis: int) -> float:
    """By what factor one scale shrinks the quietest line along `axis`. It counts less where the change is gradual."""
    others = tuple(each for each in range(sample.ndim) if each != axis)
    few = sample.shape[axis] < min(_FEW_CHANNELS, max(sample.shape[2:]))
    live = (np.ptp(sample, others) > 0) & (few | (background.mean(others) < 0.5))
    if not live.any():
        return 1
    means, spreads = sample.mean(others)[live], sample.std(others)[live]
    loud = np.flatnonzero(spreads > sample.std() / 3)
    framed = len(loud) > 2 and np.ptp(loud) < len(loud) and 0 < loud[0] < loud[-1] < len(spreads) - 1
    if framed and sample.shape[-1] == sample.shape[-2]:  # an object on a noisy ground
        return 1
    low, high = np.sort([spreads[:-1], spreads[1:]], axis=0)
    abrupt = ((high > 3 * low) | (np.abs(np.diff(means)) > 3 * high)).any()
    return sample.std() / spreads.min() / (1 if few or abrupt else 10)
