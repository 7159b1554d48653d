"""MNIST, Fashion-MNIST and CIFAR-10, in torchvision's layout. Reading never writes to the folder."""

import gzip
import hashlib
import struct
import zlib
from math import prod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.pictures import BuiltInPictures, Halves
from fl_core.material.files import Files, blaming

_IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_HALVES = ("x_train", "y_train", "x_test", "y_test")
_SUBSET_SHA256 = "7df0d51ac106e316e2eb28e2480bab1c0a81ed348a5b58bd00cf490f25d7d3b5"


class _Vision(BuiltInPictures):
    torchvision_name: ClassVar[str]

    def _torchvision(self, files: Files, **options: bool) -> Any:
        from torchvision import datasets  # slow to import, and seldom needed

        return getattr(datasets, self.torchvision_name)(str(files.data_dir), **options)

    def _fetch(self, files: Files, missing: Path) -> None:
        if not files.download:
            raise InputError(
                f"dataset {self.name}: {missing.absolute()} is missing. Pass --download to fetch it, or point "
                "--data-dir (or TAILORBENCH_DATA) at a folder that holds it in torchvision's layout"
            )
        try:
            self._torchvision(files, download=True)
        except (OSError, RuntimeError) as error:
            raise InputError(f"dataset {self.name}: could not download to {files.data_dir}: {error}") from None


@register("mnist")
class Mnist(_Vision):
    """70,000 handwritten digits of 28 × 28 pixels (LeCun, Cortes and Burges)."""

    torchvision_name: ClassVar[str] = "MNIST"

    def halves(self, files: Files) -> Halves:
        paths = [files.data_dir / self.torchvision_name / "raw" / name for name in _IDX_FILES]
        for path in paths:
            if not path.exists() and not path.with_suffix(".gz").exists():
                self._fetch(files, path.with_suffix(".gz"))
        x_train, y_train, x_test, y_test = map(_read_idx, paths)
        return x_train[:, None], y_train, x_test[:, None], y_test


@register("fashion_mnist", "fmnist")
class FashionMnist(Mnist):
    """70,000 pictures of clothes of 28 × 28 pixels (Xiao, Rasul and Vollgraf, 2017)."""

    torchvision_name: ClassVar[str] = "FashionMNIST"


@register("cifar10")
class Cifar10(_Vision):
    """60,000 colour pictures of 32 × 32 pixels (Krizhevsky, 2009)."""

    torchvision_name: ClassVar[str] = "CIFAR10"

    subset: bool = Field(default=False, description="only the first 800 training and 200 test pictures of each class")

    def halves(self, files: Files) -> Halves:
        x_train, y_train, x_test, y_test = self._subset(files) if self.subset else self._whole(files)
        return x_train.transpose(0, 3, 1, 2), y_train, x_test.transpose(0, 3, 1, 2), y_test

    def _whole(self, files: Files) -> Halves:
        folder = files.data_dir / "cifar-10-batches-py"
        if files.download or not folder.is_dir():
            self._fetch(files, folder)
        try:  # torchvision checks each file's MD5 sum before it unpickles it
            train, test = (self._torchvision(files, train=train) for train in (True, False))
        except RuntimeError:
            raise InputError(f"dataset cifar10: {folder} is incomplete or damaged. Pass --download") from None
        return train.data, np.array(train.targets), test.data, np.array(test.targets)

    def _subset(self, files: Files) -> Halves:
        """From the whole set, or from a file that holds just these pictures."""
        if (path := files.data_dir / "cifar10_subset.npz").exists():
            with blaming(path), np.load(path) as arrays:
                x_train, y_train, x_test, y_test = (arrays.get(name, np.empty(0)) for name in _HALVES)
        else:
            x_train, y_train, x_test, y_test = self._whole(files)
        train, test = _first_of_each_class(y_train, 800), _first_of_each_class(y_test, 200)
        subset = x_train[train], y_train[train].astype(np.uint8), x_test[test], y_test[test].astype(np.uint8)
        if hashlib.sha256(b"".join(each.tobytes() for each in subset)).hexdigest() != _SUBSET_SHA256:
            raise InputError(f"dataset cifar10: {path} does not hold the subset. Delete it, and pass --download")
        return subset


def _first_of_each_class(labels: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([np.flatnonzero(labels == label)[:count] for label in range(10)])


def _read_idx(path: Path) -> np.ndarray:
    packed = not path.exists()
    path = path.with_suffix(".gz") if packed else path
    try:
        content = gzip.decompress(path.read_bytes()) if packed else path.read_bytes()
        magic, dimensions = struct.unpack_from(">3sB", content)
        shape = struct.unpack_from(f">{dimensions}I", content, 4)
        values = np.frombuffer(content, np.uint8, offset=4 + 4 * dimensions)
        if magic != b"\0\0\x08" or len(values) != prod(shape):
            raise ValueError("its header does not describe its content")
    except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Delete it and pass --download") from None
    return values.reshape(shape)
