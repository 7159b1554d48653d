"""The user's own arrays."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from pydantic import Field

from fl_core.data.base import Dataset, DataSource, Files, standardised
from fl_core.errors import InputError
from fl_core.registry import register

_ARRAYS = ("x_train", "y_train", "x_test", "y_test")
_MAX_BYTES = 16 * 2**30


@register("npz")
class Npz(DataSource):
    """A NumPy file with `x_train`, `y_train`, `x_test` and `y_test`, of up to 16 GiB unpacked.

    Inputs are (N, features), (N, H, W), (N, H, W, C) or (N, C, H, W). Labels are numbers or strings.
    """

    path: str = Field(description="the .npz file")
    standardise: bool = Field(default=True, description="scale each feature or channel by the training set")

    def paths(self) -> tuple[str, ...]:
        return (self.path,)

    def load(self, files: Files) -> Dataset:
        path = files.find(self.path)
        try:
            x_train, y_train, x_test, y_test = _read(path)
            y_train, y_test = _class_numbers(y_train, y_test)
            build = standardised if self.standardise else Dataset
            return build(_channels_first(x_train), y_train, _channels_first(x_test), y_test)
        except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path}: {error}") from None


def _read(path: Path) -> list[np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_BYTES:
        raise InputError(f"it unpacks to {size / 2**30:.1f} GiB, and the limit is {_MAX_BYTES // 2**30} GiB")
    with np.load(path, allow_pickle=False) as arrays:
        stored = {name.lower(): name for name in arrays.files}
        if missing := [name for name in _ARRAYS if name not in stored]:
            raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays.files) or 'nothing'}")
        return [arrays[stored[name]] for name in _ARRAYS]


def _class_numbers(*halves: np.ndarray) -> list[np.ndarray]:
    """Labels such as 1..C, ±1 or words become 0..C−1, in sorted order."""
    labels = [y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y for y in halves]
    if any(y.ndim != 1 for y in labels):
        raise InputError(f"labels have shapes {[y.shape for y in halves]}: give one label per sample, not one-hot")
    classes = np.unique(np.concatenate(labels))
    if classes.dtype.kind == "f" and not (np.isfinite(classes).all() and (classes % 1 == 0).all()):
        raise InputError("labels must be classes, but some are fractions or not finite")
    return [np.searchsorted(classes, y) for y in labels]


def _channels_first(x: np.ndarray) -> np.ndarray:
    if x.ndim == 3:
        return x[:, None]
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1] else x
