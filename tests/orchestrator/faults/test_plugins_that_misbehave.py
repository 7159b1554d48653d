"""Nothing that one cell does ends the sweep, and no cell sees the keys with which the results are stored."""

import os
import stat
import threading
from pathlib import Path

import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from pyarrow import fs
from werkzeug.serving import make_server

from orchestrator import run_sweep
from orchestrator.runtime.environment import environment
from orchestrator.runtime.session import MAX_LOSSES
from orchestrator.runtime.worker_output import LOGS_VARIABLE
from orchestrator.store.folder import Folder
from tests.orchestrator.runtime.rig import FIXTURES, stored
from tests.trials import SMALL

KEYS = {"AWS_ACCESS_KEY_ID": "hush-id", "AWS_SECRET_ACCESS_KEY": "hush-key", "AWS_SESSION_TOKEN": "hush-token"}
RAISED = {
    "file name": r"FileNotFoundError: no caf\udce9.png",
    "unpicklable": "Unpicklable: it holds a lock",
    "unprintable": "Unprintable",
    "huge": "ValueError: xxx",
    "exit": "SystemExit: 0",
    "interrupt": "KeyboardInterrupt",
}
REFUSED = ["text", "tensor", "complex", "integer", "probability"]
MENDED = ["metric name", "direction", "labels"]


def sweep(out, in_driver, in_client=(), **resources):
    variants = [
        {"label": f"{role} {act}", piece: {"name": "unruly", "act": act}}
        for role, piece, acts in (("driver", "defense", in_driver), ("client", "attack", in_client))
        for act in acts
    ]
    space = {
        "plugins": [str(FIXTURES / "unruly_plugin.py")],
        "base": SMALL | {"clients": 3, "byzantine": 1, "defense": "mean"},
        "grid": {"variant": variants},
        "resources": {"clients_per_actor": 3 if in_client else 0, "max_concurrent": 1, **resources},
    }
    run_sweep(space, out)
    return {run["variant"]: run for run in stored(out, "runs")}


@pytest.fixture(scope="module")
def bucket():
    """A URI without keys, on a server that refuses a request without the environment's."""
    moto = DomainDispatcherApplication(create_backend_app)

    def guarded(request, respond):
        if "Credential=hush-id/" in request.get("HTTP_AUTHORIZATION", ""):
            return moto(request, respond)
        respond("403 Forbidden", [])
        return []

    server = make_server("127.0.0.1", 0, guarded, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
    with environment(KEYS):
        filesystem, name = fs.FileSystem.from_uri(f"s3://unruly?{query}&allow_bucket_creation=true")
        filesystem.create_dir(name)
        yield f"s3://unruly/out?{query}"
    server.shutdown()


@pytest.fixture(scope="module")
def runs(cluster, bucket):
    return sweep(bucket, [*RAISED, *REFUSED, *MENDED, "look"], [*RAISED, "look"], checkpoint_seconds=0)


@pytest.mark.parametrize("role", ["driver", "client"])
@pytest.mark.parametrize("act", RAISED)
def test_any_exception_fails_its_cell_with_the_traceback(runs, role, act):
    run = runs[f"{role} {act}"]
    assert run["status"] == "failed" and len(run["error"]) <= 20_000
    assert "in misbehave" in run["error"] and RAISED[act] in run["error"].splitlines()[-1]


@pytest.mark.parametrize("act", REFUSED)
def test_a_figure_that_is_no_real_number_fails_its_cell(runs, act):
    assert runs[f"driver {act}"]["status"] == "failed"


def test_odd_names_and_labels_are_stored_as_text(runs, bucket):
    assert [runs[f"driver {act}"]["error"] for act in MENDED] == [None] * len(MENDED)
    figures = {row["name"]: row["value"] for row in stored(bucket, "metrics")}
    assert figures.items() >= {r"caf\udce9.png": 1, "own": 2, "vast": 1e300, "up": 1}.items()
    assert {row["action"] for row in stored(bucket, "choices")} == {r"caf\udce9.png", "7"}


def test_by_default_the_keys_reach_no_worker_no_log_and_no_result(runs, bucket):
    folder = Folder(bucket)
    said = folder.read("worker-output.txt").decode()
    assert "the driver sees [] and inherited 0" in said and "the client sees [] and inherited 0" in said
    assert not [name for name in folder.files("") if b"hush" in folder.read(name)]
    scratch = Path(os.environ[LOGS_VARIABLE]).parents[2]
    assert not [path for path in scratch.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]


def test_only_the_user_can_reach_the_clusters_logs_and_sockets(runs):
    logs = Path(os.environ[LOGS_VARIABLE]).resolve()
    assert list(logs.parent.glob("sockets/raylet")) and stat.S_IMODE(logs.parents[2].stat().st_mode) == 0o700


@pytest.mark.slow
def test_a_cell_that_hangs_or_crashes_fails_alone_and_keys_can_be_shared(cluster, bucket, tmp_path, capsys):
    runs = sweep(tmp_path, ["hang", "crash", "look"], trial_timeout=8, share_aws_keys=True)

    hang, crash = (runs[f"driver {act}"]["error"].splitlines()[-1] for act in ("hang", "crash"))
    assert "round 2 did not end within resources.trial_timeout = 8 seconds; it hung in misbehave" in hang
    assert f"lost a process {MAX_LOSSES} times in a row; the last time: Segmentation fault in string_at" in crash
    assert "misbehave, " in crash and "unruly_plugin.py line" in crash
    assert "about to hang" in capsys.readouterr().err
    assert f"sees {sorted(KEYS.values())} and inherited 0" in (tmp_path / "worker-output.txt").read_text()
