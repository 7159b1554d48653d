import pytest

from orchestrator import run_sweep
from tests.trials import SMALL

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]

PLUGIN = """
import ctypes, os, sys, time
from fl_core import Rule, register

@register("unruly")
class Unruly(Rule):
    act: str

    def combine(self, updates, context):
        if context.round == 2:
            print("said", self.act, "with key", os.environ.get("AWS_SECRET_ACCESS_KEY"))
            if self.act == "hang":
                time.sleep(1000)
            if self.act == "crash":
                ctypes.string_at(0)
            if self.act == "exit":
                sys.exit(0)
        return updates.mean
"""


def run(folder, acts, **resources):
    (folder / "unruly.py").write_text(PLUGIN)
    space = {
        "plugins": [str(folder / "unruly.py")],
        "base": SMALL,
        "grid": {"defense": [{"name": "unruly", "act": act} for act in acts]},
        "resources": {"clients_per_actor": 0, **resources},
    }
    return run_sweep(space, folder / "out").results.runs.set_index("defense")


def test_a_cell_that_hangs_crashes_or_exits_fails_alone_and_says_where(tmp_path, capsys):
    runs = run(tmp_path, ["hang", "crash", "exit", "behave"], trial_timeout=8)
    causes = {label: error.splitlines()[-1] for label, error in runs.error.dropna().items()}
    assert (
        "round 2 did not end within resources.trial_timeout = 8 seconds; it hung in combine"
        in causes["unruly(act=hang)"]
    )
    assert "Segmentation fault in string_at" in causes["unruly(act=crash)"]
    assert "unruly.py line 15" in causes["unruly(act=crash)"]
    assert causes["unruly(act=exit)"] == "SystemExit: 0"
    assert runs.status["unruly(act=behave)"] == "completed"
    assert "said behave" in (tmp_path / "out" / "worker-output.txt").read_text()
    assert "said hang" in capsys.readouterr().err


@pytest.mark.parametrize(("shared", "seen"), [(False, "None"), (True, "hush")])
def test_aws_keys_reach_the_workers_by_choice(shared, seen, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
    run(tmp_path, ["behave"], share_aws_keys=shared)
    assert f"with key {seen}" in (tmp_path / "out" / "worker-output.txt").read_text()
