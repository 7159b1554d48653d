import numpy as np
import pytest

from fl_core import Dataset, Files, Infeasible, InputError
from fl_core.material.data.batches import BatchOrder
from fl_core.material.data.divergence import public_divergence
from fl_core.settings import Settings
from fl_core.training.setup import load_data, public_set, split_data

# Each sample is its own row number, so that it can be traced.
ROWS = np.arange(60_000)
LAST_ATTACK = {"schedule": {"name": "static", "slots": "last"}}
DATA = Dataset(ROWS[:, None], ROWS % 10, ROWS[:10, None], ROWS[:10])


def shards_of(**settings):
    return split_data(Settings.parse(settings), DATA).shards


def public_of(**settings):
    samples = public_set(Settings.parse(settings), DATA, shards_of(**settings)).samples
    return samples.x[:, 0].long().numpy(), samples.y.numpy()


def largest_class_share(shards):
    return np.mean([np.bincount(shard % 10).max() / len(shard) for shard in shards])


@pytest.mark.parametrize(
    "partition",
    [
        "mu",
        "shards",
        {"name": "similarity", "share": 0.3},
        *({"name": "dirichlet", "alpha": a} for a in (1e-9, 1e-3, 100)),
    ],
    ids=str,
)
@pytest.mark.parametrize("clients", [12, 100])
def test_every_row_goes_to_one_client_and_none_is_empty(partition, clients):
    shards = shards_of(partition=partition, clients=clients)
    assert len(shards) == clients and min(map(len, shards)) >= 10
    np.testing.assert_array_equal(np.sort(np.concatenate(shards)), ROWS)
    assert not np.array_equal(shards[0], shards_of(partition=partition, clients=clients, seed=1)[0])


@pytest.mark.parametrize("mu", [0, 0.1, 0.5, 0.9, 1])
def test_mu_is_the_share_from_a_clients_own_class(mu):
    for client, shard in enumerate(shards_of(mu=mu)):
        assert len(shard) == 5000
        assert np.mean(shard % 10 == client % 10) == pytest.approx(mu + (1 - mu) / 10, abs=0.015)


def test_the_other_partitions_skew_as_told():
    assert largest_class_share(shards_of(partition={"name": "dirichlet", "alpha": 0.001}, clients=100)) > 0.95
    assert largest_class_share(shards_of(partition={"name": "dirichlet", "alpha": 1000})) < 0.11
    assert {len(set(shard % 10)) for shard in shards_of(partition="shards", clients=10)} <= {1, 2}
    similar = shards_of(partition={"name": "similarity", "share": 0.3}, clients=10)
    assert largest_class_share(similar) == pytest.approx(0.73, abs=0.02)


def test_too_many_clients_is_bad_input():
    with pytest.raises(InputError, match=r"clients = 70000.*without data"):
        shards_of(clients=70_000)


def test_validation_rows_reach_no_client_and_keep_groups_whole():
    grouped = Dataset(DATA.x_train, DATA.y_train, DATA.x_test, DATA.y_test, groups=ROWS // 3)
    split = split_data(Settings(validation_fraction=0.1, mu=0.5), grouped)
    assert len(split.validation) == 6000
    assert not set(split.validation // 3) & set(np.concatenate(split.shards) // 3)


@pytest.mark.parametrize(("fraction", "each"), [(0.05, 250), (0.001, 5), (1e-9, 1), (0, 0)])
def test_each_honest_donor_gives_its_share(fraction, each):
    settings = LAST_ATTACK | {"public_fraction": fraction, "public_donors": "honest"}
    rows, labels = public_of(**settings)
    assert [np.isin(shard, rows).sum() for shard in shards_of()] == [each] * 10 + [0, 0]
    np.testing.assert_array_equal(labels, rows % 10)
    np.testing.assert_array_equal(rows, public_of(**settings, attack="alie")[0])


@pytest.mark.parametrize(("fraction", "size"), [(0.05, 3000), (0.001, 60), (1e-9, 1), (0, 0)])
def test_all_donors_together_give_that_share_of_the_pool(fraction, size):
    assert len(public_of(public_fraction=fraction, clients=1000)[0]) == size


def test_the_options_of_a_quasi_validation_set():
    assert len(public_of(public_size=13)[0]) == 13
    assert set(public_of(public_size=200, public_classes=[1, 4])[1]) == {1, 4}
    assert set(public_of(public_size=50, public_donors="byzantine", mu=1, **LAST_ATTACK)[1]) == {0, 1}
    with pytest.raises(InputError, match="needs 60000 samples, but its donors hold 50000"):
        public_of(public_size=60_000, public_donors="honest")
    with pytest.raises(InputError, match="classes are 0 to 9"):
        public_of(public_classes=10)


def test_a_public_set_from_another_data_set(tmp_path):
    x, y = np.full((20, 8, 8), 7.0), np.arange(20) % 10
    for name, images in (("other", x), ("small", x[:, :4])):
        np.savez(tmp_path / name, x_train=images, y_train=y, x_test=images, y_test=y)
    settings = Settings.parse(
        {"public_size": 5, "public_dataset": {"name": "npz", "path": "other.npz", "standardise": "no"}}
    )
    data = load_data(settings, Files(tmp_path))
    assert public_set(settings, data, split_data(settings, data).shards).samples.x.unique().tolist() == [7]
    with pytest.raises(InputError, match=r"shape \(1, 4, 8\)"):
        load_data(Settings.parse({"public_dataset": {"name": "npz", "path": "small.npz"}}), Files(tmp_path))


def foreign_of(folder, main, labels, **settings):
    x = np.arange(6.0)[:, None, None] * np.ones((8, 8))
    np.savez(folder / "main", x_train=x, y_train=main, x_test=x, y_test=main)
    np.savez(folder / "part", x_train=x[-2:], y_train=labels)
    files = {"dataset": {"name": "npz", "path": "main.npz"}, "public_dataset": {"name": "npz", "path": "part.npz"}}
    return load_data(Settings.parse(files | settings), Files(folder))


@pytest.mark.parametrize("main", [[1, 1, 3, 3, 5, 7], list("aabbcd")])
def test_a_second_npz_file_gets_the_main_ones_classes_and_scaling(tmp_path, main):
    data = foreign_of(tmp_path, main, main[-2:])
    np.testing.assert_array_equal(data.foreign[0], data.x_train[-2:])
    assert data.foreign[1].tolist() == [2, 3]


def test_labels_keep_their_meaning_between_an_npz_file_and_a_built_in_data_set(tmp_path):
    assert foreign_of(tmp_path, range(6), [5, 9], dataset="digits").foreign[1].tolist() == [5, 9]
    with pytest.raises(InputError, match=r"has the label 0, which .*main\.npz lacks"):
        foreign_of(tmp_path, range(1, 7), [1, 2], public_dataset="digits")


@pytest.mark.parametrize(
    ("labels", "settings", "reason"),
    [
        ([5, 6], {}, "has the label 6"),
        ([5], {}, r"must have \(1, 1, 8, 8\)"),
        (["five", "nine"], {"dataset": "digits"}, "must have the labels of digits"),
        ([4, 5], {"public_dataset": {"name": "npz", "path": "./main.npz"}}, "the main file again"),
        ([4, 5], {"public_dataset": {"name": "npz", "path": "part.npz", "standardise": False}}, "no effect"),
        ([4, 5], {"public_dataset": {"name": "table", "path": "a.csv", "label": "y"}}, "only serves a dataset that"),
    ],
)
def test_a_public_data_set_that_does_not_match_is_refused(tmp_path, labels, settings, reason):
    with pytest.raises(InputError, match=reason):
        foreign_of(tmp_path, range(6), labels, **settings)


def test_a_sixth_of_the_public_set_is_poisoned():
    rows, flipped = public_of(public_poison="flip")
    wrong = flipped != rows % 10
    assert wrong.sum() == 500 and (flipped[wrong] == 9 - rows[wrong] % 10).all()
    randomised = public_of(public_poison="random")[1] != rows % 10
    assert randomised.sum() == pytest.approx(0.9 * 500, abs=20) and not (randomised & ~wrong).any()
    np.testing.assert_array_equal(DATA.y_train, ROWS % 10)


@pytest.mark.parametrize("settings", [{"public_size": 2}, {"public_fraction": 3e-5}, {"public_fraction": 0}], ids=str)
def test_poison_that_hits_no_sample_is_refused(settings):
    with pytest.raises(Infeasible, match="hits no sample"):
        public_of(public_poison="flip", **settings)


def test_the_divergence_of_the_public_set():
    assert public_divergence(ROWS % 10, DATA, shards_of()) < 0.002
    assert public_divergence(ROWS % 2, DATA, shards_of()) == pytest.approx(np.log(5), abs=0.03)


def test_batches_walk_through_shuffled_epochs_from_any_step():
    order = BatchOrder(np.arange(100, 110), 4, seed=0, client=3)
    walked = np.concatenate([order.indices(step) for step in range(5)])
    assert sorted(walked[:10]) == sorted(walked[10:]) == list(range(100, 110))
    assert list(walked[:10]) != list(walked[10:])
    assert list(BatchOrder(np.arange(100, 110), 4, seed=0, client=3).indices(2)) == list(walked[8:12])
