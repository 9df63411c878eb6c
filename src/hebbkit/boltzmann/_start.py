"""Where the hidden units start."""

import numpy as np

from hebbkit._engine.arrays import Array

_CANDIDATES = 128


def dividing_weights(rows: Array, mask: Array, rng: np.random.Generator) -> Array:
    """Return weights from the visible units, shaped like ``mask``: (hidden, visible).

    From small random weights, hidden units tend to learn one feature twice, and stay there. So each
    takes, of many random directions in the centred ``rows``, the one that most evenly divides the
    rows that earlier units cannot tell apart. Its field has a deviation of 1.
    """
    weights, cells = np.zeros(mask.shape), np.zeros(len(rows), np.int64)
    for unit, is_connected in enumerate(mask):
        candidates = rng.normal(size=(_CANDIDATES, len(rows))) @ rows * is_connected
        fields = rows @ candidates.T
        members = np.arange(cells.max() + 1)[:, None] == cells
        best = np.square(members @ np.sign(fields)).sum(axis=0).argmin()
        if (spread := np.sqrt(np.square(fields[:, best]).mean())) > 1e-6:
            weights[unit] = candidates[best] / spread
        cells = np.unique(2 * cells + (fields[:, best] > 0), return_inverse=True)[1]
    return weights
