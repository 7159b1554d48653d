import csv
import io
import shutil
import subprocess
from html import unescape
from re import findall

import pytest
from markdown import markdown
from markdown_it import MarkdownIt
from rich.cells import cell_len

from orchestrator.analysis.table import make_table

NAMES = [
    "=1+1",
    "@SUM(A1)",
    "-2+3",
    "[bold]a|b[/bold]",
    "*x* _y_ `z` ~~w~~",
    "<b>&amp;</b>",
    "[link](there) ![i](j)",
    r"\input{x} 100% $a^b$ #1 \\",
    '"é" ε ≤ 中文 ą',
    "robust_tailor(pool=[krum, comed, geomed], solver=exact)",
]


@pytest.fixture
def results(sweep):
    for position, name in enumerate(NAMES):
        sweep.add(variant=name, keys=["lr"], lr=position + 1, attack=name)
    return sweep.open()


def test_markdown_shows_names_as_typed_in_aligned_columns(results):
    text = make_table(results)
    page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    assert [unescape(name) for name in findall(r"<tr>\n<td>(.*)</td>", page)] == NAMES
    assert not findall("<(b|a|img|em|code|s)[ >]", page)
    assert len({cell_len(line) for line in text.splitlines() if line.startswith("|")}) == 1
    assert f"| {NAMES[-1]} |" in text
    assert f"robust_tailor [1] is {NAMES[-1]}" in text


def test_the_manuals_reader_of_markdown_also_shows_names_as_text_and_notes_apart(results):
    page = markdown(make_table(results, bold=True), extensions=["tables", "attr_list"])
    assert not findall("<(b|a|img|em|code)[ >]", page)
    caption, *notes = findall("(?s)<p>(.*?)</p>", page)
    assert "Bold" not in caption and sum(note.startswith("Bold") for note in notes) == 1


def test_csv_holds_no_formula(results):
    found = list(csv.DictReader(io.StringIO(make_table(results, format="csv"))))
    names = [f"'{name}" for name in NAMES[:3]] + NAMES[3:]
    assert list(dict.fromkeys(line["defense"] for line in found)) == names


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_latex_compiles_and_fits_the_page(results, tmp_path):
    tables = make_table(results, format="latex", baseline=NAMES[0])
    tables += make_table(results, format="latex", rows="lr", columns="seed")
    # \centerline would hide a table that is too wide.
    preamble = r"\documentclass{article}\usepackage{booktabs}\textwidth=5.5in\renewcommand\centerline[1]{#1}"
    document = "\n".join([preamble, r"\begin{document}", tables, r"\end{document}"])
    (tmp_path / "paper.tex").write_text(document, encoding="ascii")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout
    assert "Float too large" not in done.stdout
