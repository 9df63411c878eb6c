"""Lets a restricted machine's rare bits and categories learn as fast as they safely can.

A bit's gradient shrinks with its variance, so a rare one would hardly learn. But where many rare
bits come together, one row moves them all, and a long step would swing the mass of their mode.
"""

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._ops.visible_units import VisibleLayer

_MOST_GAIN = 16
# What the gains of a crowd of rare bits may add up to. Only a fit settles its swings at the end.
FIT_BUDGET, STREAM_BUDGET = 20, 3
# Sweeps turn so few bits on and off together with ease.
_HARMLESS_COMPANY = 3
# A bit that is on in only a few rows gains nothing, or those would be learned by heart.
_ROWS_FOR_A_GAIN = 4


def moments(units: Array, center: Array, layer: VisibleLayer) -> Array:
    """Return each discrete unit's mean square, and that of its product with the row's length."""
    squares = np.square(units - center, dtype=np.float32)
    if layer.is_gaussian:
        squares *= layer.is_member
    return np.stack([np.ones(len(units), np.float32), squares.sum(axis=1)]) @ squares / len(units)


def gains(moments: Array, n_rows: int, budget: float, layer: VisibleLayer) -> Array:
    """Return how many times the rate each unit learns at, given the `moments` of so many rows."""
    variances = np.maximum(moments[0], 1e-9)
    wanted = np.minimum(0.25 / variances, n_rows / _ROWS_FOR_A_GAIN * variances)
    # About the number of rare bits that come with this one.
    company = moments[1] / variances - variances.sum()
    bearable = budget / np.maximum(company - _HARMLESS_COMPANY, 1e-9)
    safe = np.minimum(wanted, bearable).clip(1, _MOST_GAIN)
    return np.where(layer.is_member, safe, 1) if layer.is_gaussian else safe
