import sys

import pytest
from typer.testing import CliRunner

from orchestrator.cli import app
from orchestrator.space.plan import Planner
from orchestrator.space.space import load_space


@pytest.fixture(autouse=True)
def in_an_empty_folder_without_ray(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        pytest.fail("Ray was about to start")

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TAILORBENCH_DATA", raising=False)
    monkeypatch.setattr("orchestrator.launch.ray_cluster", refuse)
    if "ray" in sys.modules:  # other tests may have left the shared cluster connected
        monkeypatch.setattr("ray.is_initialized", lambda: False)


@pytest.fixture
def space_file(tmp_path):
    def write(content):
        path = tmp_path / "space.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def cells(space_file):
    """The cells of a space that is given as a file's content, a path or a mapping."""

    def plan(source, overrides=None):
        space = load_space(space_file(source) if isinstance(source, str | bytes) else source, overrides)
        return Planner.for_space(space).cells(space)

    return plan


@pytest.fixture
def ids(cells):
    return lambda *arguments: [cell.run_id for cell in cells(*arguments)]


@pytest.fixture
def tailorbench():
    """An exception that the command does not handle, which a user would see as a traceback, fails the test."""
    return lambda *arguments: CliRunner().invoke(
        app, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"}
    )
