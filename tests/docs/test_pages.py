"""What the manual names exists, and its committed boards are current. `make docs` checks the anchors of links."""

import re

import pytest
import typer
from typer.testing import CliRunner

import fl_core
import fl_core.testing
import orchestrator
from orchestrator.catalogue import pieces
from orchestrator.cli import app
from scripts.blocks import refreshed
from tests.manual import PAGES, ROOT, blocks

COMMANDS = typer.main.get_command(app).commands
PROSE = "".join(re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE) for text in PAGES.values())
EXAMPLES = "".join(block for page in PAGES for block in blocks(page, "python"))
CODE_IN_PROSE = " ".join(re.findall(r"`([^`]+)`", PROSE))


def test_the_committed_boards_are_current():
    assert [page for page, text in PAGES.items() if refreshed(text) != text] == [], "run `python -m scripts.blocks`"


def test_links_lead_to_files_of_the_repository():
    for page, text in PAGES.items():
        folder = ROOT if page == "README.md" else ROOT / "docs"
        assert [file for file in re.findall(r"\]\((?!https:)([^)#]+)", text) if not (folder / file).exists()] == []


def test_the_paths_that_it_names_exist():
    paths = re.findall(r"\b(?:fl_core|orchestrator|scripts|tests|examples)/[\w./-]+", CODE_IN_PROSE)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_options_that_it_names_exist():
    ours = {option for command in COMMANDS.values() for parameter in command.params for option in parameter.opts}
    of_other_programs = {"--device", "--logdir"}
    assert set(re.findall(r"--[a-z][\w-]*", CODE_IN_PROSE)) - ours - of_other_programs == {"--help"}


def test_the_classes_that_it_names_are_public_and_used_in_an_example():
    named = set(re.findall(r"`((?:[A-Z][a-z]+)+)`", PROSE))
    assert named <= set(fl_core.__all__)
    handed = {"Context", "View"}  # a piece gets them as arguments
    assert [name for name in named - handed if not re.search(rf"\b{name}\b", EXAMPLES)] == []


def test_the_methods_to_write_are_the_abstract_ones():
    rows = re.findall(r"^\| `([A-Z]\w+)` \| `(\w+)\(", PAGES["extending.md"], re.MULTILINE)
    assert len(rows) > 5
    for kind, method in rows:
        assert callable(getattr(getattr(fl_core, kind), method))
        assert getattr(fl_core, kind).__abstractmethods__ <= {method}


def test_an_example_calls_every_public_function():
    functions = [name for package in (orchestrator, fl_core, fl_core.testing) for name in package.__all__]
    assert [name for name in functions if name.islower() and f"{name}(" not in EXAMPLES] == []


def test_an_example_shows_every_command():
    examples = "".join(block for page in PAGES for block in blocks(page, "sh"))
    assert [name for name in COMMANDS if f"tailorbench {name}" not in examples] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_no_stray_backslash(name):
    shown = CliRunner().invoke(app, [name, "--help"]).output
    assert "\\" not in shown
    assert name != "audit" or "[default: skewed]" in " ".join(shown.split())


@pytest.mark.parametrize(
    ("piece", "allowed"),
    [("resnet18", "1, 2, 4, 8, 16, 32, 64"), ("backdoor", "a name, auto"), ("gaa", "paper, agreement")],
)
def test_the_catalogue_says_what_an_option_allows(piece, allowed):
    (entry,) = [entry for kind in ("model", "attack", "defense") for entry in pieces(kind) if entry.name == piece]
    assert allowed in [option.allowed for option in entry.options]
