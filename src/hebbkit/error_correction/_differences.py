"""Gradients by central differences, with a step that finds the function's own scale."""

import math
from collections.abc import Callable

import numpy as np

from hebbkit._engine.arrays import Array

#: The relative error that rounding is taken to leave in a function's value.
ROUNDING = 4 * float(np.finfo(np.float64).eps)
# The cube root of float64's precision balances rounding against the error of the formula.
_FIRST_STEP = 6e-6
_MOST_TRIES = 40


def central_differences(f: Callable[[Array], float], x: Array, value: float, sizes: Array) -> Array:
    """Return the gradient at x, where f is ``value``. ``sizes`` guesses each coordinate's scale."""
    steps = _FIRST_STEP * np.where(sizes > 0, sizes, 1)
    return np.array([_slope(f, x, value, axis, step) for axis, step in enumerate(steps.tolist())])


def _slope(f: Callable[[Array], float], x: Array, value: float, axis: int, step: float) -> float:
    noise = ROUNDING * abs(value)

    def measure(step: float) -> tuple[float, float]:
        """Return the slope, and how much f changes over the step."""
        above, below = x.copy(), x.copy()
        above[axis] += step
        below[axis] -= step
        high, low = f(above), f(below)
        slope = 0.0 if abs(high - low) <= noise else (high - low) / (above[axis] - below[axis])
        return slope, abs(high - value) + abs(low - value)

    slope, change = measure(step)
    for _ in range(_MOST_TRIES):
        if not change <= 1e4 * noise:
            break
        wider = measure(16 * step)
        if not math.isfinite(wider[1]):
            break
        step, (slope, change) = 16 * step, wider
    # A step far beyond the function's scale sees only its curvature, which drowns the slope.
    for _ in range(_MOST_TRIES):
        if change <= abs(value) or abs(slope) * step > 1e-3 * change:
            break
        narrower = measure(step / 16)
        if not narrower[1]:
            break
        step, (slope, change) = step / 16, narrower
    # A step that is too long shows in a slope that changes as the step shrinks.
    best, least_doubt = slope, math.inf
    for _ in range(_MOST_TRIES):
        finer, finer_change = measure(step / 4)
        if finer_change <= 1e3 * noise:
            break
        doubt = abs(finer - slope) * step / change if 0 < change < math.inf else math.inf
        if doubt < least_doubt:
            best, least_doubt = slope, doubt
        elif least_doubt < 1e-3:
            break
        if least_doubt < 1e-7:
            break
        step, slope, change = step / 4, finer, finer_change
    return best
