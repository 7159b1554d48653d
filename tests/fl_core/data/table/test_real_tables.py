import logging

import numpy as np
import pytest

from fl_core import DataSource, Files
from fl_core.ground.registry import resolve

pytestmark = pytest.mark.real_data


def sentences(site):
    options = {"columns": ["sentence", "sentiment"], "label": "sentiment", "text": "sentence"}
    return resolve(DataSource, {"name": "table", "path": f"sentiment/{site}_labelled.txt", **options})


def class_sizes(data):
    return np.bincount(np.concatenate([data.y_train, data.y_test])).tolist()


@pytest.mark.parametrize("site", ["yelp", "amazon_cells", "imdb"])
def test_every_sentence_is_a_row(data_dir, site):
    assert class_sizes(sentences(site).load(Files(data_dir))) == [500, 500]


def test_amazon_in_the_words_of_yelp(data_dir):
    yelp, files = sentences("yelp"), Files(data_dir)
    x, y = yelp.load_foreign(sentences("amazon_cells"), files)
    data = yelp.load(files)
    assert x.shape == (1000, *data.shape)
    # Only with shared columns and class numbers does Yelp's sentiment direction carry over.
    direction = data.x_train[data.y_train == 1].mean(axis=0) - data.x_train[data.y_train == 0].mean(axis=0)
    assert ((x @ direction > 0) == y).mean() > 0.65


@pytest.mark.long
def test_diabetes(data_dir, caplog):
    caplog.set_level(logging.INFO, "fl_core")
    codes = ["admission_type_id", "discharge_disposition_id", "admission_source_id", "diag_1", "diag_2", "diag_3"]
    options = {"label": "readmitted", "group": "patient_nbr", "drop": "encounter_id", "categorical": codes}
    source = resolve(DataSource, {"name": "table", "path": "diabetes/diabetic_data.csv.gz", **options})
    data = source.load(Files(data_dir))
    assert class_sizes(data) == [11_357, 35_545, 54_864]
    assert data.x_train.nbytes + data.x_test.nbytes < 150e6
    assert "A1Cresult: categories (4); features: 4" in caplog.text
    assert "race: categories (6), 1,837 missing" in caplog.text
