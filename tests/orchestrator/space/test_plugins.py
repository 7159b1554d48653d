"""Plug-ins, as a search space uses them. The manual's examples have a test of their own."""

import importlib
import re
import sys
from pathlib import Path

import pytest

from fl_core import InputError
from fl_core.ground.local_imports import local_sources
from fl_core.ground.plugins import Plugin, use_plugins
from fl_core.ground.registry import unregister

HEADER = "from fl_core import *\n"
RULE = f"""{HEADER}
@register("mine")
class Mine(Rule):
    def combine(self, updates, context):
        return updates.median
"""
OTHERS = f"""{HEADER}
from fl_core.pieces.attacks.reverse import Reverse
from fl_core.material.data.digits import Digits
from fl_core.material.models.mlp import Mlp

for parent in (Reverse, Digits, Mlp):
    register("other")(type(parent.__name__, (parent,), {{"__module__": __name__}}))
"""
USING_THE_RULE = [
    {"defense": "mine"},
    {"defense": {"name": "robust_tailor", "pool": ["krum", "mine"]}},
    {"defense": {"name": "lfr", "rule": {"name": "mine", "pre": "nnm"}}},
    {"attack": {"name": "attack_tailor", "pool": "mine"}},
]
USING_THE_OTHERS = [{"attack": {"name": "other", "epsilon": 1}}, {"model": "other"}, {"public_dataset": "other"}]
SPACE = {"plugins": ["rule.py", "others.py"], "grid": [*USING_THE_RULE, *USING_THE_OTHERS, {"defense": "krum"}]}


@pytest.fixture(autouse=True)
def plugin_files(in_an_empty_folder_without_ray):
    Path("rule.py").write_text(RULE)
    Path("others.py").write_text(OTHERS)


@pytest.mark.parametrize(("file", "changed"), [("rule.py", [0, 1, 2, 3]), ("others.py", [4, 5, 6])])
def test_editing_a_plugin_changes_the_ids_that_use_it_and_no_others(ids, file, changed):
    before = ids(SPACE)
    Path(file).write_text(Path(file).read_text() + "EDITED = True\n")
    assert [index for index, run_id in enumerate(ids(SPACE)) if run_id != before[index]] == changed
    assert before[-1:] == ids("base: {defense: krum}")


def test_moving_a_plugin_or_saving_it_on_windows_changes_no_id(ids):
    before = ids({"plugins": "rule.py", "base": {"defense": "mine"}})
    Path("moved").mkdir()
    Path("moved/renamed.py").write_text(RULE, encoding="utf-8-sig", newline="\r\n")
    Path("moved/space.yaml").write_text("plugins: renamed.py\nbase: {defense: mine}")
    assert ids(Path("moved/space.yaml")) == before


def test_a_plugin_is_gone_from_the_next_space(ids):
    ids(SPACE)
    with pytest.raises(InputError, match="unknown defense 'mine'"):
        ids("base: {defense: mine}")


def test_an_imported_piece_reaches_a_sweep_only_as_a_plugin(ids, monkeypatch, tmp_path, request):
    request.addfinalizer(lambda: (unregister("rule"), sys.modules.pop("rule")))
    monkeypatch.syspath_prepend(tmp_path)
    importlib.import_module("rule")
    with pytest.raises(InputError, match="mine was registered in rule, which workers cannot see"):
        ids("base: {defense: mine}")
    assert ids("plugins: rule.py\nbase: {defense: mine}")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("context):", "context)", "line 5: SyntaxError"),
        (HEADER, "import absent\n", "line 1: ModuleNotFoundError.*PYTHONPATH"),
        ('("mine")', "", r'line 3: register needs a name: write @register\("'),
        ('"mine"', '"krum"', "line 3: .*a defense of that name already exists"),
        ('"mine"', '"My Rule"', "line 3: .*use lower-case letters"),
        ("(Rule)", "", "line 3: .*subclass Rule"),
        ("combine", "aggregate", "line 3: .*it must define combine"),
        ("    def", "    sizes: list[int] = [1]\n    def", "line 3: .*option sizes must be immutable"),
    ],
)
def test_a_broken_plugin_is_bad_input_with_its_line(tailorbench, space_file, right, wrong, message):
    Path("rule.py").write_text(RULE.replace(right, wrong))
    result = tailorbench("run", space_file("plugins: rule.py\nbase: {defense: mine}"))
    assert result.exit_code == 2
    assert re.match(f"error: plug-in .*rule.py, {message}", result.stderr)


def test_a_data_set_that_returns_something_else_is_named(tailorbench, space_file):
    Path("data.py").write_text(f"{HEADER}@register('mine')\nclass Mine(DataSource):\n  def load(*_): return ()")
    result = tailorbench("run", space_file("plugins: data.py\nbase: {dataset: mine}"))
    assert (result.exit_code, result.stderr) == (2, "error: dataset mine must load a Dataset, not tuple\n")


@pytest.mark.parametrize(
    "value",
    [
        "!!python/object/apply:os.mkdir [ran]",
        "!!python/module:marker ''",
        "marker.py",
        "marker.Rule",
        "marker:Rule",
        "\"__import__('marker')\"",
        "{name: npz, path: marker.py}",
    ],
)
@pytest.mark.parametrize("key", ["defense", "dataset"])
def test_nothing_but_plugins_executes_code(tailorbench, space_file, monkeypatch, tmp_path, key, value):
    monkeypatch.syspath_prepend(tmp_path)
    Path("marker.py").write_text("import os; os.mkdir('ran')")
    assert tailorbench("plan", space_file(f"base:\n  {key}: {value}")).exit_code == 2
    assert not Path("ran").exists()
    assert tailorbench("plan", space_file("plugins: marker.py")).exit_code == 0
    assert Path("ran").exists()


@pytest.fixture
def own_modules(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    use_plugins([])
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def test_a_module_on_a_path_that_the_plugin_adds_is_hashed_reloaded_and_checked(cells, own_modules, tmp_path):
    Path("own_helper.py").write_text("try:\n  from ..x import y\nexcept ImportError:\n  VALUE = 1")
    Path("rule.py").write_text(f"import sys; sys.path.append({str(tmp_path)!r})\nimport own_helper\n{RULE}")
    space = "plugins: rule.py\nbase: {defense: mine}"
    (first,), (again,), sent = cells(space), cells(space), Plugin.read(Path("rule.py"))
    Path("own_helper.py").write_text("VALUE = 2")
    assert first.run_id == again.run_id != cells(space)[0].run_id
    assert sys.modules["own_helper"].VALUE == 2
    with pytest.raises(InputError, match="own_helper differs from the one that the sweep began with"):
        use_plugins([sent])


@pytest.mark.parametrize("edited", ["own_lab/__init__.py", "own_lab/rules.py", "own_lab/maths.py", "own_helper.py"])
def test_editing_a_module_that_a_plugin_imports_changes_its_ids(ids, monkeypatch, tmp_path, own_modules, edited):
    modules = {"__init__": "", "rules": "from . import maths", "maths": "import numpy, own_helper", "unused": ""}
    Path("own_lab").mkdir()
    for name, source in modules.items():
        Path(f"own_lab/{name}.py").write_text(source)
    Path("own_helper.py").touch()
    Path("rule.py").write_text(f"from own_lab.rules import maths\n{RULE}")
    monkeypatch.syspath_prepend(tmp_path)
    space = "plugins: rule.py\nbase: {defense: mine}"
    before = ids(space)
    Path("own_lab/unused.py").write_text("EDITED = True")
    assert ids(space) == before
    Path(edited).write_text(Path(edited).read_text() + "\nEDITED = True")
    assert ids(space) != before


def test_installed_packages_are_no_part_of_a_plugins_id():
    assert local_sources("import os.path, torch.nn, absent\nfrom fl_core.pieces.attacks import reverse") == {}


def test_nor_is_a_package_that_was_installed_into_a_folder_on_the_path(tmp_path, monkeypatch):
    files = {"theirs/__init__.py": "", "theirs_too.py": "", "ours.py": "OURS = 1"}
    files["theirs-1.0.dist-info/RECORD"] = "theirs/__init__.py,,\ntheirs_too.py,,\n"
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    assert local_sources("import theirs, theirs_too, ours") == {"ours": "OURS = 1"}


def test_a_plugin_cannot_take_a_built_in_name(ids):
    Path("mine.py").write_text(f'{HEADER}@register("sparse")\nclass Mine(Attack):\n    def craft(self, view): ...\n')
    with pytest.raises(InputError, match="already exists, so rename yours"):
        ids({"plugins": "mine.py"})
