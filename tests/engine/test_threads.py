import multiprocessing
import os
import threading
import warnings

import joblib
import pytest
from threadpoolctl import threadpool_info

from hebbkit._engine import blas, driver, threads


def test_results_come_in_order_and_the_first_failure_is_raised():
    assert threads.map_blocks(lambda rows: (rows.start, rows.stop), 7, 3, 3) == [
        (0, 3),
        (3, 6),
        (6, 7),
    ]

    def fail(rows):
        if rows.start >= 5:
            raise ValueError(f"row {rows.start}")

    with pytest.raises(ValueError, match=r"row 5$"):
        threads.map_blocks(fail, 100, 1, 3)


def test_ctrl_c_stops_a_long_block_on_another_thread():
    started, stopped = threading.Event(), threading.Event()

    def block(_):
        if threading.current_thread() is threading.main_thread():
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in driver.slices(1 << 60, 1e9, longest=1):
                pass
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        threads.map_blocks(block, 2, 1, 2)
    assert stopped.wait(30)


def test_limits_from_outside_are_obeyed(monkeypatch):
    with joblib.parallel_config(n_jobs=1):
        assert threads.count_threads(None) == 1
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (threads.count_threads(None), threads.count_threads(3)) == (1, 3)


def test_blas_is_serial_inside_and_restored_after():
    def blas_threads(_=None):
        ours = {library.filepath for library in blas._libraries(per_thread=False)}
        return {info["num_threads"] for info in threadpool_info() if info["filepath"] in ours}

    before = blas_threads()
    assert all(counts <= {1} for counts in threads.map_blocks(blas_threads, 2, 1, 2))
    assert blas_threads() == before


def meet_on_two_threads():
    barrier = threading.Barrier(2, timeout=30)
    return sorted(threads.map_blocks(lambda _: barrier.wait(), 2, 1, 2))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="no fork on this system")
def test_the_pool_works_after_fork():
    meet_on_two_threads()
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert pool.apply(meet_on_two_threads) == [0, 1]
