"""Nothing is fitted on a trial's validation rows."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fl_core import Files, Settings, run_trial
from fl_core.material.data.npz import Npz
from fl_core.settings.corrections import loaded_corrections
from fl_core.training.setup import fitted, load_data, split_data

ROWS = np.arange(40)
TRIAL = {"validation_fraction": 0.25, "clients": 3, "byzantine": 0, "rounds": 2, "batch_size": 4, "seed": 3}


def arrays(folder, changed):
    x, y = np.c_[ROWS, ROWS % 7 + 1e6 * changed], ROWS % 2 + 100.0 * changed
    np.savez(folder / "a", x_train=x, y_train=y, x_test=x[:1] * 0, y_test=[0.5])
    np.savez(folder / "b", x_train=[[1, 2]], y_train=[3.0])
    main, public = ({"name": "npz", "path": f"{name}.npz"} for name in "ab")
    return {"dataset": main, "public_dataset": public, "task": "regression"}


def table(folder, changed):
    cells = {"dose": np.where(changed, np.nan, ROWS % 7), "ward": np.where(changed, "z", np.resize([*"abc"], 40))}
    cells |= {"note": np.where(changed, "new words", np.resize(["good", "bad"], 40)), "y": ROWS + 100.5 * changed}
    pd.DataFrame(cells).to_csv(folder / "a.csv", index=False)
    (folder / "b.csv").write_text("dose,ward,note,y\n3,z,new good,7\n")
    main, public = ({"name": "table", "path": f"{name}.csv", "label": "y"} for name in "ab")
    return {"dataset": main | {"text": "note"}, "public_dataset": public, "task": "regression"}


def pictures(folder, changed):
    for row in ROWS:
        (folder / f"set/{row // 20}").mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), 255 if changed[row] else int(row)).save(folder / f"set/{row // 20}/{row:02}.png")
    return {"dataset": {"name": "images", "path": "set"}}


def leaf(folder, changed):
    user = {"x": np.where(changed, "zzzzzz", np.resize(["ab", "bbc", "c"], 40)).tolist(), "y": (ROWS % 2).tolist()}
    (folder / "a.json").write_text(json.dumps({"user_data": {"al": user}}))
    return {"dataset": {"name": "leaf", "path": "a.json"}}


@pytest.mark.parametrize("write", [arrays, table, pictures, leaf])
def test_a_validation_row_changes_no_other_row(tmp_path, write):
    def trained_on(changed):
        settings = Settings.parse(TRIAL | write(tmp_path, changed))
        loaded = load_data(settings, Files(tmp_path))
        assert loaded_corrections(settings, loaded) == ["validation"]
        data = fitted(settings, loaded)
        kept = np.concatenate(split_data(settings, data).shards)
        return [each.tolist() for each in (data.x_train[kept], data.y_train[kept], data.x_test, *(data.foreign or ()))]

    clean = trained_on(ROWS < 0)
    assert trained_on(ROWS % 2 == 0) != clean
    assert any(trained_on(row == ROWS) == clean for row in ROWS)


def test_a_trial_trains_on_the_refitted_data(tmp_path):
    settings = TRIAL | arrays(tmp_path, ROWS < 0)
    parsed = Settings.parse(settings)
    held_out = np.isin(ROWS, split_data(parsed, load_data(parsed, Files(tmp_path))).validation)
    clean = run_trial(settings, data_dir=tmp_path).rounds[-1]["test_loss"]
    assert run_trial(TRIAL | arrays(tmp_path, held_out), data_dir=tmp_path).rounds[-1]["test_loss"] == clean


def test_other_runs_keep_their_numbers_and_ids(tmp_path):
    class Doubled(Npz):
        def load(self, files):
            return replace(data := super().load(files), x_train=2 * data.x_train)

    np.savez(tmp_path / "a", x_train=ROWS[:, None], y_train=ROWS % 2, x_test=[[0]], y_test=[0])
    own = {"name": "npz", "path": "a.npz"}
    cases = [{}, {"dataset": own, "validation_fraction": 0}, {"dataset": own | {"standardise": False}}]
    for case in [*cases, {"dataset": Doubled(path="a.npz")}]:
        settings = Settings.parse(TRIAL | case)
        data = load_data(settings, Files(tmp_path))
        assert not loaded_corrections(settings, data)
        np.testing.assert_array_equal(fitted(settings, data).x_train, data.x_train)
