"""The tutorial's notebook is run by a real kernel, on loopback."""

import json
import os

import pytest

from tests.manual import ROOT
from tests.orchestrator.faults.processes import BIN, Process


@pytest.mark.slow
@pytest.mark.ray
def test_the_notebook_tunes_its_own_rule_and_prints_a_table(tmp_path):
    text = (ROOT / "examples" / "tutorial.ipynb").read_text("utf-8")
    notebook = json.loads(text.replace(r"\"rounds\": 100", r"\"rounds\": 4").replace("[0, 1, 2]", "[0]"))
    del notebook["cells"][-1]  # the audit, which test_following.py runs
    (tmp_path / "tutorial.ipynb").write_text(json.dumps(notebook), "utf-8")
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
    assert r"\label{tab:first}" in printed and r"median\_clip" in printed
