import numpy as np
import pytest
from PIL import Image

from orchestrator.space.document import read_document

X = np.random.default_rng(0).normal(size=(20, 2))


@pytest.mark.parametrize(
    ("x", "standardise", "corrected"),
    [(X + 1e9, True, True), (X + 5, False, False), (X + 5, True, False), (X.round() + 2000, True, False)],
)
def test_only_arrays_that_float32_harmed_get_new_ids(tmp_path, cells, x, standardise, corrected):
    np.savez(tmp_path / "a.npz", x_train=x, y_train=np.arange(20) % 2, x_test=x, y_test=np.arange(20) % 2)
    (cell,) = cells({"base": {"dataset": {"name": "npz", "path": str(tmp_path / "a.npz"), "standardise": standardise}}})
    assert ("correction:float64" in cell.sources) == corrected


@pytest.mark.parametrize(
    ("x", "validation", "expected"),
    [(X, 0, []), (X, 0.2, ["validation"]), (X[:, :, None] * [1, 2, 300], 0, ["channel_units"])],
)
def test_a_fix_of_the_scaling_gives_only_its_runs_new_ids(tmp_path, cells, x, validation, expected):
    np.savez(tmp_path / "a.npz", x_train=x, y_train=np.arange(20) % 2, x_test=x, y_test=np.arange(20) % 2)
    dataset = {"name": "npz", "path": str(tmp_path / "a.npz")}
    (cell,) = cells({"base": {"dataset": dataset, "validation_fraction": validation}})
    assert [key.removeprefix("correction:") for key in cell.sources if key.startswith("correction:")] == expected


def test_a_pictures_class_is_part_of_the_run_id(tmp_path, ids):
    for name in ("cat/1.png", "dog/2.png", "dog/3.png"):
        (tmp_path / "pets" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2)).save(tmp_path / "pets" / name)
    before = ids(space := {"base": {"dataset": {"name": "images", "path": str(tmp_path / "pets")}}})
    (tmp_path / "pets/notes.txt").write_text("no picture")
    assert ids(space) == before
    (tmp_path / "pets/dog/2.png").rename(tmp_path / "pets/cat/2.png")
    assert ids(space) != before


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_is_read_without_a_word(tmp_path, caplog, encoding):
    (tmp_path / "space.yaml").write_bytes("description: Медиана\n".encode(encoding))
    assert (read_document(tmp_path / "space.yaml"), caplog.text) == ({"description": "Медиана"}, "")


@pytest.mark.parametrize(
    ("word", "encoding", "shown"), [("Médiane", "cp1252", "Médiane"), ("Медиана", "cp1251", "Ìåäèàíà")]
)
def test_a_guessed_encoding_is_said(tmp_path, caplog, word, encoding, shown):
    (tmp_path / "space.yaml").write_bytes(f"description: {word}\n".encode(encoding))
    read_document(tmp_path / "space.yaml")
    assert f"Windows-1252, in which line 1 has {shown!r}" in caplog.text


def test_a_test_files_content_is_part_of_the_run_id(tmp_path, ids):
    (main := tmp_path / "main.csv").write_text("note,y\n" + "good,1\nbad,0\n" * 20)
    (test := tmp_path / "test.csv").write_text("note,y\ngood,1\n")
    dataset = {"name": "table", "path": str(main), "test_path": str(test), "label": "y", "text": "note"}
    before = ids(space := {"base": {"dataset": dataset}})
    test.write_text("note,y\ngood,0\n")
    assert ids(space) != before
