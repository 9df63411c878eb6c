"""Gradient descent, momentum and Adam, as settings of the one update in `_network`."""

import functools
import math
from typing import NamedTuple

import numpy as np

from hebbkit import schedules
from hebbkit._engine.arrays import Array

#: How many running averages each optimiser keeps of every parameter's gradient.
MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2}
_ADAM_MEMORY = 0.999


class Rule(NamedTuple):
    """``m = momentum * m + intake * g``, and ``v = memory * v + (1 - memory) * g**2``.

    The step is g, m, or ``m / (sqrt(v) + epsilon)``, as ``moments`` has 0, 1 or 2 rows.
    """

    moments: Array
    momentum: float
    intake: float
    decay: float
    #: A longer gradient is shortened to this length.
    longest: float
    memory: float = _ADAM_MEMORY
    epsilon: float = 1e-8


def make_rule(name: str, moments: Array, momentum: float, decay: float, *, is_auto: bool) -> Rule:
    """Return an optimiser's rule. An automatic rate is made safe by bounding the gradient."""
    if name == "adam":
        return Rule(moments, momentum, 1 - momentum, decay, math.inf)
    return Rule(moments, momentum, 1.0, decay, 1.0 if is_auto else math.inf)


def unbiased(rates: Array, first_step: int, momentum: float) -> Array:
    """Fold Adam's correction for averages that start at zero into the rates."""
    counts = np.arange(first_step, first_step + len(rates)) + 1.0
    corrected: Array = rates * np.sqrt(1 - _ADAM_MEMORY**counts) / (1 - momentum**counts)
    return corrected


@functools.lru_cache
def auto_rate(name: str, fan_in: int, depth: int, momentum: float) -> schedules.Schedule:
    """Return the schedule for standardised inputs and full-sized mini-batches."""
    # Adam moves every weight by about the rate, so a unit with more inputs needs a lower one.
    starts = {"sgd": 0.5, "momentum": 1 - momentum, "adam": min(0.03, 0.12 / math.sqrt(fan_in))}
    # The steps of all hidden layers add up, and ones that are too long kill rectified units.
    start = starts[name] / max(depth, 1) ** 1.25 if name == "adam" else starts[name]
    return schedules.cosine(start, start / 50)
