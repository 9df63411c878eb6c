"""The offset and scale in which a network sees each input, and how a stream revises them."""

from typing import NamedTuple

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._base.blockwise import float_dtype
from hebbkit._base.moments import column_moments
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import block_rows

_SAMPLE_ROWS = 2048
# This many columns with the very same range are taken to share a unit, as pixels do.
_LEAST_ALIKE = 8
# Learning copes with a scale that is too small by less than this, and keeps what it has learned.
_FAR, _FAR_SHARE, _ENOUGH_EVIDENCE = 32, 0.1, 8
_WATCHED_ROWS = 256


class InputScale(NamedTuple):
    """What each column is like."""

    mean: Array
    #: The mean, or the lowest value of a column that rests there.
    offset: Array
    scale: Array
    is_constant: Array


def input_scale(batch: Batch, seed: int, n_jobs: int | None) -> InputScale:
    """Measure the columns.

    The scale is the deviation. But that of a column which rests at its lowest value in most rows
    is far below its other values, and dividing by it would let one lit pixel drown all the rest.
    """
    mean, deviation = column_moments(batch, n_jobs)
    lows, highs = batch.total(_extremes, block_rows(8 * len(mean)), n_jobs)
    low, high = np.min(lows, axis=0).astype(float), np.max(highs, axis=0).astype(float)
    sample = batch.sample(_SAMPLE_ROWS, seed).X
    n_lit = np.zeros(len(low), np.int32)
    _count_above(sample, low.astype(sample.dtype), n_lit)
    lit_share = n_lit / len(sample)
    is_rare = lit_share < 0.5
    lit_size = np.hypot(deviation, mean - low) / np.sqrt(np.maximum(lit_share, 1 / batch.n_rows))
    floor = np.minimum(lit_size, high - low) / 2

    is_constant = deviation == 0
    # Complex numbers sort as pairs do, and much faster.
    ranges, counts = np.unique((low + 1j * high)[~is_constant], return_counts=True)
    if counts.size and counts.max() >= max(_LEAST_ALIKE, counts.sum() / 3):
        bottom, top = ranges.real[counts.argmax()], ranges.imag[counts.argmax()]
        floor[(low == bottom) & (high <= top)] = (top - bottom) / 2
    scale = np.maximum(deviation, is_rare * floor)
    # A stream may yet vary a constant column, and too large a scale is the harmless mistake.
    fallback = np.maximum(np.abs(mean), scale[~is_constant].max(initial=0) or 1.0)
    scale = np.where(is_constant, fallback, scale)
    # Dark pixels stay zero, which the network's products can skip.
    offset = np.where(is_rare, low, mean)
    scale = np.maximum(scale, np.finfo(float_dtype(sample)).tiny)
    return InputScale(mean, offset, scale, is_constant)


def widen_scale(
    batch: Batch, offset: Array, scale: Array, evidence: Array
) -> tuple[Array | None, Array]:
    """Return how far a stream's columns have outgrown their scales, or None, and new evidence.

    The evidence counts the values that lie far out, less a share of all values (Page, 1954). So a
    lasting change builds it up over calls of any size, and a few outliers fade from it.
    """
    X = batch.X if batch.sample_weight is None else batch.X[batch.sample_weight > 0]
    sizes, evidence = (X[:: len(X) // _WATCHED_ROWS + 1] - offset) / scale, evidence.copy()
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


def mean_weight(batch: Batch) -> float:
    """Return the mean of the rows' weights."""
    return float(batch.total(_total_weight, 1 << 20, 1)[0] / batch.n_rows)


def _total_weight(block: Batch) -> tuple[float]:
    return (float(block.n_rows if block.sample_weight is None else block.sample_weight.sum()),)


def _extremes(block: Batch) -> tuple[list[Array], list[Array]]:
    X = block.X if block.sample_weight is None else block.X[block.sample_weight > 0]
    if not len(X):
        return [], []
    low, high = X[0].copy(), X[0].copy()
    _extend_range(read_only(X), low, high)
    return [low], [high]


@lean_kernel
def _extend_range(X: Array, low: Array, high: Array) -> None:
    for row in range(len(X)):
        for j in range(low.size):
            low[j], high[j] = min(low[j], X[row, j]), max(high[j], X[row, j])


@lean_kernel
def _count_above(X: Array, low: Array, counts: Array) -> None:
    for row in range(len(X)):
        for j in range(low.size):
            counts[j] += X[row, j] > low[j]
