"""Learning rates that change with the step.

``learning_rate=`` takes a number, one of these schedules, or any function of the step. A schedule
runs from ``start`` to ``end`` over ``n_steps``, by default the whole of ``fit``, and then holds.

>>> linear(0.5, 0.1, n_steps=5)([0, 2, 4, 99])
array([0.5, 0.3, 0.1, 0.1])
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Schedule", "constant", "cosine", "exponential", "inverse_time", "linear"]

# Each maps the start, the end and the progress from 0 to 1 to a value.
_CURVES: dict[str, Callable[[float, float, Any], Any]] = {
    "linear": lambda start, end, at: start + (end - start) * at,
    "exponential": lambda start, end, at: start * np.exp(math.log(end / start) * at),
    "inverse_time": lambda start, end, at: start / (1 + (start / end - 1) * at),
    "cosine": lambda start, end, at: end + (start - end) * (1 + np.cos(np.pi * at)) / 2,
}


@dataclass(frozen=True)
class Schedule:
    """A curve from ``start`` to ``end``. Make one with the functions of this module."""

    curve: str
    start: float
    end: float
    n_steps: int | None = None

    def __post_init__(self) -> None:
        if self.curve not in _CURVES:
            raise ValueError(f"curve must be one of {list(_CURVES)}, not {self.curve!r}.")
        is_ratio = self.curve in ("exponential", "inverse_time")
        for value in (self.start, self.end):
            is_number = (type(value) is float or isinstance(value, Real)) and 0 <= value < math.inf
            if not is_number or (is_ratio and value == 0):
                least = "above 0" if is_ratio else "of at least 0"
                raise ValueError(f"A {self.curve} schedule needs numbers {least}, not {value!r}.")
        if self.n_steps is not None and not (
            isinstance(self.n_steps, Integral) and self.n_steps > 0
        ):
            raise ValueError(f"n_steps must be a whole number above 0, not {self.n_steps!r}.")

    def __call__(self, step: ArrayLike, horizon: int | None = None) -> Any:
        """Return the value at each step. ``horizon`` stands in for a missing ``n_steps``."""
        if self.start == self.end:
            return np.full(np.shape(step), float(self.start))[()]
        if not (n_steps := self.n_steps or horizon):
            raise ValueError("Outside a model, a schedule needs n_steps=.")
        progress = np.minimum(np.divide(step, max(n_steps - 1, 1)), 1)
        return _CURVES[self.curve](self.start, self.end, progress)


def constant(rate: float) -> Schedule:
    """The same rate at every step."""
    return Schedule("linear", rate, rate)


def linear(start: float, end: float = 0.0, n_steps: int | None = None) -> Schedule:
    """Falls by the same amount at each step."""
    return Schedule("linear", start, end, n_steps)


def exponential(start: float, end: float | None = None, n_steps: int | None = None) -> Schedule:
    """Falls by the same factor at each step; by default to a hundredth of ``start``."""
    return Schedule("exponential", start, start / 100 if end is None else end, n_steps)


def inverse_time(start: float, end: float | None = None, n_steps: int | None = None) -> Schedule:
    """Falls as ``start / (1 + c * step)``; by default to a hundredth of ``start``."""
    return Schedule("inverse_time", start, start / 100 if end is None else end, n_steps)


def cosine(start: float, end: float = 0.0, n_steps: int | None = None) -> Schedule:
    """Falls along half a cosine: slowly, then fast, then slowly."""
    return Schedule("cosine", start, end, n_steps)
