"""What a run_id depends on."""

from pathlib import Path

import pytest

from fl_core.pieces.rules.krum import Krum
from fl_core.settings import Settings
from orchestrator.space import identity

PINNED = {
    "{}": ("dee36ace772e1ed7"),
    "{dataset: mnist, defense: krum, attack: {name: reverse, epsilon: 0.5}, rounds: 15000, eval_every: 100}": (
        "729ee1cb93db3917"
    ),
    "{defense: {name: robust_tailor, pool: [comed, {name: krum, pre: nnm}]}, attack: attack_tailor, seed: 2}": (
        "70add920a25c0dbc"
    ),
    "{partition: {name: dirichlet, alpha: 1}, lr: 1e-5, public_classes: [1, 0], augment: true}": ("eeefc3b562d9c554"),
}
USING_KRUM = ["krum", "multi_krum", "bulyan", "lfr", "robust_tailor", {"name": "uniform_mix", "pool": "paper64"}]


@pytest.mark.parametrize("base", PINNED)
def test_ids_stay_what_they_were(ids, base):
    """A change here orphans every stored run. Only a raised revision may cause one."""
    assert ids(f"base: {base}") == [PINNED[base]]


def test_no_default_has_changed():
    """Ids leave defaults out, so a new default would give other numbers under an old id."""
    defaults = Settings()
    was = {"clients": 12, "byzantine": 2, "mu": 0, "public_fraction": 0.05, "rounds": 1500, "batch_size": 50}
    was |= {"lr": 0.01, "eval_every": 50, "dataset": "digits", "model": "mlp", "defense": "mean", "attack": "none"}
    assert Settings.parse(was).changed() == {} and defaults.model.hidden == (100,)


def test_only_the_resolved_settings_count(ids):
    other = "name: b\nresources: {clients_per_actor: 0}\ngrid: {seed: 1, variant: {label: slow, lr: 0.001}}"
    assert ids("name: a\nbase: {lr: 0.001, seed: 1}") == ids(other)


def test_a_data_files_content_counts(ids):
    space = "grid: {dataset: [{name: npz, path: mine.npz}, digits]}"
    Path("mine.npz").write_bytes(b"one")
    before = ids(space)
    Path("mine.npz").write_bytes(b"two")
    after = ids(space)
    assert before[0] != after[0] and before[1] == after[1]


def test_a_raised_revision_changes_the_ids_that_use_the_piece(ids, monkeypatch):
    space = {"grid": {"defense": [*USING_KRUM, "comed"]}}
    before = ids(space)
    monkeypatch.setattr(Krum, "revision", Krum.revision + 1)
    assert set(ids(space)) & set(before) == {before[-1]}
    monkeypatch.setattr(identity, "CORE_REVISION", identity.CORE_REVISION + 1)
    assert not set(ids(space)) & set(before)
