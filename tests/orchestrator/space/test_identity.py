"""What a run_id depends on."""

from pathlib import Path

import numpy as np
import pytest

from fl_core.ground import options
from fl_core.ground.plugins import use_plugins
from fl_core.pieces.rules.krum import Krum
from fl_core.settings import Settings, stored
from orchestrator.space import identity

USING_KRUM = ["krum", "multi_krum", "bulyan", "lfr", "robust_tailor", {"name": "uniform_mix", "pool": "paper64"}]


@pytest.fixture
def new_default(monkeypatch):
    """Changes a default, as a later release might."""
    owners = []

    def change(owner, key, value):
        monkeypatch.setattr(owner.model_fields[key], "default", value)
        owners.append(owner)
        rebuild()

    def rebuild():
        options.defaults_of.cache_clear()
        stored._moved_defaults.cache_clear()
        for owner in owners:
            owner.model_rebuild(force=True)

    yield change
    monkeypatch.undo()
    rebuild()


@pytest.mark.parametrize(("owner", "key", "old", "new"), [(Settings, "lr", 0.01, 0.5), (Krum, "defense.p", 2.0, 3.0)])
def test_an_id_follows_the_value_and_not_the_default(ids, new_default, owner, key, old, new):
    def three():
        return [ids({"base": {"defense": "krum"} | given})[0] for given in ({}, {key: old}, {key: new})]

    bare, with_old, with_new = three()
    new_default(owner, key.removeprefix("defense."), new)
    assert bare == with_old != with_new
    assert three() == [with_new, with_old, with_new]


@pytest.mark.parametrize(
    "definition",
    ["class Mine(Krum): ...", "class Mine(Rule):\n    inner: Krum = Krum()\n    def combine(self, *_): ..."],
    ids=["extends", "holds"],
)
def test_a_plugins_id_follows_the_defaults_of_the_built_in_piece_that_it_uses(ids, new_default, definition):
    header = "from fl_core import Rule, register\nfrom fl_core.pieces.rules.krum import Krum\n"
    Path("mine.py").write_text(f'{header}@register("mine")\n{definition}\n')
    space = {"plugins": "mine.py", "base": {"defense": "mine"}}
    before = ids(space)
    use_plugins([])
    new_default(Krum, "p", 3.0)
    assert ids(space) != before


def test_what_a_plugin_caches_on_itself_is_no_option(ids):
    Path("mine.py").write_text("""
from functools import cached_property
from fl_core import Rule, register
@register("mine")
class Mine(Rule):
    helper = cached_property(lambda self: object())
    def model_post_init(self, context): self.helper
    def combine(self, *_): ...
""")
    assert len(set(ids({"plugins": "mine.py", "grid": {"defense": ["mine", "mean"]}}))) == 2


def test_only_the_resolved_settings_count(ids):
    other = "name: b\nresources: {clients_per_actor: 0}\ngrid: {seed: 1, variant: {label: slow, lr: 0.001}}"
    assert ids("name: a\nbase: {lr: 0.001, seed: 1}") == ids(other)


def test_a_data_files_content_counts(ids):
    space = "grid: {dataset: [{name: npz, path: mine.npz}, digits]}"
    x, y = np.arange(200.0).reshape(100, 2), np.arange(100) % 2
    np.savez("mine.npz", x_train=x, y_train=y, x_test=x, y_test=y)
    before = ids(space)
    np.savez("mine.npz", x_train=x, y_train=1 - y, x_test=x, y_test=y)
    after = ids(space)
    assert before[0] != after[0] and before[1] == after[1]


def test_a_correction_that_loading_finds_changes_only_the_ids_that_it_concerns(cells):
    Path("mine.csv").write_text("x,y\n" + "".join(f"{row / 7},{row % 2}\n" for row in range(200)))
    datasets = [{"name": "table", "path": "mine.csv", "label": "y"}, "digits"]
    planned = cells({"grid": {"dataset": datasets, "validation_fraction": [0, 0.2]}})
    assert ["correction:validation" in cell.sources for cell in planned] == [False, True, False, False]


def test_a_raised_revision_changes_the_ids_that_use_the_piece(ids, monkeypatch):
    space = {"grid": {"defense": [*USING_KRUM, "comed"]}}
    before = ids(space)
    monkeypatch.setattr(Krum, "revision", Krum.revision + 1)
    assert set(ids(space)) & set(before) == {before[-1]}
    monkeypatch.setattr(identity, "CORE_REVISION", identity.CORE_REVISION + 1)
    assert not set(ids(space)) & set(before)
