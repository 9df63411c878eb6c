"""The offset and scale in which a network sees each input, and how a stream revises them."""

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._base.moments import column_moments
from hebbkit._engine.arrays import Array
from hebbkit._engine.threads import block_rows

_SAMPLE_ROWS = 2048
# This many columns with the very same range are taken to share a unit, as pixels do.
_LEAST_ALIKE = 8
# Learning copes with a scale that is too small by less than this, and keeps what it has learned.
_FAR, _FAR_SHARE, _ENOUGH_EVIDENCE = 32, 0.1, 8
_WATCHED_ROWS = 256


def input_scale(batch: Batch, seed: int, n_jobs: int | None) -> tuple[Array, Array, Array]:
    """Return each column's offset, its scale, and whether it is constant.

    The scale is the deviation. But that of a column which rests at its lowest value in most rows
    is far below its other values, and dividing by it would let one lit pixel drown all the rest.
    """
    mean, deviation = column_moments(batch, n_jobs)
    lows, highs = batch.total(_extremes, block_rows(8 * len(mean)), n_jobs)
    low, high = np.min(lows, axis=0).astype(float), np.max(highs, axis=0).astype(float)
    sample = batch.sample(_SAMPLE_ROWS, seed).X
    lit_share = np.count_nonzero(sample > low.astype(sample.dtype), axis=0) / len(sample)
    is_rare = lit_share < 0.5
    lit_size = np.hypot(deviation, mean - low) / np.sqrt(np.maximum(lit_share, 1 / batch.n_rows))
    floor = np.minimum(lit_size, high - low) / 2

    is_constant = deviation == 0
    ranges, counts = np.unique(np.c_[low, high][~is_constant], axis=0, return_counts=True)
    if counts.size and counts.max() >= max(_LEAST_ALIKE, counts.sum() / 3):
        bottom, top = ranges[counts.argmax()]
        floor[(low == bottom) & (high <= top)] = (top - bottom) / 2
    scale = np.maximum(deviation, is_rare * floor)
    # A stream may yet vary a constant column, and too large a scale is the harmless mistake.
    fallback = np.maximum(np.abs(mean), scale[~is_constant].max(initial=0) or 1.0)
    scale = np.where(is_constant, fallback, scale)
    # Dark pixels stay zero, which the network's products can skip.
    offset = np.where(is_rare, low, mean)
    return offset, np.maximum(scale, np.finfo(batch.X.dtype).tiny), is_constant


def widen_scale(batch: Batch, offset: Array, scale: Array, evidence: Array) -> tuple[Array, Array]:
    """Return the factor by which each column of a stream has outgrown its scale, and new evidence.

    The evidence counts the values that lie far out, less a share of all values (Page, 1954). So a
    lasting change builds it up over calls of any size, and a few outliers fade from it.
    """
    X = batch.X if batch.sample_weight is None else batch.X[batch.sample_weight > 0]
    sizes = np.abs(X[:: len(X) // _WATCHED_ROWS + 1] - offset) / scale
    is_far, factors = sizes > _FAR, np.ones(len(scale))
    evidence = np.maximum(evidence + is_far.sum(axis=0) - _FAR_SHARE * len(sizes), 0)
    for column in np.flatnonzero((evidence >= _ENOUGH_EVIDENCE) & is_far.any(axis=0)):
        factors[column], evidence[column] = np.median(sizes[is_far[:, column], column]), 0
    return factors, evidence


def mean_weight(batch: Batch) -> float:
    """Return the mean of the rows' weights."""
    return float(batch.total(_total_weight, 1 << 20, 1)[0] / batch.n_rows)


def _total_weight(block: Batch) -> tuple[float]:
    return (float(block.n_rows if block.sample_weight is None else block.sample_weight.sum()),)


def _extremes(block: Batch) -> tuple[list[Array], list[Array]]:
    X = block.X if block.sample_weight is None else block.X[block.sample_weight > 0]
    return ([X.min(axis=0)], [X.max(axis=0)]) if len(X) else ([], [])
