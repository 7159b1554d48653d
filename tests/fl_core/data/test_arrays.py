"""npz files, as people save them."""

import numpy as np
import pytest
from sklearn.datasets import load_digits

from fl_core import Files, InputError
from fl_core.material.data.npz import Npz

X = np.random.default_rng(0).normal(size=(40, 3))
Y = np.arange(40) % 2


@pytest.fixture
def npz(tmp_path, source):
    def save(x, y=Y, **options):
        np.savez(tmp_path / "a.npz", x_train=x[:30], y_train=y[:30], x_test=x[30:], y_test=y[30:])
        return source("npz", "a.npz", **options)

    return save


@pytest.mark.parametrize("x", [X, X + 1e9, X * 1e30, X * 1e-30, (X * 1e7).astype(np.int64) + 2**55])
def test_no_offset_or_unit_is_lost_to_float32(npz, files, x):
    expected = (X[30:] - X[:30].mean(axis=0)) / X[:30].std(axis=0)
    np.testing.assert_allclose(npz(x).load(files).x_test, expected, atol=1e-5)


def test_medmnists_names(tmp_path, files, source):
    x = np.arange(4 * 6 * 6 * 3).reshape(4, 6, 6, 3) % 251
    halves = {
        f"{half}_{part}": x if part == "images" else Y[:4, None]
        for half in ("train", "val", "test")
        for part in ("images", "labels")
    }
    np.savez(tmp_path / "pathmnist.npz", **halves)
    data = source("npz", "pathmnist.npz", standardise=False).load(files)
    assert np.array_equal(data.x_train, x.transpose(0, 3, 1, 2)) and data.y_test.tolist() == [0, 1, 0, 1]


def test_token_ids_stay_as_they_are(npz, files):
    ids = np.arange(120).reshape(40, 3)
    data = npz(ids, tokens=True, padding=0).load(files)
    assert (data.x_test.dtype, data.x_test.tolist(), data.vocabulary) == (np.int64, ids[30:].tolist(), 120)
    with pytest.raises(InputError, match="must hold token ids"):
        npz(X, tokens=True).load(files)


def test_quantities_as_labels(npz, files):
    y = 1e9 + 5 * X[:, 0]
    data = npz(X, y).load_continuous(files)
    np.testing.assert_allclose(data.y_test * data.target_scale, y[30:] - y[:30].mean(), atol=1e-5)
    with pytest.raises(InputError, match="task: regression"):
        npz(X, y).load(files)


def test_an_offset_that_float32_would_lose_is_refused_without_scaling(npz, files):
    with pytest.raises(InputError, match="float32 would lose"):
        npz(X + 1e9, standardise=False).load(files)


@pytest.mark.parametrize(
    "y",
    [Y + 1, 2 * Y - 1, Y[:, None], Y.astype(bool), Y.astype(float), np.eye(2)[Y], np.array([b"cat", b"dog"])[Y]],
    ids=["from 1", "signs", "column", "bool", "float", "one-hot", "words"],
)
def test_labels_in_any_form_give_the_same_classes(npz, files, y):
    data = npz(X, y).load(files)
    assert [*data.y_train, *data.y_test] == Y.tolist()


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        (X, np.c_[Y, 1 - Y, Y], "multi-label"),
        (X, np.c_[Y, 0 * Y], "multi-label"),
        (X, np.resize(["a", "b", "a|b"], 40), "multi-label"),
        (X, np.c_[Y, 1 - Y] * 0.8 + 0.1, "soft"),
        (X, np.zeros((40, 2, 2)), "each pixel"),
        (X, Y + (np.arange(40) >= 30), "training labels are 0, 1, but the test labels 1, 2"),
        (X, np.where(np.arange(40) < 30, Y, -1), "but the test labels -1"),
        (X, np.where(np.arange(40) < 5, -1, Y), "unlabelled"),
        (X, np.array([{}] * 40), "allow_pickle"),
        (X, Y[:38], r"shape \(10, 3\), but with 8 labels"),
        (X * 1j, Y, "real numbers"),
        (np.where(X > 2, np.nan, np.inf), Y, "NaN"),
    ],
)
def test_a_bad_file_is_explained(npz, files, x, y, reason):
    with pytest.raises(InputError, match=reason):
        npz(x, y).load(files)


def test_a_missing_array_is_named(tmp_path, files, source):
    np.savez(tmp_path / "a.npz", x_train=X, y_train=Y, x_test=X)
    with pytest.raises(InputError, match="lacks y_test"):
        source("npz", "a.npz").load(files)


def test_several_quantities_are_refused(npz, files):
    with pytest.raises(InputError, match="one quantity, not several"):
        npz(X, np.eye(2)[Y]).load_continuous(files)


def noise(*shape):
    return np.random.default_rng(0).normal(size=(40, *shape))


@pytest.mark.parametrize(
    ("shape", "corrected"),
    [((3, 9, 7), False), ((13, 8, 8), True), ((6, 9, 7), True), ((30, 5, 5), True), ((2, 6, 6, 6), True)],
    ids=str,
)
def test_channels_may_stand_first_or_last(npz, files, shape, corrected):
    first = npz(noise(*shape)).load(files)
    assert (first.shape, npz(noise(*shape)).corrections(files)) == (shape, [])
    last = npz(np.moveaxis(noise(*shape), 1, -1))
    np.testing.assert_allclose(last.load(files).x_test, first.x_test, atol=1e-6)
    assert last.corrections(files) == ["channels_last"] * corrected


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3, 24), 1), ((24, 3), 2), ((20, 20), 2), ((60, 12), 1), ((1, 3, 24), 2), ((24, 3, 1), 2), ((30, 9, 3), 2)],
    ids=str,
)
@pytest.mark.parametrize(("scales", "offsets"), [([0.01, 5, 300], [0, 20, 1e9]), ([1], [0, 0, 90]), ([1, 40], [0])])
def test_each_channel_of_a_series_is_scaled_in_its_own_unit(npz, files, shape, axis, scales, offsets):
    x = noise(*shape)
    along = [size if each == axis else 1 for each, size in enumerate(x.shape)]
    clean, data = npz(x).load(files), npz(x * np.resize(scales, along) + np.resize(offsets, along)).load(files)
    assert (clean.corrections, data.corrections, data.shape) == (set(), {"channel_units"}, clean.shape)
    assert np.abs(data.x_test - clean.x_test).mean() < 0.1


def test_many_channels_whose_units_grow_gradually(npz, files):
    clean, data = (npz(noise(50, 20) * units).load(files) for units in (1, np.logspace(0, 3, 20)))
    assert np.abs(data.x_test - clean.x_test).mean() < 0.1


def on_noise(x):
    return np.pad(x, [(0, 0), (4, 4), (4, 4)]) + 0.05 * noise(16, 16)


@pytest.mark.parametrize("form", [np.uint8, np.float32, lambda x: np.pad(x, [(0, 0), (4, 4), (9, 9)]), on_noise])
def test_grey_pictures_with_a_dark_edge_keep_one_scale(npz, files, form):
    x = form(load_digits().images[:40])
    np.testing.assert_allclose(npz(x).load(files).x_test[:, 0], (x[30:] - x[:30].mean()) / x[:30].std(), atol=1e-5)


def test_unscaled_embeddings_may_have_dead_units(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 3)).astype(np.float32) * np.float32([1, 1e-33, 1])
    np.savez(tmp_path / "vectors.npz", x_train=x, y_train=np.arange(40) % 2, x_test=x, y_test=np.arange(40) % 2)
    assert np.array_equal(Npz(path="vectors.npz", standardise=False).load(Files(tmp_path)).x_train, x)
