"""Decision functions of the classifiers that answer by their nearest prototype or box."""

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array

# The least score of the winning class, so that a tie falls the same way as in `predict`.
_TIE_BREAK = 1e-12
_CONFIDENCES = np.geomspace(1, 0.01, 14)


def class_margins(distances: Array, winners: Array, power: int) -> Array:
    """Return ``(dK - dJ) / (dK + dJ)`` for each row and class, from -1 to 1.

    dJ is the class's entry in ``distances`` to the ``power``, and dK the least of the others.
    """
    winning = np.arange(len(distances)), winners
    nearest = distances[winning][:, None]
    ratios = np.divide(nearest, distances, np.ones_like(distances), where=distances > nearest)
    margins: Array = 1 - 2 / (1 + ratios**power)
    margins[winning] = -1
    margins[winning] = np.maximum(-margins.max(axis=1), _TIE_BREAK)
    return margins


def best_confidence(logits: Array, rows: Rows) -> float:
    """Return the factor up to 1 on the ``logits`` under which the rows' labels are likeliest."""
    logits = np.ascontiguousarray(logits.T - logits.max(axis=1))
    own = logits[rows.targets, np.arange(rows.n_rows)]
    weights, own = rows.weights * np.isfinite(own), np.nan_to_num(own, neginf=0)
    best, least = 1.0, np.inf
    for confidence in _CONFIDENCES:
        loss = weights @ (np.log(np.exp(confidence * logits).sum(axis=0)) - confidence * own)
        if loss >= least:
            break
        best, least = float(confidence), loss
    return best
