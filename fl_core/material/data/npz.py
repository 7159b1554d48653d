"""The user's own arrays."""

import filecmp
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset, DataSource, Files, standardise_in_place, standardised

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
        with _blaming(files.find(self.path)) as path:
            x_train, y_train, x_test, y_test = _read(path, _ARRAYS)
            classes, build = _classes(y_train, y_test), standardised if self.standardise else Dataset
            return build(x_train, np.searchsorted(classes, y_train), x_test, np.searchsorted(classes, y_test))

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        with _blaming(files.find(self.path)) as path:
            x, labels = _read(path, _ARRAYS[:2])
            return self._scaled(x, like=x, count=len(labels)), labels

    def load_foreign(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        """Labels are matched with this file's by value. Another npz file is also scaled like this one."""
        path = files.find(self.path)
        with _blaming(path):
            x_train, y_train, y_test = _read(path, ("x_train", "y_train", "y_test"))
        if isinstance(other, Npz):
            with _blaming(files.find(other.path)) as other_path:
                if filecmp.cmp(path, other_path, shallow=False):
                    raise InputError("public_dataset is the main file again: leave it out")
                if other.standardise != self.standardise and "standardise" in other.changed():
                    raise InputError("standardise would have no effect, since it is scaled like the main file")
                x, labels = _read(other_path, _ARRAYS[:2])
                x = self._scaled(x, like=x_train, count=len(labels))
        else:
            x, labels = other.load_labelled(files)
        numbers = {label: number for number, label in enumerate(_classes(y_train, y_test).tolist())}
        if unknown := sorted(set(labels.tolist()) - numbers.keys()):
            raise InputError(f"public_dataset = {other.label} has the label {unknown[0]!r}, which {path} lacks")
        return x, np.array([numbers[label] for label in labels.tolist()])

    def _scaled(self, x: np.ndarray, like: np.ndarray, count: int) -> np.ndarray:
        if x.shape != (count, *like.shape[1:]) or not count:
            raise InputError(f"x_train has shape {x.shape}, but must have {(count or 1, *like.shape[1:])}")
        x = np.array(x, np.float32, order="C")
        if not np.isfinite(x).all():
            raise InputError("x_train holds NaN or infinite values")
        if self.standardise:
            standardise_in_place(np.array(like, np.float32, order="C"), x)
        return x


@contextmanager
def _blaming(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: {error}") from None


def _read(path: Path, names: tuple[str, ...]) -> list[np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    if size > _MAX_BYTES:
        raise InputError(f"it unpacks to {size / 2**30:.1f} GiB, and the limit is {_MAX_BYTES // 2**30} GiB")
    with np.load(path, allow_pickle=False) as arrays:
        stored = {name.lower(): name for name in arrays.files}
        if missing := [name for name in names if name not in stored]:
            raise InputError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays.files) or 'nothing'}")
        return [(_channels_first if name.startswith("x") else _labels)(arrays[stored[name]]) for name in names]


def _labels(y: np.ndarray) -> np.ndarray:
    if y.ndim != 1 and y.shape[1:] != (1,):
        raise InputError(f"labels have shape {y.shape}: give one label per sample, not one-hot")
    if y.dtype.kind == "f" and not (np.isfinite(y).all() and (y % 1 == 0).all()):
        raise InputError("labels must be classes, but some are fractions or not finite")
    return y.ravel()


def _classes(*halves: np.ndarray) -> np.ndarray:
    """Labels such as 1..C, ±1 or words become 0..C−1, in this order."""
    return np.unique(np.concatenate(halves))


def _channels_first(x: np.ndarray) -> np.ndarray:
    if x.ndim == 3:
        return x[:, None]
    return x.transpose(0, 3, 1, 2) if x.ndim == 4 and x.shape[3] <= 4 < x.shape[1] else x
