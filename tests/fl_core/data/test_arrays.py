"""npz files, LEAF's JSON and folders of pictures."""

import json

import numpy as np
import pytest
from PIL import Image

from fl_core import InputError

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


def write_leaf(path, **users):
    path.parent.mkdir(parents=True, exist_ok=True)
    held = {name: {"x": x, "y": y} for name, (x, y) in users.items()}
    path.write_text(
        json.dumps({"users": [*held], "num_samples": [len(y) for _, y in users.values()], "user_data": held})
    )


def test_leafs_users_own_their_samples(tmp_path, files, source):
    write_leaf(tmp_path / "set/data/train/0.json", zoe=([[1, 2, 3, 4]], [7]))
    write_leaf(tmp_path / "set/data/train/1.json", al=([[5, 6, 7, 8], [0, 0, 0, 0]], [3, 7]))
    write_leaf(tmp_path / "set/data/test/0.json", stranger=([[9, 9, 9, 9]], [3]))
    data = source("leaf", "set", shape=[2, 2], standardise=False).load(files)
    assert data.x_train[:, 0, 0].tolist() == [[5, 6], [0, 0], [1, 2]]
    assert (data.owners.tolist(), data.y_train.tolist(), data.y_test.tolist()) == ([0, 0, 1], [0, 1, 1], [0])


def test_leafs_text_becomes_ids_and_each_user_is_split(tmp_path, files, source):
    write_leaf(tmp_path / "plays.json", lear=(["aab"] * 10, ["a"] * 10), fool=(["ab"] * 5, ["b"] * 5))
    data = source("leaf", "plays.json").load(files)
    assert (data.x_test.tolist(), data.y_test.tolist()) == ([[2, 3, 0], [2, 2, 3], [2, 2, 3]], [1, 0, 0])
    assert np.bincount(data.owners).tolist() == [4, 8]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (([[1], [2]], [0]), "user 'al' has 2 in x, 1 in y"),
        (([[1], [2, 3]], [0, 1]), "equally many numbers"),
        ((["1.jpg", "2.jpg"], [0, 1]), "names of pictures"),
    ],
)
def test_a_bad_leaf_file_is_explained(tmp_path, files, source, user, message):
    write_leaf(tmp_path / "bad.json", al=user)
    with pytest.raises(InputError, match=message):
        source("leaf", "bad.json").load(files)


def write_pictures(folder, pictures):
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name)


def test_pictures_as_a_viewer_shows_them(tmp_path, files, source):
    pictures = {
        "train/10/a.png": Image.new("RGB", (4, 2), (1, 2, 3)),
        "train/9/b.PNG": Image.new("RGBA", (4, 2), (0, 0, 0, 0)),
        "test/10/c.png": Image.new("I;16", (4, 2), 257 * 100),
    }
    write_pictures(tmp_path / "digits", pictures)
    (tmp_path / "digits/train/9/._b.PNG").write_text("left by a Mac")
    data = source("images", "digits", standardise=False).load(files)
    assert (data.shape, data.y_train.tolist(), data.y_test.tolist()) == ((3, 2, 4), [1, 0], [1])
    assert np.concatenate([data.x_train, data.x_test])[:, :, 0, 0].tolist() == [[1, 2, 3], [255] * 3, [100] * 3]


def test_pictures_of_several_sizes_need_a_size(tmp_path, files, source):
    write_pictures(
        tmp_path / "pets", {f"{kind}/{n}.png": Image.new("L", (n, n)) for kind in ("car", "train") for n in range(2, 7)}
    )
    with pytest.raises(InputError, match="set size"):
        source("images", "pets").load(files)
    data = source("images", "pets", size=3).load(files)
    assert (data.x_train.shape, data.y_test.tolist()) == ((8, 1, 3, 3), [0, 1])
    (tmp_path / "pets/car/2.png").write_text("cut short")
    with pytest.raises(InputError, match=r"2\.png is not a sound picture"):
        source("images", "pets", size=3).load(files)
