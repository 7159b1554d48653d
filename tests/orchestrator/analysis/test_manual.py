import re
from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs" / "analysis.md"


def test_the_manuals_python_examples_run(sweep, tmp_path, monkeypatch, capsys):
    sweep.seeds(0.5, 0.7, defense="krum", attack="attack_tailor")
    sweep.open()
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    assert len(examples) == 4
    for example in examples:
        exec(example, {})
    assert capsys.readouterr().out.count("attack_tailor") >= 2
    assert all(Path(name).is_file() for name in ("table.tex", "loss.pdf", "results/quickstart/report.html"))
