"""LEAF's JSON."""

import json

import numpy as np
import pytest

from fl_core import InputError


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
        (([[1], [2]], [[0], [0, 1]]), "multi-label"),
        ((["1.jpg", "2.jpg"], [0, 1]), "names of pictures"),
    ],
)
def test_a_bad_leaf_file_is_explained(tmp_path, files, source, user, message):
    write_leaf(tmp_path / "bad.json", al=user)
    with pytest.raises(InputError, match=message):
        source("leaf", "bad.json").load(files)


def test_any_character_may_be_a_label(tmp_path, files, source):
    write_leaf(tmp_path / "play.json", lear=(["ab"] * 90, list("a &,;'[]/") * 10))
    assert source("leaf", "play.json").load(files).classes == 9


def test_windows_that_slide_over_a_text_are_tested_on_its_end(tmp_path, files, source):
    play = "abcdefgabcdefgaabbccddg"
    write_leaf(tmp_path / "play.json", lear=([play[n : n + 3] for n in range(20)], list(play[3:])))
    data = source("leaf", "play.json").load(files)
    assert ([data.class_names[y] for y in data.y_test], data.corrections) == (list("cddg"), {"sliding_windows"})
