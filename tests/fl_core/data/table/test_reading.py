"""A table as people save it gives the clean table's arrays, or a message that names the cause."""

import gzip
import io
import re
import unicodedata

import numpy as np
import pandas as pd
import pytest

from fl_core import InputError
from fl_core.material.data import reading
from fl_core.material.data.table import _columns

HEADER = ["age", "net income", "city", "outcome"]
ROWS = [
    [str(20 + i * 7 % 11), str(987.5 + 301.25 * i), ["Zürich", "Paris", "New York"][i % 3], ["ill", "well"][i % 2]]
    for i in range(12)
]


def saved(header=HEADER, rows=ROWS, delimiter=",", cell=str):
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in ([header] if header else []) + rows)


def with_incomes(spell, delimiter=";"):
    return saved(rows=[[age, spell(float(income)), *rest] for age, income, *rest in ROWS], delimiter=delimiter)


def with_cell(row, column, value):
    rows = [list(cells) for cells in ROWS]
    rows[row - 2][HEADER.index(column)] = value
    return saved(rows=rows)


def assert_same(left, right):
    for name in ("x_train", "y_train", "x_test", "y_test"):
        np.testing.assert_array_equal(getattr(left, name), getattr(right, name))


CLEAN = saved()
SAME = {
    "semicolons": saved(delimiter=";"),
    "tabs": saved(delimiter="\t"),
    "pipes": saved(delimiter="|"),
    "decimal commas": with_incomes(lambda x: str(x).replace(".", ",")),
    "quoted decimal commas": with_incomes(lambda x: f'"{x}"'.replace(".", ","), ","),
    "thousands commas": with_incomes(lambda x: f'"{x:,}"', ","),
    "thousands points": with_incomes(lambda x: f"{x:,}".translate(str.maketrans(",.", ".,"))),
    "thousands spaces": with_incomes(lambda x: f"{x:,}".translate(str.maketrans(",.", "\xa0,"))),
    "exponents": with_incomes(lambda x: f"{x:.8E}"),
    "gzip": gzip.compress(CLEAN.encode()),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-32", "cp1252")},
    "one decomposed accent": CLEAN.replace("ü", unicodedata.normalize("NFD", "ü"), 1),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace("ill\n", "ill\n\n  \n,,,\n"),
    "title": "Patients, by outcome\n\n" + CLEAN,
    "title that is the label": "Outcome,,,\n" + CLEAN,
    "separator line": "sep=;\n" + saved(delimiter=";"),
    "delimiter after each row": CLEAN.replace("\n", ",\n"),
    "all quoted": saved(cell=lambda cell: f'"{cell}"'),
    "padded": saved(cell=lambda cell: f" {cell} "),
    "names in another style": saved(header=["AGE", "Net_Income", "City", "Outcome"]),
    "labels in another case": CLEAN.replace("ill\n", "ILL \n", 2),
    "columns reversed": saved(HEADER[::-1], [row[::-1] for row in ROWS]),
}


@pytest.mark.parametrize("form", SAME)
def test_gives_the_clean_result(load, form):
    assert_same(load(SAME[form]), load(CLEAN))


@pytest.mark.parametrize("content", [saved(None), CLEAN], ids=["none", "same"])
def test_columns_names_a_file_without_a_header(load, content):
    assert_same(load(content, columns=HEADER), load(CLEAN))


@pytest.mark.parametrize("index", [None, "city"])
def test_parquet_equals_csv(load, index):
    content = with_cell(5, "age", "")
    frame = pd.read_csv(io.StringIO(content))
    assert_same(load((frame.set_index(index) if index else frame).to_parquet()), load(content))


REFUSED = {
    "row 5, column 'age' holds 'about 40', which is not a number": with_cell(5, "age", "about 40"),
    "row 5, column 'age' holds 'inf'": with_cell(5, "age", "inf"),
    "row 5, column 'age' holds '10^2'": with_cell(5, "age", "10²"),
    "row 5, column 'age' holds '1e999', which is too large": with_cell(5, "age", "1e999"),
    "row 7, column 'age' holds '#REF!'": "Title\n\n" + with_cell(5, "age", "#REF!"),
    "row 4, column 'outcome' is empty": with_cell(4, "outcome", ""),
    "row 4, column 'outcome' holds 'wel', the only row": with_cell(4, "outcome", "wel"),
    "row 3 has 5 cells where 4 are expected": with_cell(3, "city", "Paris, Texas"),
    "row 14 has 2 cells where 4 are expected": CLEAN + "31,1200\n",
    "row 2 has 5 cells where 4 are expected": CLEAN.replace("ll\n", "ll,\n"),
    "row 14, column 'age' holds 'age': the row repeats the header": CLEAN + CLEAN,
    "row 3 opens a quote": with_cell(3, "city", '"Paris'),
    "row 2, column 'net income' holds '1.987', where the mark": with_incomes(lambda x: f"1.{int(x) % 1000:03}"),
    "row 3, column 'net income' holds '1,288', where the mark": with_incomes(lambda x: f'"{int(x):,}"', ","),
    "row 3, column 'net income' holds '1.288', where": with_incomes(lambda x: f"{int(x):_}".replace("_", "."), "\t"),
    "mixes decimal marks": with_cell(3, "age", '"20,5"'),
    "same name as an earlier one": saved(["age", "Age", "city", "outcome"]),
    "Did you mean 'outcomes'?": CLEAN.replace("outcome", "outcomes"),
    "If the file has no header": saved(header=None),
    "a row above it is as full": "a,b,c,d\n" + CLEAN,
    "row 2 is not Windows-1252": CLEAN.replace("Zürich", "Москва").encode("cp1251"),
    "not UTF-8 throughout": CLEAN.encode() + "20,1,Zürich,ill\n".encode("cp1252"),
    "byte-order mark": CLEAN.encode("utf-16-le"),
    "row 4 opens a quote": CLEAN.replace("New York", '"New York', 1).replace("New York,well", 'New York",well', 1),
    "no data rows": saved(rows=[]),
    "the file is empty": "",
    "spreadsheet": b"PK\x03\x04 and so on",
    "cut short": gzip.compress(CLEAN.encode())[:-20],
    "cannot read it as Parquet": b"PAR1\x15 and no more",
}


@pytest.mark.parametrize("message", REFUSED)
def test_names_the_cause(load, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{re.escape(message)}"):
        load(REFUSED[message])


def test_options_settle_what_is_ambiguous(load):
    whole = load(with_incomes(lambda x: str(int(x))))
    assert_same(load(with_incomes(lambda x: f"{int(x):,}"), decimal="point"), whole)
    assert_same(load(with_incomes(lambda x: f"{int(x):,}".replace(",", ".")), decimal="comma"), whole)
    russian = CLEAN.replace("Zürich", "Москва")
    assert_same(load(russian.encode("cp1251"), encoding="cp1251"), load(russian))
    assert_same(load(saved(delimiter=":"), delimiter=":"), load(CLEAN))


@pytest.mark.parametrize(
    ("form", "warning"),
    [("title", "Patients by outcome"), ("cp1252", "Windows-1252"), ("labels in another case", "ILL = ill")],
)
def test_a_guess_is_a_warning(load, caplog, form, warning):
    load(SAME[form])
    assert [warning in record.message for record in caplog.records if record.levelname == "WARNING"] == [True]


def test_a_position_as_label_does_not_eat_the_first_row(load):
    with pytest.raises(InputError, match="seems to have no header"):
        load("0.5,1\n0.7,0\n0.2,1\n0.1,0\n0.3,1\n", label=1)


@pytest.mark.parametrize("second", ['closes"', 'says "so" twice', "is plain"])
def test_stray_quotes_in_tsv_swallow_no_row(load, second):
    content = f'"opens\t0\n{second}\t1\nhas\x85a break, or\u2028two\t0\nlast\t"1"\n'
    data = load(content, columns=["note", "outcome"], text="note")
    assert sorted([*data.y_train, *data.y_test]) == [0, 0, 1, 1]


@pytest.mark.parametrize("delimiter", [",", "\t"])
def test_a_quoted_line_break_is_one_row(load, delimiter):
    rows = [['"two\nlines"', "0"], ["long " * 30_000, "1"], ["c", "0"], ["d", "1"]]
    data = load(saved(["note", "outcome"], rows, delimiter), text="note")
    assert len(data.y_train) + len(data.y_test) == 4


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit_counts_unpacked_bytes(load, monkeypatch, pack):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="above the limit"):
        load(pack(saved(rows=ROWS * 20).encode()))


@pytest.mark.parametrize("parquet", [False, True])
def test_cell_limit(load, monkeypatch, parquet):
    monkeypatch.setattr(_columns, "MAX_CELLS", 30)
    with pytest.raises(InputError, match="the limit is 30"):
        load(pd.read_csv(io.StringIO(CLEAN)).to_parquet() if parquet else CLEAN)
