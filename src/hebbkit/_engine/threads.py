"""Runs fixed blocks of work on a pool of threads.

Blocks are cut by the size of the work and never by the number of threads, and BLAS is held to one
thread meanwhile, so results have the same bits for any ``n_jobs``. Numba's own ``parallel=True``
is avoided: it does not survive ``fork``, nor calls from two threads.
"""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import joblib
import numpy as np

from hebbkit._engine.arrays import Array, round_up
from hebbkit._engine.blas import serial_blas

Result = TypeVar("Result")

# Multiply-adds in a block: enough to dwarf the cost of handing it to a thread.
_BLOCK_WORK = 1 << 23

_count_cores = functools.cache(joblib.cpu_count)
_worker = threading.local()


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(_count_cores(), 4), thread_name_prefix="hebbkit")


if hasattr(os, "register_at_fork"):
    # A forked child has the pool, but none of the threads behind it.
    os.register_at_fork(after_in_child=_pool.cache_clear)


def count_threads(n_jobs: int | None) -> int:
    """Resolve ``n_jobs``. None is every core that joblib and ``OMP_NUM_THREADS`` leave us."""
    cores: int = _count_cores()
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            cores = min(cores, int(limit))
        return min(cores, count_threads(joblib.parallel.get_active_backend()[1] or -1))
    return int(n_jobs) if n_jobs > 0 else max(1, cores + 1 + int(n_jobs))


def block_rows(row_work: float, *, least: int = 1, most: int = 1 << 16) -> int:
    """Return how many rows make a block, a multiple of ``least``, given a row's multiply-adds."""
    return round_up(max(1, min(most, int(_BLOCK_WORK / max(row_work, 1)))), least)


def stop_if_cancelled() -> None:
    """Let a long block end early, once another block has failed or the user pressed Ctrl-C."""
    if getattr(_worker, "failures", None):
        raise CancelledError


def map_blocks(
    function: Callable[[slice], Result], n_rows: int, block: int, n_jobs: int | None
) -> list[Result]:
    """Call ``function`` on each run of ``block`` rows, and return the results in order."""
    blocks = [slice(start, min(start + block, n_rows)) for start in range(0, n_rows, block)]
    is_nested = getattr(_worker, "failures", None) is not None
    n_threads = 1 if len(blocks) < 2 or is_nested else min(count_threads(n_jobs), len(blocks))
    with serial_blas:
        if n_threads == 1:
            return [function(rows) for rows in blocks]
        return _map_on_threads(function, blocks, n_threads)


def _map_on_threads(
    function: Callable[[slice], Result], blocks: list[slice], n_threads: int
) -> list[Result]:
    waiting, taking = iter(range(len(blocks))), threading.Lock()
    results: dict[int, Result] = {}
    failures: dict[int, BaseException] = {}
    # Only a failure that is not about one block's rows cuts other blocks short: the error that a
    # user sees then names the first bad row, whichever thread met one first.
    interruptions: list[BaseException] = []

    def work() -> None:
        _worker.failures, position = interruptions, -1
        try:
            while not failures:
                with taking:
                    position = next(waiting, -1)
                if position < 0:
                    return
                with serial_blas:
                    results[position] = function(blocks[position])
        except BaseException as failure:
            failures[position] = failure
            if not isinstance(failure, Exception):
                interruptions.append(failure)
        finally:
            _worker.failures = None

    helpers = [_pool().submit(work) for _ in range(n_threads - 1)]
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except KeyboardInterrupt as interruption:
        interruptions.append(interruption)
    if interruptions or failures:
        raise interruptions[0] if interruptions else failures[min(failures)]
    return [results[position] for position in range(len(blocks))]


def stack_blocks(
    function: Callable[[slice], Array], n_rows: int, block: int, n_jobs: int | None
) -> Array:
    """Like `map_blocks`, but write the answers, one for each row and of one dtype, to one array."""
    if n_rows <= block:
        with serial_blas:
            return function(slice(0, n_rows))
    results: list[Array] = []
    allocating = threading.Lock()

    def fill(rows: slice) -> None:
        answer = function(rows)
        with allocating:
            if not results:
                results.append(np.empty((n_rows, *answer.shape[1:]), answer.dtype))
        results[0][rows] = answer

    map_blocks(fill, n_rows, block, n_jobs)
    return results[0]


def map_rows(
    function: Callable[[Array], Array], rows: Array, block: int, n_jobs: int | None
) -> Array:
    """Apply ``function`` to blocks of ``rows`` and stack its answers."""
    return stack_blocks(lambda part: function(rows[part]), len(rows), block, n_jobs)


def product(left: Array, right: Array, n_jobs: int | None) -> Array:
    """Return ``left @ right``, computed on our threads so that its bits do not depend on them."""
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    map_blocks(
        lambda rows: np.matmul(left[rows], right, out=result[rows]),
        len(left),
        block_rows(right.size, least=192),
        n_jobs,
    )
    return result
