"""Makes the CIFAR-10 subset of the reference results: `python -m scripts.cifar10_subset DATA_FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from torchvision.datasets import CIFAR10


def first_of_each_class(images: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.sort(np.concatenate([np.flatnonzero(labels == label)[:count] for label in np.unique(labels)]))
    return images[rows], labels[rows].astype(np.uint8)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    arrays: dict[str, Any] = {}
    for part, count in (("train", 800), ("test", 200)):
        whole = CIFAR10(folder, train=part == "train", download=True)
        arrays[f"x_{part}"], arrays[f"y_{part}"] = first_of_each_class(whole.data, np.array(whole.targets), count)
    np.savez_compressed(folder / "cifar10_subset.npz", **arrays)
