"""Which way imports point, what the light commands load, and the names that outside scripts rely on."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import fl_core
import orchestrator
from orchestrator.cli import app
from orchestrator.store.schema import SCHEMAS
from tests.orchestrator.analysis.conftest import Sweep
from tests.trials import randn

ROOT = Path(__file__).parents[1]
FORBIDDEN = {
    "fl_core": {"ray", "pyarrow", "orchestrator", "search_spaces", "optuna"},
    "search_spaces": {"fl_core", "orchestrator"},
    "orchestrator": set(),
}
COMMANDS = {
    "run": "--out --data-dir --download --set --address --rerun",
    "plan": "--out",
    "search": "--out",
    "status": "",
    "table": "--format",
    "plot": "",
    "report": "",
    "list": "",
}
COLUMNS = {
    "runs": "status error dataset model defense attack clients byzantine mu public_fraction seed rounds lr config "
    "final_accuracy tail_accuracy tail_std worst_class_accuracy seconds train_seconds versions device",
    "rounds": "defense attack seed round test_accuracy test_loss aggregation_error",
    "choices": "round player action probability times_chosen",
    "clients": "round client byzantine_share weight",
    "metrics": "round name value",
}


def imported_by(path):
    """Anywhere in the file, functions included."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def last_line_of(script, *arguments):
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_one_way(package):
    forbidden = FORBIDDEN[package] | {"tests", "benchmarks", "docs", "byzfl"}
    files = list((ROOT / package).rglob("*.py"))
    assert files
    assert [(file, name) for file in files for name in imported_by(file) if name in forbidden] == []


def test_a_trial_runs_where_only_fl_cores_needs_are_installed():
    script = f"""
import sys

class Absent:
    def find_spec(name, path=None, target=None):
        if name in {FORBIDDEN["fl_core"] | {"pandas"}}:
            raise ModuleNotFoundError(name=name)

sys.meta_path.insert(0, Absent)
from fl_core import run_trial
print(run_trial({{"dataset": "digits", "defense": "comed", "rounds": 20, "lr": 0.2}}).final_accuracy)
"""
    assert float(last_line_of(script)) > 0.5


def test_help_status_and_table_load_neither_torch_nor_ray(tmp_path):
    sweep = Sweep(tmp_path)
    sweep.seeds(0.8, 0.9)
    sweep.open()
    script = """
import json, sys
from orchestrator.cli import app
codes = [app(arguments, standalone_mode=False) or 0 for arguments in json.loads(sys.argv[1])]
print(codes, sorted({"torch", "ray"} & sys.modules.keys()))
"""
    calls = [["--help"], ["run", "--help"], ["status", str(tmp_path)], ["table", str(tmp_path)]]
    assert last_line_of(script, json.dumps(calls)) == "[0, 0, 0, 0] []"


def test_the_public_python_names():
    assert {"aggregate", "craft", "run_trial"} <= set(fl_core.__all__)
    assert {"run_sweep", "load_results"} <= set(orchestrator.__all__)
    assert all(callable(getattr(package, name)) for package in (fl_core, orchestrator) for name in package.__all__)
    assert fl_core.aggregate("krum", randn(12, 5), f=2).shape == (5,)
    assert fl_core.craft({"name": "reverse", "epsilon": 0.5}, randn(10, 5), f=2).shape == (2, 5)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_public_commands(command):
    parameters = typer.main.get_command(app).commands[command].params
    assert set(COMMANDS[command].split()) <= {flag for parameter in parameters for flag in parameter.opts}


@pytest.mark.parametrize("table", COLUMNS)
def test_the_public_columns(table):
    assert {"run_id", *COLUMNS[table].split()} <= set(SCHEMAS[table].names)
