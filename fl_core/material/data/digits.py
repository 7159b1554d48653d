"""The offline default."""

import numpy as np

from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset, DataSource, Files, standardised


@register("digits")
class Digits(DataSource):
    """scikit-learn's 1,797 handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak); every fifth is for testing."""

    def load(self, files: Files) -> Dataset:
        from sklearn.datasets import load_digits  # slow to import, and clients never need it

        digits = load_digits()
        x, y = digits.images[:, None], digits.target
        test = np.arange(len(y)) % 5 == 0
        return standardised(x[~test], y[~test], x[test], y[test])
