"""Ray's workers on the private cluster, forked from one process that has already imported Ray and NumPy.

They then share that memory, which is most of a client actor's, and start at once. The raylet runs this file in place
of its worker script, and that run only hands its arguments to the server. The server's socket lies in a folder that
only the user can enter. As a script this imports nothing of tailorbench, and little else.
"""

import gc
import json
import os
import signal
import socket
import sys
from contextlib import suppress

SOCKET_VARIABLE = "TAILORBENCH_FORK_SERVER"
_RAYS_WORKER = "ray._private.workers.default_worker"
_SHARED = (_RAYS_WORKER, "ray._common.pydantic_compat", "numpy.random", "pyarrow", "threadpoolctl")


def serve(listener: socket.socket) -> None:
    """Returns in each new worker, with that worker's arguments and environment. Ends with the main process."""
    import importlib
    import select

    for name in _SHARED:
        importlib.import_module(name)
    gc.freeze()  # or each worker's collector would write to every page, and so copy it
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as launcher:
            if os.fork():
                continue
            listener.close()
            os.setpgid(0, 0)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            with launcher.makefile() as request:
                sys.argv, variables = json.loads(request.readline())
            for key in os.environ.keys() - variables.keys():
                del os.environ[key]
            os.environ.update(dict(variables.items() - os.environ.items()))
            launcher.sendall(b"\n")
            return
    sys.exit()


def forked() -> bool:
    """Ask the server for a worker. One with a runtime environment of its own may need another Python, so is not."""
    if any(word.startswith("--runtime-env-hash=") and not word.endswith("=0") for word in sys.argv):
        return False
    with suppress(OSError), socket.socket(socket.AF_UNIX) as server:  # the server may have been killed
        server.connect(os.environ[SOCKET_VARIABLE])
        server.sendall(json.dumps([sys.argv, dict(os.environ)]).encode() + b"\n")
        return bool(server.recv(1))
    return False


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(socket.socket(fileno=int(sys.argv[2])))
    elif forked():
        sys.exit()
    else:
        sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    import runpy

    runpy.run_module(_RAYS_WORKER, run_name="__main__")
