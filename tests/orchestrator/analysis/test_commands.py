import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from typer import Typer
from typer.testing import CliRunner

from fl_core.ground.errors import InputError
from orchestrator.commands import analysis


def invoke(*arguments):
    app = Typer()
    for command in (analysis.status, analysis.table, analysis.plot, analysis.report):
        app.command()(command)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_status_gives_counts_reasons_and_checkpoints(sweep):
    done = sweep.add(variant="A", keys=["lr"])
    sweep.add(variant="B", keys=["lr"])
    sweep.add(seed=1, status="failed", run={"error": "Traceback\n  in f\nValueError: [/bold] \x1b[2Jbad\n"})
    sweep.add(defense="krum", status="infeasible", run={"error": "krum needs n >= 7"})
    unfinished = sweep.add(seed=2, status="missing")
    for run_id in (done, unfinished):
        sweep.folder.write(f"checkpoints/{run_id}.npz", b"")
    sweep.open()
    text = invoke("status", sweep.path).stdout
    assert "1 of 3 feasible cells done: 1 completed, 1 failed, 1 infeasible, 1 missing" in text
    assert "ValueError: [/bold]  [2Jbad\n    mean against none, seed=1" in text
    assert "Traceback" not in text
    assert "krum needs n >= 7\n    krum against none" in text
    assert re.findall(r"run (\w+)", text.partition("checkpoint")[2]) == [unfinished]


def test_status_of_many_cells_is_short_unless_all_are_asked_for(sweep):
    sweep.seeds(*[0] * 25, status="infeasible")
    sweep.open()
    assert "and 15 more" in invoke("status", sweep.path).stdout
    assert invoke("status", sweep.path, "--all").stdout.count("seed=") == 25


def test_a_damaged_file_is_named_by_every_command(sweep):
    run_id = sweep.add()
    sweep.open()
    (sweep.path / "rounds" / f"{run_id}.parquet").write_bytes(b"cut")
    for command in ("status", "table", "plot", "report"):
        assert f"{run_id}.parquet is damaged" in invoke(command, sweep.path).output
    assert f"{run_id}.parquet is damaged" in (sweep.path / "report.html").read_text("utf-8")


def test_a_folder_with_only_a_search(sweep):
    sweep.add(planned=False, run={"origin": "search"})
    sweep.add(seed=1, planned=False, status="failed", run={"origin": "search", "error": "Oops"})
    sweep.open()
    assert "Failed runs of a search (1):\n  Oops" in invoke("status", sweep.path).stdout
    assert "2 run(s) of a search" in invoke("table", sweep.path).stdout
    assert "nothing to draw" in invoke("plot", sweep.path).output
    assert Path(invoke("report", sweep.path).stdout.strip()).is_file()


def test_table_options_and_out(sweep, tmp_path):
    for mu in (0, 0.5, 0.9):
        sweep.add(1 - mu, mu=mu)
    sweep.open()
    out = tmp_path / "paper" / "table.csv"
    options = ["--columns", "mu", "--where", "mu=0.0", "--where", "mu=.5", "--format", "csv", "--out", out]
    invoke("table", sweep.path, *options)
    assert [line.split(",")[1] for line in out.read_text().splitlines()] == ["mu", "0", "0.5", "worst case"]
    assert list(out.parent.iterdir()) == [out]
    with pytest.raises(InputError, match="write KEY=VALUE"):
        invoke("table", sweep.path, "--where", "krum")
    with pytest.raises(InputError, match="could not write"):
        invoke("table", sweep.path, "--out", out.parent)


def test_report_stands_alone_and_keeps_names_as_text(sweep):
    name = "<script>alert('{{ 7 * 7 }}')</script>"
    space = {"name": name, "base": {"lr": 1e-05}, "grid": {"variant": [{"label": "no"}], "seed": [0, 1]}}
    sweep.add(variant=name, keys=["lr"], attack=name)
    sweep.add(seed=1, status="failed", run={"error": f"Error: {name}"})
    sweep.open(name=name, space=space, sources={name: name})
    invoke("report", sweep.path)
    page = (sweep.path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^#].*?)"', page)} == {"data:"}
    assert all(text in unescape(page) for text in ("image/png", f"Error: {name}", "torch 2.6.0", "90.0"))
    assert YAML(typ="safe").load(unescape(re.search('id="space">(.*?)</pre>', page, re.S)[1])) == space


@pytest.mark.long
def test_status_and_table_import_nothing_heavy(sweep):
    sweep.seeds(0.8, 0.9)
    sweep.open()
    script = (
        "import sys; from orchestrator.commands.analysis import status, table; "
        "status(sys.argv[1]); table(sys.argv[1]); "
        "print([name for name in ('torch', 'ray', 'pandas', 'matplotlib', 'scipy.stats') if name in sys.modules])"
    )
    output = subprocess.run([sys.executable, "-c", script, sweep.path], capture_output=True, check=True).stdout
    assert output.splitlines()[-1] == b"[]"
