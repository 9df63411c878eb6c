"""The offset and scale in which a network sees each input."""

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._base.moments import column_moments
from hebbkit._engine.arrays import Array
from hebbkit._engine.threads import block_rows

_SAMPLE_ROWS = 2048
# This many columns with the very same range are taken to share a unit, as pixels do.
_LEAST_ALIKE = 8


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


def _extremes(block: Batch) -> tuple[list[Array], list[Array]]:
    X = block.X if block.sample_weight is None else block.X[block.sample_weight > 0]
    return ([X.min(axis=0)], [X.max(axis=0)]) if len(X) else ([], [])
