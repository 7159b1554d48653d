import pytest

from fl_core import DataSource, Files
from fl_core.ground.registry import resolve


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path, relative_to=None)


@pytest.fixture
def source():
    return lambda name, path, **options: resolve(DataSource, {"name": name, "path": path, **options})
