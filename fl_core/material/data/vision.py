"""MNIST, Fashion-MNIST and CIFAR-10, in torchvision's layout. Reading never writes to the folder."""

import gzip
import struct
import zlib
from math import prod
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset, DataSource, Files, standardised

_IDX_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


class _Vision(DataSource):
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

    def load(self, files: Files) -> Dataset:
        paths = [files.data_dir / self.torchvision_name / "raw" / name for name in _IDX_FILES]
        for path in paths:
            if not path.exists() and not path.with_suffix(".gz").exists():
                self._fetch(files, path.with_suffix(".gz"))
        x_train, y_train, x_test, y_test = map(_read_idx, paths)
        return standardised(x_train[:, None], y_train, x_test[:, None], y_test)


@register("fashion_mnist", "fmnist")
class FashionMnist(Mnist):
    """70,000 pictures of clothes of 28 × 28 pixels (Xiao, Rasul and Vollgraf, 2017)."""

    torchvision_name: ClassVar[str] = "FashionMNIST"


@register("cifar10")
class Cifar10(_Vision):
    """60,000 colour pictures of 32 × 32 pixels (Krizhevsky, 2009)."""

    torchvision_name: ClassVar[str] = "CIFAR10"

    def load(self, files: Files) -> Dataset:
        folder = files.data_dir / "cifar-10-batches-py"
        if files.download or not folder.is_dir():
            self._fetch(files, folder)
        try:  # torchvision checks each file's MD5 sum before it unpickles it
            halves = [self._torchvision(files, train=train) for train in (True, False)]
        except RuntimeError:
            raise InputError(f"dataset cifar10: {folder} is incomplete or damaged. Pass --download") from None
        arrays = [array for half in halves for array in (half.data.transpose(0, 3, 1, 2), np.array(half.targets))]
        return standardised(*arrays)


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
