import pytest

from fl_core import DataSource
from fl_core.ground.registry import resolve


@pytest.fixture
def table(tmp_path):
    """Saves text or bytes, and returns the data set that reads them. The label defaults to `outcome`."""

    def save(content, path="table.csv", **options):
        (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        return resolve(DataSource, {"name": "table", "path": path, "label": "outcome", **options})

    return save


@pytest.fixture
def load(table, files):
    return lambda content, **options: table(content, **options).load(files)
