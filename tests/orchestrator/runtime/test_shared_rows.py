import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from operator import methodcaller

import pytest

from orchestrator.runtime.shared_rows import offering_rows

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def test_another_process_sees_the_rows_and_they_outlive_the_offer():
    with offering_rows((2, 3)) as offer, ProcessPoolExecutor(1, get_context("spawn")) as other:
        mine, theirs = offer.open(), offer.open()
        mine[1] = 7
        assert other.submit(methodcaller("open"), offer).result().tolist() == [[0] * 3, [7] * 3]
    mine[0] = 1
    assert theirs.sum() == 24 and offer.open() is None


def test_another_file_at_that_path_is_left_alone():
    with offering_rows((1, 1)) as offer, offering_rows((1, 1)) as other:
        assert replace(offer, path=other.path).open() is None
