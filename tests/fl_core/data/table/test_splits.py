"""The test split, groups, and clients from a column."""

import numpy as np
import pytest

from fl_core import InputError, run_trial
from fl_core.settings import Settings
from fl_core.training.setup import split_data

# Three stays for each of 40 patients. The weight tells the patient, and the height the hospital.
STAYS = "patient,hospital,height,weight,outcome\n" + "".join(
    f"p{i // 3},{('north', 'East', 'west')[i % 3]},{(2, 1, 3)[i % 3]},{i // 3}.5,{int(i >= 60)}\n" for i in range(120)
)


@pytest.mark.parametrize("split_seed", range(3))
def test_a_group_stays_on_one_side(load, split_seed):
    data = load(STAYS, group="patient", drop="hospital", split_seed=split_seed)
    assert data.shape == (2,)
    assert (len(data.y_train), len(data.y_test)) == (96, 24)
    assert not set(data.x_train[:, 1]) & set(data.x_test[:, 1])
    assert len(set(zip(data.groups, data.x_train[:, 1], strict=True))) == data.groups.max() + 1 == 32


def test_split_seed_alone_picks_the_test_rows(load):
    first, again, other = (load(STAYS, drop="patient", split_seed=seed).x_test for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_groups_that_hide_a_class_are_refused(load):
    with pytest.raises(InputError, match=r"leaves no (training|test) row of class"):
        load("ward,dose,outcome\n" + "a,1,0\nb,2,1\n" * 5, group="ward")


def test_a_missing_group_is_refused(load):
    with pytest.raises(InputError, match="row 2, column 'patient' is empty"):
        load(STAYS.replace("p0,", ",", 1), group="patient")


def test_each_value_of_the_column_is_a_client(table, files):
    source = table(STAYS, group="patient", client_column="hospital")
    data = source.load(files)
    settings = Settings.parse({"dataset": source, "partition": "column", "clients": 3, "validation_fraction": 0.2})
    split = split_data(settings, data)
    heights = np.unique(data.x_train[:, 0])
    assert [set(data.x_train[shard, 0]) for shard in split.shards] == [{height} for height in heights]
    assert sorted(np.concatenate([*split.shards, split.validation])) == list(range(96))


@pytest.mark.parametrize(
    ("options", "clients", "message"),
    [
        ({"client_column": "hospital"}, 12, "set clients: 3"),
        ({"client_column": "hospital"}, 2, "set clients: 3"),
        ({}, 3, "client_column: NAME"),
    ],
)
def test_partition_column_says_what_it_needs(table, files, options, clients, message):
    source = table(STAYS, drop="patient", **options)
    with pytest.raises(InputError, match=message):
        split_data(Settings.parse({"dataset": source, "partition": "column", "clients": clients}), source.load(files))


def test_a_table_trains(table, tmp_path):
    source = table(STAYS, group="patient", client_column="hospital")
    settings = {"model": "logreg", "partition": "column", "clients": 3, "byzantine": 0, "rounds": 40, "lr": 0.5}
    assert run_trial({"dataset": source, **settings}, data_dir=tmp_path).final_accuracy > 0.85
