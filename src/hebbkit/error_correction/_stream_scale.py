"""How a stream revises the scale in which a network sees each input."""

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import lean_kernel

# Learning copes with a scale that is too small by less than this, and keeps what it has learned.
_FAR, _FAR_SHARE, _ENOUGH_EVIDENCE = 32, 0.1, 8
_WATCHED_ROWS = 256


def widen_scale(
    batch: Batch, offset: Array, scale: Array, evidence: Array
) -> tuple[Array | None, Array]:
    """Return how far a stream's columns have outgrown their scales, or None, and new evidence.

    The evidence counts the values that lie far out, less a share of all values (Page, 1954). So a
    lasting change builds it up over calls of any size, and a few outliers fade from it.
    """
    batch = batch.sample(_WATCHED_ROWS, seed=0)
    X = batch.X if batch.sample_weight is None else batch.X[batch.sample_weight > 0]
    sizes, evidence = (X - offset) / scale, evidence.copy()
    if not _weigh_evidence(sizes, evidence):
        return None, evidence
    sizes, factors = np.abs(sizes), np.ones(len(scale))
    is_far = sizes > _FAR
    for column in np.flatnonzero((evidence >= _ENOUGH_EVIDENCE) & is_far.any(axis=0)):
        factors[column], evidence[column] = np.median(sizes[is_far[:, column], column]), 0
    return factors, evidence


@lean_kernel
def _weigh_evidence(sizes: Array, evidence: Array) -> bool:
    """Add these rows to the evidence, and say whether it is enough for a column that is far out."""
    is_enough = False
    for j in range(evidence.size):
        n_far = 0
        for row in range(len(sizes)):
            n_far += abs(sizes[row, j]) > _FAR
        evidence[j] = max(evidence[j] + n_far - _FAR_SHARE * len(sizes), 0)
        is_enough |= n_far > 0 and evidence[j] >= _ENOUGH_EVIDENCE
    return is_enough
