"""The tutorial's notebook is run by a real kernel, on loopback."""

import json
import os

import pytest

from tests.manual import ROOT
from tests.orchestrator.faults.processes import BIN, Process


@pytest.mark.slow
@pytest.mark.ray
def test_the_notebook_audits_its_own_rule_and_prints_a_table(tmp_path):
    (tmp_path / "tutorial.ipynb").write_bytes((ROOT / "examples" / "tutorial.ipynb").read_bytes())
    process = Process(
        [BIN / "jupyter-execute", "--inplace", "--timeout=900", "tutorial.ipynb"],
        tmp_path / "log",
        PATH=f"{BIN}:{os.environ['PATH']}",
    )
    try:
        process.ends_with(0)
    finally:
        process.kill()
    cells = json.loads((tmp_path / "tutorial.ipynb").read_text("utf-8"))["cells"]
    printed = "".join(line for cell in cells for output in cell.get("outputs", ()) for line in output.get("text", ()))
    assert r"\label{tab:first}" in printed and "attack_success_rate: " in printed
    assert json.loads(next(tmp_path.rglob("audit.json")).read_text())["defense"] == "median_clip"
