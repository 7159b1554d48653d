"""The offline default."""

from typing import ClassVar

import numpy as np

from fl_core.ground.registry import register
from fl_core.material.data.pictures import BuiltInPictures, Halves
from fl_core.material.files import Files


@register("digits")
class Digits(BuiltInPictures):
    """scikit-learn's 1,797 handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak); every fifth is for testing."""

    white: ClassVar[int] = 16

    def halves(self, files: Files) -> Halves:
        from sklearn.datasets import load_digits  # slow to import, and clients never need it

        digits = load_digits()
        x, y = digits.images[:, None], digits.target
        test = np.arange(len(y)) % 5 == 0
        return x[~test], y[~test], x[test], y[test]
