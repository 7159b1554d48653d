import json
import os
import subprocess
import sys

import numpy as np
import pytest

from fl_core import Files, InputError
from fl_core.material.hub import find_files

BERT = "distilbert/distilbert-base-uncased"
REVIEWS = "review\tstars\n" + "Good film!\tup\n" * 5 + "bad film\tdown\n" * 5
COLUMNS = {"text": "review", "label": "stars"}


def rows(data):
    pairs = zip([*data.x_train.tolist(), *data.x_test.tolist()], [*data.y_train, *data.y_test], strict=True)
    return sorted({(tuple(x), int(y)) for x, y in pairs})


def test_words_are_numbered_by_frequency_and_padded(tmp_path, files, source):
    (tmp_path / "reviews.tsv").write_text(REVIEWS)
    data = source("text", "reviews.tsv", length=4, **COLUMNS).load(files)
    film, mark, bad, good = range(2, 6)
    assert rows(data) == [((bad, film, 0, 0), 0), ((good, film, mark, 0), 1)]
    assert (data.x_train.dtype, data.vocabulary, data.padding, len(data.y_test)) == (np.int64, 6, 0, 2)


def test_a_plain_file_is_cut_into_sequences_and_its_end_is_unseen(tmp_path, files, source):
    (tmp_path / "book.txt").write_text("aab" * 4 + "abz")
    data = source("text", "book.txt", tokenizer="characters", length=5).load(files)
    assert data.x_train.tolist() == [[2, 2, 3, 2, 2], [3, 2, 2, 3, 2], [2, 3, 0, 0, 0]]
    assert data.x_test.tolist() == [[2, 3, 1, 0, 0]]


def test_each_file_of_a_folder_is_a_client(tmp_path, files, source):
    (tmp_path / "sites").mkdir()
    (tmp_path / "sites/b.tsv").write_text("review\tstars\n" + "good\tup\n" * 10)
    (tmp_path / "sites/a.tsv").write_text("stars\treview\n" + "down\tbad\n" * 5)
    data = source("text", "sites", length=2, **COLUMNS).load(files)
    assert rows(data) == [((2, 0), 1), ((3, 0), 0)]
    assert data.owners.tolist() == data.y_train.tolist() == [0] * 4 + [1] * 8

    (tmp_path / "sites/c.tsv").write_text("stars\treview\nup\tfine\n\tno label\n")
    with pytest.raises(InputError, match=r"row 3 of c\.tsv, column 'stars' is empty"):
        source("text", "sites", **COLUMNS).load(files)


def test_a_folder_of_plain_files(tmp_path, files, source):
    (tmp_path / "plays").mkdir()
    (tmp_path / "plays/a.txt").write_text("a" * 20)
    (tmp_path / "plays/b.txt").write_text("b" * 10)
    data = source("text", "plays", tokenizer="characters", length=4).load(files)
    assert data.owners.tolist() == (data.x_train[:, 0] - 2).tolist() == [0, 0, 0, 0, 1, 1]
    assert data.x_test.tolist() == [[2, 2, 2, 2], [3, 3, 0, 0]]


def test_a_vocabulary_is_fitted_on_the_chosen_rows_alone(tmp_path, files, source):
    (tmp_path / "book.txt").write_text("a b c d e f x y z")
    (tmp_path / "other.txt").write_text("a c e e")
    data = (
        source("text", "book.txt", length=2, test_fraction=0.35)
        .load(files)
        .refit(np.array([0, 2]), source("text", "other.txt"))
    )
    assert data.names[2:] == ("a", "b", "e", "f") and data.x_train.tolist() == [[2, 3], [1, 1], [4, 5]]
    assert data.foreign[0].tolist() == [[2, 1], [4, 4]]

    (tmp_path / "reviews.tsv").write_text(REVIEWS)
    whole = source("text", "reviews.tsv", **COLUMNS).load(files)
    assert whole.refit(np.flatnonzero(whole.y_train == 0), None).names[2:] == ("bad", "film")


def test_a_table_needs_its_text_column_named(tmp_path, files, source):
    (tmp_path / "reviews.tsv").write_text(REVIEWS)
    with pytest.raises(InputError, match="text is required"):
        source("text", "reviews.tsv").load(files)


@pytest.mark.long
def test_a_tokenizer_from_a_folder(tmp_path, files, source):
    pytest.importorskip("transformers")
    (tmp_path / "reviews.tsv").write_text(REVIEWS)
    (folder := tmp_path / "mine").mkdir()
    (folder / "vocab.txt").write_text("[UNK]\n[PAD]\n[CLS]\n[SEP]\n[MASK]\nfilm\ngo\n##od\nbad\n")
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "BertTokenizer"}))
    text = source("text", "reviews.tsv", tokenizer="mine", length=5, **COLUMNS)
    data = text.load(files)
    assert rows(data) == [((2, 6, 7, 5, 3), 1), ((2, 8, 5, 3, 1), 0)]
    assert (data.vocabulary, data.padding) == (9, 1)
    assert sorted(text.contents(files)["mine (tokenizer)"]) == ["tokenizer_config.json", "vocab.txt"]


def test_a_folder_wins_over_the_hub(tmp_path, files):
    (folder := tmp_path / BERT).mkdir(parents=True)
    for name in ("config.json", "model.safetensors", "README.md"):
        (folder / name).touch()
    assert list(find_files(BERT, ["*.json", "*.safetensors"], files)) == ["config.json", "model.safetensors"]
    with pytest.raises(InputError, match=r"none of the files \*\.bin"):
        find_files(BERT, ["*.bin"], files)


@pytest.mark.long
def test_nothing_is_downloaded_unasked(tmp_path):
    pytest.importorskip("huggingface_hub")
    program = (
        "import socket; socket.socket.connect = socket.getaddrinfo = lambda *_, **__: exit('connected')\n"
        "from fl_core import Files; from fl_core.material.hub import find_files\n"
        f"find_files({BERT!r}, ['config.json'], Files())"
    )
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    ended = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert ended.stderr.strip().endswith("Pass --download to fetch it")


@pytest.mark.long
@pytest.mark.hub
@pytest.mark.real_data
def test_the_sentiment_sentences_with_a_tokenizer_from_the_hub(data_dir, source):
    text = source("text", "sentiment", columns=["review", "stars"], tokenizer=BERT, length=12, **COLUMNS)
    data = text.load(Files(data_dir, download=True))
    assert (data.x_train.shape, data.x_test.shape, data.vocabulary) == ((2400, 12), (600, 12), 30522)
    assert (data.padding, data.classes, data.owners.max()) == (0, 2, 2)
    assert ((101, 10166, 1012, 1012, 1012, 3866, 2023, 2173, 1012, 102, 0, 0), 1) in rows(data)  # Wow... Loved this
