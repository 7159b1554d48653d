"""The manual's Python and commands, as far as they need no cluster. tests/orchestrator/test_manual.py has the rest."""

import runpy

import pytest
import typer

from orchestrator.cli import app
from tests.docs.reader import (  # noqa: F401
    ON_AN_AUDIT,
    ON_SWEEPS,
    ON_THE_DEMO,
    RECIPES,
    WITHOUT_RAY,
    follow,
    needs_the_outside,
    readers_folder,
)
from tests.manual import PAGES, blocks, shell_lines

pytestmark = pytest.mark.usefixtures("readers_folder")

LINES = [(page, words) for page in PAGES for block in blocks(page, "sh") for words in shell_lines(block)]


def test_every_page_with_something_to_run_is_followed():
    runnable = {page for page, words in LINES if "tailorbench" in words and not needs_the_outside(words)}
    runnable |= {page for page in PAGES if blocks(page, "python")}
    assert runnable == {*WITHOUT_RAY, *ON_THE_DEMO, *ON_SWEEPS, *ON_AN_AUDIT}


def test_every_command_is_understood():
    commands = typer.main.get_command(app).commands
    for _, words in LINES:
        if words[0] == "make":
            assert words[1] in RECIPES
        else:
            name, *arguments = words[words.index("tailorbench") + 1 : words.index(">") if ">" in words else None]
            commands[name].make_context(name, arguments)


@pytest.mark.long
@pytest.mark.parametrize("page", WITHOUT_RAY)
def test_without_ray(page):
    follow(page)


@pytest.mark.long
def test_the_example_pieces_keep_their_contracts():
    runpy.run_path("test_mine.py")["test_contracts"]()
