"""The manual's YAML blocks are planned and its Python blocks are run."""

import subprocess
import sys
from pathlib import Path

import pytest

from fl_core import run_trial
from fl_core.ground.registry import unregister
from fl_core.testing import check_attack
from orchestrator.space.document import parse_document
from orchestrator.space.plan import Planner
from orchestrator.space.space import Sections, load_space
from tests.manual import FILES, PAGES, blocks, write_files
from tests.stand_ins import write_stand_ins

NEED_RESULTS = {"analysis.md", "results-format.md"}  # their Python is run beside the code that it shows
SCRIPTS = {
    page: scripts
    for page in PAGES.keys() - NEED_RESULTS - {"own-data.md"}
    if (scripts := [block for block in blocks(page, "python") if block not in FILES.values()])
}
SPACES = {
    f"{page} {number}": block
    for page in sorted(PAGES.keys() - {"own-data.md"})
    for number, block in enumerate(blocks(page, "yaml"), start=1)
}


@pytest.fixture(autouse=True)
def in_a_folder_with_the_manuals_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write_files(tmp_path)
    yield
    for module in (Path(name).stem for name in FILES):
        unregister(module)
        sys.modules.pop(module, None)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_stand_ins(tmp_path_factory.mktemp("data"))


def cells_of(block, data, **overrides):
    document = parse_document(block, "the block")
    if document.keys().isdisjoint(Sections.model_fields):
        document = {"base": document}
    space = load_space(document, overrides)
    if space.search:  # one corner of its ranges
        over = space.search.over.items()
        space = space.with_base({key: values[0] if isinstance(values, list) else values.low for key, values in over})
    return Planner.for_space(space, data).cells(space)


@pytest.mark.parametrize("name", SPACES)
def test_yaml_plans(name, data):
    assert {cell.planned.infeasible for cell in cells_of(SPACES[name], data)} == {None}


@pytest.mark.parametrize("page", sorted(SCRIPTS))
def test_python_runs(page):
    namespace = {}
    for script in SCRIPTS[page]:
        exec(script, namespace)


def test_the_example_rule_withstands_what_ruins_the_mean(data):
    cells = cells_of(SPACES["extending.md 1"], data, seed=0, rounds=30, attack={"name": "reverse", "epsilon": 100})
    _, alone, in_a_pool = (run_trial(cell.settings) for cell in cells)
    assert alone.final_accuracy > 0.7
    assert any(row["times_chosen"] for row in in_a_pool.choices if row["action"] == "drop_longest(pre=[nnm])")


def test_the_example_attack_model_and_data_set_train_together(data):
    (cell,) = cells_of(SPACES["extending.md 2"], data, rounds=30)
    check_attack(cell.settings.attack)
    assert run_trial(cell.settings).final_accuracy > 0.8


def test_the_example_poison_and_figures_run_together(data):
    (cell,) = cells_of(SPACES["extending.md 3"], data, rounds=50)
    check_attack(cell.settings.attack)
    result = run_trial(cell.settings)
    assert 0.3 < result.history("confidence")[50] < result.final_accuracy
    assert result.history("longest_update")[50] >= 0.999


@pytest.mark.parametrize("name", ["training.md 1", "training.md 2"])
def test_the_examples_of_training_run(name, data):
    assert {run_trial(cell.settings).status for cell in cells_of(SPACES[name], data, rounds=2)} == {"completed"}


def test_an_author_runs_the_contract_as_the_manual_says():
    done = subprocess.run([sys.executable, "-m", "pytest", "test_my_rule.py"], capture_output=True, text=True)
    assert done.returncode == 0 and "1 passed" in done.stdout, done.stdout
