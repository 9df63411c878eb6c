"""Times hebbkit and a peer in turn, and words the result."""

import importlib.metadata
import os
import subprocess
import sys
import tempfile
import time
from typing import Any, NamedTuple

from benchmarks.strength import require_full_strength

REGISTRY = {}
# BLAS and OpenMP threads spin for a while after a call, and would slow whoever runs next.
_SETTLE_SECONDS = 0.25


def benchmark(function):
    """Register a generator of result lines. It is given the `Datasets`."""
    REGISTRY[f"{function.__module__.rpartition('.')[2]}.{function.__name__}"] = function
    return function


class Timing(NamedTuple):
    seconds: float
    answer: Any


def race(*contestants, rounds=5, budget=20.0):
    """Run the contestants in turn, and return each one's best time with its answer.

    The best of several rounds leaves out compiling. One that has used ``budget`` seconds sits out.
    """
    timings = [[] for _ in contestants]
    for _ in range(rounds):
        for contestant, earlier in zip(contestants, timings, strict=True):
            if len(earlier) < 2 or sum(timing.seconds for timing in earlier) < budget:
                time.sleep(_SETTLE_SECONDS)
                began = time.perf_counter()
                answer = contestant()
                earlier.append(Timing(time.perf_counter() - began, answer))
                require_full_strength()
    return [min(earlier, key=lambda timing: timing.seconds) for earlier in timings]


def versioned(package):
    return f"{package} {importlib.metadata.version(package)}"


def _verdict(is_met):
    return "met" if is_met else "MISSED"


def speedup(peer, ours, theirs, target=None):
    """Word a ratio of two times in seconds."""
    line = f"{theirs / ours:.1f}x {peer} ({ours * 1e3:,.1f} ms against {theirs * 1e3:,.1f} ms)"
    return line + (f"; target {target:g}x {_verdict(theirs / ours >= target)}" if target else "")


def figure(what, value, layout=".4g", *, least=None, most=None):
    """Word a measured value, and whether it lies within its limits."""
    limits = [
        f"{word} {at:{layout}}"
        for word, at in (("at least", least), ("at most", most))
        if at is not None
    ]
    is_met = (least is None or value >= least) and (most is None or value <= most)
    target = f"; target {' and '.join(limits)} {_verdict(is_met)}" if limits else ""
    return f"{what}: {value:{layout}}{target}"


def require(condition, what):
    """Stop if an answer is wrong: the time of a wrong answer means nothing."""
    if not condition:
        raise AssertionError(f"Wrong answer: {what}")


def first_call_seconds(program, n_warm=3):
    """Return how long a new process takes to run ``program``, with a cold and a warm cache."""
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        times = []
        for _ in range(1 + n_warm):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", program], env=environment, check=True)
            times.append(time.perf_counter() - began)
    return times[0], min(times[1:])
