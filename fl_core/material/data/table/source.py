"""The data set `table`."""

import numpy as np
from pydantic import Field

from fl_core.ground.errors import InputError
from fl_core.ground.registry import register
from fl_core.material.data.base import Dataset, DataSource, Files
from fl_core.material.data.table import _loading
from fl_core.material.data.table._options import TableOptions


@register("table")
class Table(TableOptions):
    """A CSV, TSV (also gzipped) or Parquet file of numbers, categories and text, of up to 1 GiB unpacked.

    Scaling, categories and the vocabulary are fitted on the training rows only.
    """

    # Declared again, or pydantic would take the property `Component.label` for its default.
    label: str = Field(description="the column that holds the class")

    def load(self, files: Files) -> Dataset:
        return _loading.load(self, files)

    def load_labelled(self, files: Files) -> tuple[np.ndarray, np.ndarray]:
        raise InputError(f"public_dataset = {self.label} is not allowed: a table only serves a dataset that is a table")

    def load_foreign(self, other: DataSource, files: Files) -> tuple[np.ndarray, np.ndarray]:
        """Every row of `other`, with this table's column kinds, scaling, vocabulary and class numbers."""
        if not isinstance(other, Table):
            raise InputError(f"public_dataset = {other.label} is not allowed: for a table, it must be another table")
        return _loading.load_foreign(self, other, files)
