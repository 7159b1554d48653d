import shutil

import pytest

from tests.orchestrator.runtime.rig import FIXTURES


@pytest.fixture
def old(tmp_path):
    """A copy of the committed sweep: its space, and `results` with two cells done and one checkpoint."""
    return shutil.copytree(FIXTURES / "format_1", tmp_path / "old")
