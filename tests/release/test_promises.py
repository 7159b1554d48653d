"""Everything in `pins/` still holds, and everything that is public is pinned."""

import pytest

from tests.release import surface
from tests.release.pinning import pinned
from tests.release.traces import trace, trials, write_data

PROGRAMS = (
    "This breaks promise 1: a program written against a release keeps working in every later one. "
    "Give new behaviour a new option or name."
)
RESULTS = (
    "This breaks promise 2: stored results stay valid in every later release. If you are correcting a wrong result, "
    "raise the narrowest revision that covers it, and only then edit the pin."
)
UNPINNED = "new, and not yet pinned: run `make pin`"
PROMISES = {"options": PROGRAMS, "signatures": PROGRAMS, "flags": PROGRAMS, "columns": RESULTS}


@pytest.mark.parametrize("name", PROMISES)
def test_the_surface(name):
    was, now = pinned(name), getattr(surface, name)()
    changed = [
        f"{key}: {value} became {now.get(key, 'nothing')}" for key, value in was.items() if now.get(key, ...) != value
    ]
    assert not changed, "\n".join([PROMISES[name], *changed])
    assert not now.keys() - was.keys(), UNPINNED


def test_no_new_argument_or_option_is_required():
    """A released call could not pass it."""
    for name, separator in (("options", "."), ("signatures", "("), ("flags", " ")):
        was = pinned(name)
        owners = {key.rpartition(separator)[0] for key in was}
        new = {key: value for key, value in getattr(surface, name)().items() if key not in was}
        required = [key for key in new if "required" in str(new[key]) and key.rpartition(separator)[0] in owners]
        assert not required, PROGRAMS


@pytest.mark.parametrize("name", pinned("run_ids"))
def test_the_run_ids(name):
    pin = pinned("run_ids")[name]
    assert surface.run_ids(pin["space"]) == pin["ids"], RESULTS


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("data"))


@pytest.mark.parametrize("name", pinned("traces"))
def test_the_loss_trace(name, data):
    pin = pinned("traces")[name]
    assert trace(pin["settings"], data) == pytest.approx(pin["losses"], rel=1e-4), RESULTS


def test_every_piece_has_a_trace_and_every_shipped_grid_its_ids():
    assert not surface.shipped_grids().keys() - pinned("run_ids").keys(), UNPINNED
    assert not trials().keys() - pinned("traces").keys(), UNPINNED
