import hashlib
import pickle
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from torchvision import datasets

from fl_core import DataSource, Files, InputError
from fl_core.ground.registry import resolve
from tests import stand_ins


def load(spec, folder, download=False):
    return resolve(DataSource, spec).load(Files(folder, None, download))


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    served = tmp_path / "served"
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield served, f"http://127.0.0.1:{http.server_port}/"
        http.shutdown()


def test_digits_are_standardised_by_the_training_set(tmp_path):
    data = load("digits", tmp_path)
    assert (data.shape, data.classes, len(data.y_train), len(data.y_test)) == ((1, 8, 8), 10, 1437, 360)
    assert (data.x_train.mean(), data.x_train.std()) == pytest.approx((0, 1), abs=1e-5)
    assert data.x_test.min() == data.x_train.min()


@pytest.mark.parametrize(("name", "folder"), [("mnist", "MNIST"), ("fashion_mnist", "FashionMNIST")])
def test_packed_files_are_read_in_place(tmp_path, name, folder):
    stand_ins.write_idx(tmp_path / folder / "raw")
    before = sorted(tmp_path.rglob("*"))
    data = load(name, tmp_path)
    raw = stand_ins.images(2400, (8, 8))
    np.testing.assert_allclose(data.x_train[:, 0], (raw - raw.mean()) / raw.std(), atol=1e-5)
    np.testing.assert_array_equal(data.y_test, stand_ins.labels(30))
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist", "cifar10"])
def test_missing_data_says_how_to_get_it(tmp_path, name):
    with pytest.raises(InputError, match=r"is missing\. Pass --download.*--data-dir"):
        load(name, tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_file_cut_short_is_named(tmp_path):
    stand_ins.write_idx(tmp_path / "MNIST/raw")
    path = tmp_path / "MNIST/raw/train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"train-images-idx3-ubyte\.gz is damaged"):
        load("mnist", tmp_path)


@pytest.mark.parametrize(("name", "source"), [("mnist", datasets.MNIST), ("fashion_mnist", datasets.FashionMNIST)])
def test_downloading_idx_files(tmp_path, server, monkeypatch, name, source):
    served, url = server
    monkeypatch.setattr(source, "mirrors", [url])
    with pytest.raises(InputError, match="could not download"):
        load(name, tmp_path / "data", download=True)
    stand_ins.write_idx(served)
    monkeypatch.setattr(source, "resources", [(path.name, md5(path)) for path in served.iterdir()])
    assert len(load(name, tmp_path / "data", download=True).y_train) == 2400


def test_downloading_cifar10(tmp_path, server, monkeypatch):
    served, url = server
    folder = served / "cifar-10-batches-py"
    folder.mkdir(parents=True)
    pixels = stand_ins.images(20, (3072,))
    batch = {"data": pixels, "labels": list(range(10)) * 2}
    for name, content in (("data_batch_1", batch), ("test_batch", batch), ("batches.meta", {"label_names": ["a"]})):
        (folder / name).write_bytes(pickle.dumps(content))
    with tarfile.open(served / "cifar.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    for key, value in {
        "url": f"{url}cifar.tar.gz",
        "tgz_md5": md5(served / "cifar.tar.gz"),
        "train_list": [["data_batch_1", md5(folder / "data_batch_1")]],
        "test_list": [["test_batch", md5(folder / "test_batch")]],
        "meta": {"filename": "batches.meta", "key": "label_names", "md5": md5(folder / "batches.meta")},
    }.items():
        monkeypatch.setattr(datasets.CIFAR10, key, value)
    load("cifar10", tmp_path / "data", download=True)
    red = pixels[:, :1024].reshape(20, 32, 32)
    np.testing.assert_allclose(
        load("cifar10", tmp_path / "data").x_train[:, 0], (red - red.mean()) / red.std(), atol=1e-5
    )
    (tmp_path / "data" / folder.name / "test_batch").write_bytes(b"changed")
    with pytest.raises(InputError, match="incomplete or damaged"):
        load("cifar10", tmp_path / "data")


@pytest.mark.real_data
@pytest.mark.long
def test_the_real_files(data_dir):
    mnist = load("mnist", data_dir)
    assert (mnist.x_train.shape, mnist.y_test[:5].tolist()) == ((60_000, 1, 28, 28), [7, 2, 1, 0, 4])
    assert mnist.x_train.min() == pytest.approx(-0.1307 / 0.3081, abs=1e-3)
    assert load({"name": "npz", "path": "cifar10_subset.npz"}, data_dir).x_train.shape == (8000, 3, 32, 32)
