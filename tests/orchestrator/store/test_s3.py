"""A sweep in an object store, served by moto on loopback."""

import pytest
from pyarrow import fs
from typer.testing import CliRunner

from orchestrator import load_results
from orchestrator.cli import app
from orchestrator.store.folder import Folder
from tests.orchestrator.runtime.rig import assert_unbroken, statuses

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def s3():
    """Makes a path into a URI with its own keys, region and endpoint, so that no default is ever looked up."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}"

    def uri(path):
        return f"s3://key:hush@{path}?{query}"

    filesystem, bucket = fs.FileSystem.from_uri(uri("bucket") + "&allow_bucket_creation=true")
    filesystem.create_dir(bucket)
    yield uri
    server.stop()


@pytest.mark.slow
def test_running_resuming_and_reading(cluster, rig, s3):
    rig.out = s3("bucket/my%20sweep")
    rig.arm("b-driver-5", "raise")
    failed = rig.run("ab").failed
    assert statuses(rig.out) == {"a": "completed", "b": "failed"}

    result = CliRunner().invoke(app, ["run", str(rig.file("ab")), "--out", rig.out])

    assert result.exit_code == 0, result.output
    assert "s3://bucket/my sweep" in result.output
    assert "hush" not in result.output
    assert (rig.attempts("a"), rig.attempts("b")) == ([1], [1, 5])
    assert_unbroken(rig.out, "ab")
    assert len(load_results(rig.out).rounds) == 10
    assert Folder(rig.out).read(f"tensorboard/b {failed[0][:6]}/events.out.tfevents.0")


@pytest.mark.parametrize("command", ["run", "status"])
def test_a_missing_bucket_is_bad_input_and_no_secret_is_shown(command, cluster, rig, s3):
    arguments = [str(rig.file("a")), "--out"] if command == "run" else []
    result = CliRunner().invoke(app, [command, *arguments, s3("absent/sweep")])
    assert result.exit_code == 2, result.output
    assert "s3://absent/sweep" in result.output
    assert "hush" not in result.output


def test_a_uri_that_cannot_be_opened_is_shown_without_its_secret():
    result = CliRunner().invoke(app, ["status", "s4://key:hush@bucket/sweep?token=hush"])
    assert result.exit_code == 2
    assert "cannot open s4://bucket/sweep" in result.output
    assert "hush" not in result.output
