"""An object store on loopback that is busy, slow, or refuses to delete."""

import os
import signal
import threading
from collections import Counter

import pytest
from pyarrow import fs
from werkzeug.serving import make_server

from orchestrator.store.folder import Folder
from tests.orchestrator.runtime.rig import statuses

pytestmark = pytest.mark.long


class Store:
    """`refuse(method, path)` gives a status and an error code, or None to let a request through."""

    def __init__(self):
        from moto.server import DomainDispatcherApplication, create_backend_app

        self.refuse, self._moto = lambda method, path: None, DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, respond):
        if not (refusal := self.refuse(request["REQUEST_METHOD"], request["PATH_INFO"])):
            return self._moto(request, respond)
        respond(refusal[0], [("Content-Type", "application/xml")])
        return [f"<Error><Code>{refusal[1]}</Code><Message>no</Message></Error>".encode()]


@pytest.fixture
def store():
    store = Store()
    server = make_server("127.0.0.1", 0, store, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{server.server_port}"
    filesystem, bucket = fs.FileSystem.from_uri(f"s3://key:hush@flaky?{query}&allow_bucket_creation=true")
    filesystem.create_dir(bucket)
    store.uri = f"s3://key:hush@flaky/{server.server_port}?{query}"
    yield store
    server.shutdown()


def test_a_write_and_a_read_outlast_a_run_of_503s(store, monkeypatch):
    seen, folder = Counter(), Folder(store.uri)
    monkeypatch.setattr("orchestrator.store.remote._PAUSES", (0,) * 7)

    def busy(method, path):
        seen[method] += 1
        return ("503 Slow Down", "SlowDown") if method != "GET" and seen[method] <= 5 else None

    store.refuse = busy
    folder.write("a", b"whole")
    assert folder.read("a") == b"whole" and max(seen.values()) > 5


def test_a_signal_during_a_write_leaves_the_whole_object(store):
    sent, folder, before = [], Folder(store.uri), set(threading.enumerate())

    def interrupt(method, path):
        if not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    store.refuse = interrupt
    with pytest.raises(KeyboardInterrupt):
        folder.write("a", b"whole")
    for thread in set(threading.enumerate()) - before:  # as Python does at exit
        if not thread.daemon:
            thread.join()
    assert folder.read("a") == b"whole"


@pytest.mark.slow
def test_a_sweep_needs_no_right_to_delete(store, cluster, rig, capsys):
    store.refuse = lambda method, path: ("403 Forbidden", "AccessDenied") if method == "DELETE" else None
    rig.out = store.uri
    assert not rig.run("ab").failed
    assert statuses(rig.out) == {"a": "completed", "b": "completed"}
    assert "stays behind" in capsys.readouterr().err
