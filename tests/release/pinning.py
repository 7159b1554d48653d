"""What a release promises, written down. `make pin` adds what is new to `pins/`, and never changes an entry."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.release.surface import columns, flags, options, run_ids, shipped_grids, signatures
from tests.release.traces import trace, trials, write_data

PINS = Path(__file__).parent / "pins"


def pinned(name):
    path = PINS / f"{name}.json"
    return json.loads(path.read_text("utf-8")) if path.exists() else {}


def add(name, entries):
    """An entry on each line, so that a diff shows what was added."""
    known = pinned(name)
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in sorted((entries | known).items())]
    (PINS / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
    print(f"{name}: {len(entries.keys() - known.keys())} added")


def main():
    for read in (options, signatures, flags, columns):
        add(read.__name__, read())
    add("run_ids", {name: {"space": grid, "ids": run_ids(grid)} for name, grid in shipped_grids().items()})
    with TemporaryDirectory() as folder:
        data, known = write_data(Path(folder)), pinned("traces")
        new = {name: settings for name, settings in trials().items() if name not in known}
        add("traces", {name: {"settings": settings, "losses": trace(settings, data)} for name, settings in new.items()})


if __name__ == "__main__":
    main()
