"""Loading a large table, against pandas alone."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.measure import Bench, Table, times
from fl_core import DataSource, Files
from fl_core.ground.registry import resolve

_ROWS = 1_000_000
_FORMS = {
    "six decimals": {"float_format": "%.6f"},
    "every digit": {},
    "semicolons and decimal commas": {"sep": ";", "decimal": ","},
}


def against_pandas(bench: Bench) -> Table:
    """Ours includes the checks of every row, the split and the scaling. pandas only reads."""
    import pandas as pd

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(_ROWS, 10))).add_prefix("x")
    frame["y"] = (frame["x0"] > 0).astype(int)
    path = bench.new_folder() / "floats.csv"
    source = resolve(DataSource, {"name": "table", "path": str(path), "label": "y"})
    table = [[f"{_ROWS:,} rows of ten floats", "MB", "Ours, CPU s", "pandas, CPU s", "Ratio"]]
    for name, form in _FORMS.items():
        frame.to_csv(path, index=False, **form)
        layout = {key: value for key, value in form.items() if key != "float_format"}
        works = {"ours": partial(source.load, Files()), "pandas": partial(pd.read_csv, path, **layout)}
        ours, theirs = bench.medians({key: partial(_cpu_seconds, work) for key, work in works.items()}).values()
        table.append([name, f"{path.stat().st_size / 1e6:.0f}", f"{ours:.2f}", f"{theirs:.2f}", times(ours / theirs)])
    return table


def _cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started
