"""Random changes to a batch of images."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

_SHIFT = 4


def augmented(images: Tensor, rng: np.random.Generator) -> Tensor:
    """The usual CIFAR augmentation: shift each image by up to 4 pixels, and mirror half of them."""
    height, width = images.shape[2:]
    padded = pad(images, (_SHIFT,) * 4)
    corners = rng.integers(2 * _SHIFT + 1, size=(len(images), 2)).tolist()
    crops = [
        image[:, top : top + height, left : left + width] for image, (top, left) in zip(padded, corners, strict=True)
    ]
    mirrored = rng.random(len(images)) < 0.5
    return torch.stack([crop.flip(2) if mirror else crop for crop, mirror in zip(crops, mirrored, strict=True)])
