"""Dates, units, workbooks, quantities as labels, and long files."""

import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook

from fl_core import InputError, run_trial

NUMBERS = [row * 7 % 40 + 1 for row in range(120)]


def csv(cells, **layout):
    return pd.DataFrame({"v": cells, "outcome": np.arange(len(cells)) % 2}).to_csv(index=False, **layout)


def workbook(rows, **more_sheets):
    book = Workbook()
    for name, cells in {"first": rows, **more_sheets}.items():
        sheet = book.create_sheet(name)
        for row in cells:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def assert_same(left, right):
    for name in ("x_train", "y_train", "x_test", "y_test"):
        np.testing.assert_allclose(getattr(left, name), getattr(right, name), atol=1e-6)


@pytest.mark.parametrize("form", ["USD {}", "₹{}", "R$ {}", "{} m2", "{} years", "{}元", "approx. {}", "{}+", "'{}"])
def test_decorated_numbers_are_refused_until_they_are_called_numeric(load, form):
    content = csv([form.format(number) for number in NUMBERS])
    with pytest.raises(InputError, match=r"column 'v' .* a number with a unit"):
        load(content)
    assert_same(load(content, numeric="v"), load(csv(NUMBERS)))


def test_two_units_in_one_column_are_refused(load):
    with pytest.raises(InputError, match=r"row 4, column 'v' holds '3 lb'.* the same unit"):
        load(csv(["1 kg", "2 kg", "3 lb", "4 kg"]), numeric="v")


@pytest.mark.parametrize(
    ("form", "values", "warns"), [("V{}", 40, True), ("ward {}", 4, True), ("{}/10", 4, True), ("[{}-50)", 4, False)]
)
def test_codes_stay_categories(load, caplog, form, values, warns):
    data = load(csv([form.format(number % values) for number in NUMBERS]))
    assert data.shape == (min(values, 31),)
    assert ("taken as a category" in caplog.text) == warns


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%Y-%m-%dT09:30:00+02:00",
        "%d.%m.%Y",
        "%d %b %Y",
        "%B %d, %Y",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d-%m-%Y 09:30",
        "%m/%d/%Y 9:30 PM",
    ],
)
def test_a_date_is_the_time_that_has_passed(load, form):
    days = [(date(2023, 12, 10) + timedelta(number)).strftime(form) for number in NUMBERS[:10]]
    assert_same(load(csv(days)), load(csv(NUMBERS[:10])))


def test_noon_and_afternoon_are_told_from_morning(load):
    times = ["12:30 AM", "9:30 AM", "12:30 PM", "9:30 PM"] * 3
    assert_same(load(csv([f"7/17/2024 {time}" for time in times])), load(csv([0, 9, 12, 21] * 3)))


def test_day_and_month_are_never_guessed(load):
    content = csv(["01/02/2023", "01/03/2023", "02/02/2023"] * 4)
    with pytest.raises(InputError, match=r"row 2, .* ambiguous, .* set date_format"):
        load(content)
    assert_same(load(content, date_format="%d/%m/%Y"), load(csv([0, 28, 1] * 4)))
    assert_same(load(content, date_format="%m/%d/%Y"), load(csv([0, 1, 31] * 4)))


def test_a_column_with_both_orders_is_refused(load):
    with pytest.raises(InputError, match="row 4, column 'v' holds '07/17/2024', which looks like a date"):
        load(csv(["17/07/2024", "18/07/2024", "07/17/2024"] * 4))


@pytest.mark.parametrize(
    "labels",
    [["a", "b", "a;b"], ["a|b", "b|c", "a|c"], ["1", "2", "1,2"], ["a", "b", "a b"], ["['a']", "['b']", "['a', 'b']"]],
    ids=str,
)
def test_several_labels_in_a_cell_are_refused(load, labels):
    with pytest.raises(InputError, match="multi-label"):
        load(pd.DataFrame({"v": NUMBERS, "outcome": labels * 40}).to_csv(index=False))


@pytest.mark.parametrize(
    "labels",
    [
        ["Texas", "Paris, Texas", "Paris, France"],
        ["good", "very good", "bad"],
        ["1", "1,5", "5"],
        ["(0, 1]", "(1, 2]", "(2, 3]"],
    ],
    ids=str,
)
def test_one_label_of_several_words_is_a_class(load, labels):
    assert load(pd.DataFrame({"v": NUMBERS, "outcome": labels * 40}).to_csv(index=False)).classes == 3


def test_codes_that_differ_only_in_case_are_not_merged(load):
    with pytest.raises(InputError, match="'AA', 'Aa', 'aa', which differ only in case"):
        load(csv(["AA", "Aa", "aa"] * 10))
    assert_same(load(csv(["m"] + ["F", "M"] * 10)), load(csv(["M"] + ["F", "M"] * 10)))


def test_a_workbook_equals_its_csv(load):
    rows = [["v", "day", "note", "outcome"]]
    rows += [[n + 0.125, date(2024, 1, n % 28 + 1), ['a "b"', "c\td", None][n % 3], n % 2] for n in NUMBERS]
    assert_same(load(workbook(rows)), load(pd.DataFrame(rows).to_csv(index=False, header=False)))
    with pytest.raises(InputError, match="set sheet to one"):
        load(workbook([["notes"]], second=rows))
    assert_same(load(workbook([["notes"]], second=rows), sheet="second"), load(workbook(rows)))


@pytest.mark.parametrize(("cell", "message"), [("#DIV/0!", "row 2, column 'v'"), ("=1+1", "formulas have no results")])
def test_a_broken_cell_of_a_workbook_is_not_taken_as_missing(load, cell, message):
    with pytest.raises(InputError, match=message):
        load(workbook([["v", "outcome"], [cell, 0], *([n, n % 2] for n in NUMBERS)]))


def test_a_class_of_one_row_is_trained_on(load, caplog):
    data = load(csv(NUMBERS) + "5,2\n", single_row_classes=True)
    assert (np.bincount(data.y_train).tolist(), np.bincount(data.y_test).tolist()) == ([48, 48, 1], [12, 12])
    assert "never tested" in caplog.text


def test_regression_reports_its_error_in_the_labels_units(tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 1500))
    frame = pd.DataFrame({"x": x, "price": 1e9 + 500 * x + 50 * noise})
    frame[:1200].to_csv(tmp_path / "houses.csv", index=False)
    frame[1200:].to_csv(tmp_path / "trusted.csv", index=False)
    main, public = ({"name": "table", "path": f"{name}.csv", "label": "price"} for name in ("houses", "trusted"))
    settings = {"dataset": main, "public_dataset": public, "task": "regression", "model": "logreg", "lr": 0.2}
    for defense in ("mean", "server_only"):
        result = run_trial(settings | {"defense": defense, "public_size": 200, "rounds": 30}, data_dir=tmp_path)
        assert [row["value"] for row in result.metrics if row["name"] == "rmse"][-1] == pytest.approx(50, rel=0.15)


LONG = np.random.default_rng(0).integers(1, 10**6, 1200)


@pytest.mark.parametrize("numbers", [LONG, LONG / 7], ids=["whole", "fractions"])
@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet"])
def test_a_long_file_gives_what_numpy_computes(load, numbers, form):
    cells = np.where(np.arange(1200) == 1100, -999, numbers)
    content = csv(cells, sep=";", decimal=",") if form == "semicolons" else csv(cells)
    if form == "parquet":
        content = pd.DataFrame({"v": cells, "outcome": np.arange(1200) % 2}).to_parquet()
    data = load(content, missing=[-999])
    x, known = np.concatenate([data.x_train, data.x_test])[:, 0], np.sort(np.delete(numbers, 1100))
    x = np.sort(x[x != 0])  # the missing value
    np.testing.assert_allclose((x - x[0]) / np.ptp(x), (known - known[0]) / np.ptp(known), atol=1e-6)


@pytest.mark.parametrize(
    ("numbers", "row", "message"),
    [
        (LONG / 7, "inf,0", "row 1202, column 'v' holds 'inf'"),
        (LONG / 7, '"1,5",0', "mixes decimal marks"),
        (LONG / 7, "1.5", "row 1202 has 1 cells"),
        (LONG / 7, "v,outcome", "row 1202, .* repeats the header"),
        (LONG / 7, "1.5,0,1", "row 1202 has 3 cells"),
        (LONG / 7, '"1.5,0', "row 1202 opens a quote"),
        (LONG / 7, "\n,\nx,0", "row 1204, column 'v' holds 'x'"),
        (LONG, '"007",0', "row 1202, column 'v' holds '007', with a leading zero"),
        (LONG, "007,0", "row 1202, column 'v' holds '007', with a leading zero"),
    ],
)
def test_a_fault_at_the_end_of_a_long_file_is_found(load, numbers, row, message):
    with pytest.raises(InputError, match=message):
        load(csv(numbers) + row)
