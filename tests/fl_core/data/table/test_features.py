"""What columns become, and that only training rows decide it."""

import logging
import re

import numpy as np
import pytest

from fl_core import DataSource, InputError
from fl_core.ground.registry import resolve, spec_of
from fl_core.material.data.table import _loading


def csv(**columns):
    rows = len(next(iter(columns.values())))
    columns.setdefault("outcome", [i % 2 for i in range(rows)])
    return "\n".join(",".join(map(str, row)) for row in [columns, *zip(*columns.values(), strict=True)])


def in_file_order(load, content, **options):
    """The features of every row, and which rows are the test set. A marker column tells the rows apart."""
    header, *lines = content.split("\n")
    marked = "\n".join([f"zz,{header}", *(f"{i}.5,{line}" for i, line in enumerate(lines))])
    data = load(marked, **options)
    x = np.concatenate([data.x_train, data.x_test])
    order = np.argsort(x[:, -1])
    return x[order, :-1], order >= len(data.x_train)


def test_numbers_are_scaled_by_training_rows(load):
    doses = np.arange(20) ** 2 / 4
    x, test = in_file_order(load, csv(dose=doses))
    assert test.sum() == 4
    np.testing.assert_allclose(x[:, 0], (doses - doses[~test].mean()) / doses[~test].std(), atol=1e-6)


def test_test_rows_change_no_training_feature(load):
    columns = {"dose": [i % 7 for i in range(40)], "ward": list("abcd" * 10), "note": ["so good", "bad"] * 20}
    before, test = in_file_order(load, csv(**columns), text="note")
    for row in np.flatnonzero(test):
        columns["dose"][row], columns["ward"][row], columns["note"][row] = 1e6, "new", "unseen words"
    after, _ = in_file_order(load, csv(**columns), text="note")
    np.testing.assert_array_equal(after[~test], before[~test])
    assert (after[test, 0] == 10).all()
    assert not after[test, 1:4].any()


@pytest.mark.parametrize(("marker", "options"), [("?", {}), ("n/a", {}), ("", {}), ("-99.0", {"missing": -99})])
def test_a_missing_number_is_the_mean_and_a_flag(load, marker, options):
    x, _ = in_file_order(load, csv(dose=[1, 2, 6, marker] * 5), **options)
    assert not x[3::4, 0].any()
    np.testing.assert_array_equal(x[:, 1] > 0, [False, False, False, True] * 5)


def test_none_is_a_value_and_missing_is_one_category(load):
    x, _ = in_file_order(load, csv(result=["None", "?", "", "high"] * 5))
    assert x.argmax(axis=1).tolist() == [2, 0, 0, 1] * 5


def test_rare_categories_share_a_feature(load, caplog):
    caplog.set_level(logging.INFO, "fl_core")
    x, test = in_file_order(load, csv(ward=list("aaaabbbbcd" * 4)), max_categories=2)
    assert x.argmax(axis=1).tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 2, 2] * 4
    np.testing.assert_allclose(x[~test].mean(axis=0), 0, atol=1e-6)
    assert "ward: categories (4), of which the 2 rarest" in caplog.text


def test_codes_keep_their_zeros(load):
    data = load(csv(diagnosis=["250.1", "250.10", "007", "7", "7.0"] * 6), categorical="diagnosis")
    assert data.shape == (4,)


def test_text_keeps_the_commonest_words(load):
    notes = [f"{'Don’t' if i % 2 else 'GOOD'} food word{i}" for i in range(20)]
    x, _ = in_file_order(load, csv(note=notes), text="note", vocabulary=3)
    assert (x[:2] > 0).tolist() == [[False, True, True], [True, True, False]]  # don't, food, good
    np.testing.assert_allclose(np.linalg.norm(x, axis=1), 1, rtol=1e-6)


def test_classes_are_in_numeric_order(load):
    data = load(csv(dose=[1, 2, 3] * 10, outcome=["10"] * 5 + ["2", "2.0"] * 5 + ["-1"] * 15))
    assert np.bincount(data.y_test).tolist() == [3, 2, 1]


def test_the_log_gives_every_column_its_kind(load, caplog):
    caplog.set_level(logging.INFO, "fl_core")
    load(csv(dose=[1, 2] * 5, ward=["a", "b"] * 5, site=["x"] * 10, name=range(10)), drop="name")
    (record,) = caplog.records
    for part in ("dose: numbers", "ward: categories", "constant", "name: drop", "0 = '0' (5), 1 = '1' (5)"):
        assert part in record.message


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("patient_nbr", [5, 9] * 15, "is named like an identifier"),
        ("PassengerId", [5, 9] * 15, "is named like an identifier"),
        ("n", range(30), "another whole number in each row"),
        ("area", ["02134", "10001"] * 15, "row 2, column 'area' holds '02134', with a leading zero"),
        ("name", [f"person {i}" for i in range(30)], "like an identifier or free text"),
        ("seen", ["03/01/2024", "01/02/2024"] * 15, "a date"),
        ("price", ["$5", "$7.50"] * 15, "a number with a unit"),
        ("weight", ["70 kg", "81 kg"] * 15, "a number with a unit"),
        ("sparse", ["-"] * 24 + [1, 2, 3] * 2, "row 2, column 'sparse' holds '-', which is not a number"),
        ("Unnamed: 0", [5, 9] * 15, "no name in the header"),
    ],
)
def test_a_doubtful_column_needs_a_decision(load, name, values, message):
    content = csv(**{name: values, "dose": [1, 2, 3] * 10})
    with pytest.raises(InputError, match=re.escape(message)):
        load(content)
    assert load(content, drop=name).shape == (1,)
    assert load(content, categorical=name).shape > (2,)


def test_numeric_overrules_the_doubt(load):
    assert load(csv(id=range(30)), numeric="ID").shape == (1,)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "dos"}, "drop: there is no column 'dos'. Did you mean 'dose'?"),
        ({"drop": "dose"}, "no column is left"),
        ({"drop": "Outcome"}, "under both label and drop"),
        ({"encoding": "klingon"}, "not the name of a text encoding"),
        ({"label": ["dose", "outcome"]}, "multi-label"),
        ({"delimiter": "::"}, "one character"),
    ],
)
def test_bad_options(load, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(csv(dose=[1, 2, 3] * 4), **options)


def test_feature_limit(load, monkeypatch):
    monkeypatch.setattr(_loading, "MAX_FEATURE_BYTES", 100)
    with pytest.raises(InputError, match="lower vocabulary or max_categories"):
        load(csv(ward=list("abc" * 4)))


def test_the_option_label_and_the_label_in_results_coexist(table):
    source = table("", drop="name")
    assert source.label == "table(drop=[name], label=outcome, path=table.csv)"
    for defaults in (False, True):
        assert resolve(DataSource, spec_of(source, defaults=defaults)).label == source.label


class TestForeignTable:
    MAIN = csv(dose=[1, 2, 4, 8] * 5, note=["good", "bad", "fine", "awful"] * 5, outcome=["yes", "no"] * 10)

    def test_is_encoded_like_the_main_table(self, table, files):
        main = table(self.MAIN, text="note")
        other = table("Verdict;NOTE;extra;dose\nYes;good phone;x;1,0\n", "other.csv", label="verdict")
        x, y = main.load_foreign(other, files)
        data = main.load(files)
        assert y.tolist() == [1]
        np.testing.assert_array_equal(x[0], data.x_train[data.x_train[:, 0].argmin()])

    @pytest.mark.parametrize(
        ("content", "options", "message"),
        [
            ("dose,note,outcome\n1,good,maybe", {}, "row 2, column 'outcome' holds 'maybe', which is not a class"),
            ("note,outcome\ngood,yes", {}, "no column 'dose'"),
            ("dose,note,outcome\n1,good,yes", {"drop": "dose"}, "is a feature of the main table"),
            ("dose,note,outcome\n1,good,yes", {"vocabulary": 5}, "vocabulary would have no effect"),
            (MAIN, {}, "the server would hold the test rows"),
        ],
    )
    def test_that_does_not_fit_is_refused(self, table, files, content, options, message):
        with pytest.raises(InputError, match=message):
            table(self.MAIN, text="note").load_foreign(table(content, "other.csv", **options), files)

    def test_must_be_a_table(self, table, files):
        with pytest.raises(InputError, match="must be another table"):
            table(self.MAIN).load_foreign(resolve(DataSource, "digits"), files)
