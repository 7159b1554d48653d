"""Banking77's download, from a server on loopback, and the subset of CIFAR-10."""

import numpy as np
import pytest

from fl_core import Files, InputError
from fl_core.material.data.banking77 import Banking77
from fl_core.material.data.vision import Cifar10

WORDS = Banking77(encoder=None)


def test_it_is_downloaded_only_when_asked_and_a_changed_file_is_fetched_again(tmp_path, banking77_mirror):
    with pytest.raises(InputError, match=r"train.csv is missing. Pass --download"):
        WORDS.load(Files(tmp_path, None))
    first = WORDS.load(Files(tmp_path, None, download=True))
    (tmp_path / "banking77" / "test.csv").write_text("text,category\n")
    with pytest.raises(InputError, match=r"test.csv has changed"):
        WORDS.load(Files(tmp_path, None))
    assert np.array_equal(WORDS.load(Files(tmp_path, None, download=True)).x_test, first.x_test)


@pytest.mark.parametrize(("served", "cause"), [(b"text,category\n", "hash"), (None, "404")])
def test_a_download_that_fails_leaves_no_file(tmp_path, banking77_mirror, served, cause):
    path = banking77_mirror / "banking77" / "train.csv"
    path.write_bytes(served) if served else path.unlink()
    with pytest.raises(InputError, match=f"could not download .*{cause}"):
        WORDS.load(Files(tmp_path, None, download=True))
    assert not list(tmp_path.glob("banking77/*"))


@pytest.mark.real_data
def test_the_real_files_have_77_intents(data_dir):
    data = WORDS.load(Files(data_dir))
    assert (len(data.y_train), len(data.y_test), data.classes) == (10_003, 3_080, 77)


@pytest.mark.long
@pytest.mark.real_data
def test_the_subset_of_cifar10_is_the_same_from_its_file_and_from_the_whole_set(data_dir, tmp_path, monkeypatch):
    subset, stored = Cifar10(subset=True), dict(np.load(data_dir / "cifar10_subset.npz"))
    longer = [np.concatenate([stored[key], stored[key][::-1]]) for key in ("x_train", "y_train", "x_test", "y_test")]
    monkeypatch.setattr(Cifar10, "_whole", lambda *_: longer)
    from_file, from_whole = subset.halves(Files(data_dir)), subset.halves(Files(tmp_path))
    assert all(map(np.array_equal, from_file, from_whole)) and from_file[0].shape == (8000, 3, 32, 32)
    np.savez(tmp_path / "cifar10_subset.npz", **stored | {"y_test": stored["y_test"][::-1]})
    with pytest.raises(InputError, match="does not hold the subset"):
        subset.halves(Files(tmp_path))
