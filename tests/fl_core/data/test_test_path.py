"""A separate test file is read like the main one, and nothing is fitted on it."""

import numpy as np
import pytest

from fl_core import Files, InputError, run_trial

MAIN = "patient,site,dose,note,outcome\n" + "".join(
    f"p{i // 2},{'ab'[i % 2]},{i % 4 * 2},{['good', 'bad'][i % 2]},{i % 2 * 10}\n" for i in range(40)
)
TEST = "Outcome;note;dose\n10;bad;3\n10;unseen;8,0\n0;good;3\n"
ROLES = {"label": "outcome", "text": "note", "group": "patient", "client_column": "site"}
both = pytest.mark.parametrize("name", ["table", "text"])


@pytest.fixture
def pair(tmp_path, source):
    def save(name, test=TEST, main=MAIN, **options):
        (tmp_path / "main.csv").write_text(main)
        (tmp_path / "test.csv").write_text(test)
        return source(name, "main.csv", **{"test_path": "test.csv", **ROLES, **options})

    return save


def test_a_table_is_encoded_by_the_main_file_alone(pair, files):
    data = pair("table").load(files)
    assert (data.names, data.y_test.tolist()) == (("dose", "note: bad", "note: good"), [1, 1, 0])
    np.testing.assert_allclose(data.x_test, [[0, 1, 0], [5**0.5, 0, 0], [0, 0, 1]], atol=1e-6)
    assert (len(data.y_train), data.owners.tolist(), data.groups.max()) == (40, [0, 1] * 20, 19)


def test_text_is_encoded_by_the_main_file_alone(pair, files):
    data = pair("text", length=2).load(files)
    assert (data.x_test.tolist(), data.y_test.tolist()) == ([[2, 0], [1, 0], [3, 0]], [1, 1, 0])
    assert (len(data.y_train), data.vocabulary) == (40, 4)


def test_a_category_stays_one_where_the_test_file_has_only_numbers(pair, files):
    main = "grade,outcome\n" + "1,a\nlow,b\nhigh,b\n" * 4
    data = pair("table", "grade,outcome\n" + "1,a\n" * 1200, main, text=(), group=None, client_column=None).load(files)
    np.testing.assert_array_equal(data.x_test, np.tile(data.x_train[0], (1200, 1)))


@both
def test_a_quantity_has_the_main_files_scale(pair, files, name):
    data = pair(name, "outcome,note,dose\n20,bad,1\n5,good,2\n").load_continuous(files)
    assert (data.y_test.tolist(), data.target_scale) == ([3, 0], 5)


@both
def test_both_files_go_into_the_run_id(pair, files, name):
    assert list(pair(name).contents(files)) == ["main.csv", "test.csv"]


def test_plain_files_are_used_whole(tmp_path, files, source):
    (tmp_path / "book.txt").write_text("aabaab")
    (tmp_path / "other.txt").write_text("baz")
    data = source("text", "book.txt", test_path="other.txt", tokenizer="characters", length=3).load(files)
    assert (data.x_train.tolist(), data.x_test.tolist()) == ([[2, 2, 3]] * 2, [[3, 2, 1]])


def test_a_folder_of_long_test_tables_keeps_its_decimal_commas(tmp_path, pair, files):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/a.csv").write_text("note;outcome\n" + "bad;7,5\n" * 1200)
    assert pair("text", test_path="tests").load_continuous(files).y_test.tolist() == [0.5] * 1200


def test_folders_keep_their_clients(tmp_path, files, source):
    for name, text in {"train/a.txt": "aab", "train/b.txt": "aabaab", "test/c.txt": "baa"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    data = source("text", "train", test_path="test", tokenizer="characters", length=3).load(files)
    assert (data.owners.tolist(), data.x_test.tolist()) == ([0, 1, 1], [[3, 2, 2]])
    with pytest.raises(InputError, match="the main file again"):
        source("text", "train", test_path="train/a.txt").load(files)


@both
@pytest.mark.parametrize(
    ("test", "options", "message"),
    [
        (TEST, {"test_fraction": 0.3}, "test_fraction would have no effect"),
        (TEST, {"split_seed": 1}, "split_seed would have no effect"),
        (TEST, {"test_path": "absent.csv"}, "test_path: .* no such file"),
        (MAIN, {}, "the main file again"),
        (TEST + "7;bad;1\n", {}, r"test\.csv: row 5, column 'Outcome' holds '7', which is not a class"),
        ("patient,dose,note,outcome\nq,1,bad,0\nP3,1,bad,0\n", {}, "'p3' in both files"),
        ("dose,outcome\n1,0\n", {}, r"test\.csv: text: there is no column 'note'"),
    ],
    ids=["fraction", "seed", "absent", "again", "class", "group", "column"],
)
def test_what_does_not_fit_is_refused(pair, files, name, test, options, message):
    with pytest.raises(InputError, match=message):
        pair(name, test, **options).load(files)


@both
def test_the_public_set_is_not_the_test_set(pair, files, source, name):
    with pytest.raises(InputError, match="is the test file again"):
        pair(name).load_foreign(source(name, "test.csv", label="outcome", text="note"), files)


@both
def test_a_refit_keeps_the_test_rows(tmp_path, pair, files, source, name):
    (tmp_path / "public.csv").write_text("dose,note,outcome\n3,bad,10\n")
    data = pair(name).load(files).refit(np.arange(3), source(name, "public.csv", label="outcome", text="note"))
    assert data.y_test.tolist() == [1, 1, 0]
    np.testing.assert_array_equal(data.x_test[0], data.foreign[0][0])


def test_a_trial_with_validation_and_a_public_set(tmp_path, pair, source):
    (tmp_path / "public.csv").write_text("dose,note,outcome\n" + "2,bad,10\n4,good,0\n" * 5)
    public = source("table", "public.csv", label="outcome")
    main = pair("table", "dose,note,outcome\n2,bad,0\n4,good,10\n")  # against what training teaches
    settings = {"dataset": main, "public_dataset": public, "public_size": 10, "validation_fraction": 0.2}
    settings |= {"defense": "server_only", "model": "logreg", "clients": 2, "byzantine": 0, "rounds": 20, "lr": 0.5}
    assert run_trial(settings, data_dir=tmp_path).final_accuracy == 0


@pytest.mark.real_data
@both
def test_banking77(data_dir, source, name):
    options = {"test_path": "banking77/test.csv", "text": "text", "label": "category"}
    data = source(name, "banking77/train.csv", **options).load(Files(data_dir))
    assert (len(data.y_train), np.bincount(data.y_test).tolist()) == (10_003, [40] * 77)
