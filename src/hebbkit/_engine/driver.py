"""Runs a range of steps in slices, so that Python gets a turn about ten times a second.

That turn is what gives Ctrl-C, progress bars, divergence checks and traces. Kernels index their
schedules and random draws by the step, so where the slices fall never changes a result.
"""

import time
from collections.abc import Iterator

from hebbkit._engine.threads import stop_if_cancelled

SLICE_SECONDS = 0.1
# Multiply-adds in the first slice, before anything has been timed.
FIRST_SLICE_WORK = 3e7
_MOST_GROWTH = 8


def slices(n_steps: int, step_work: float, *, longest: int = 1 << 62) -> Iterator[tuple[int, int]]:
    """Yield ``(start, stop)`` ranges that cover ``n_steps``, sized by how long the last one took.

    ``step_work`` is a rough count of one step's multiply-adds. No range exceeds ``longest``.
    """
    start, length = 0, FIRST_SLICE_WORK / max(step_work, 1e-9)
    while start < n_steps:
        stop_if_cancelled()
        stop = min(n_steps, start + min(longest, max(1, int(length))))
        began = time.perf_counter()
        yield start, stop
        elapsed = max(time.perf_counter() - began, 1e-9)
        length = (stop - start) * min(SLICE_SECONDS / elapsed, _MOST_GROWTH)
        start = stop
