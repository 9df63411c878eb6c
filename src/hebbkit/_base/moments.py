"""The scale and offset of data, from which learners take their defaults."""

import functools

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import kernel
from hebbkit._engine.threads import block_rows


@kernel
def _add_powers(rows: Array, weights: Array, origin: Array, sums: Array, squares: Array) -> None:
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            offset = rows[row, j] - origin[j]
            sums[j] += weights[row] * offset
            squares[j] += weights[row] * offset * offset


def _statistics(origin: Array, of_targets: bool, block: Batch) -> tuple[float, Array, Array]:
    weights = (
        read_only(np.ones(block.n_rows)) if block.sample_weight is None else block.sample_weight
    )
    sums, squares = np.zeros((2, len(origin)))
    _add_powers(block.y if of_targets else block.X, weights, origin, sums, squares)
    return weights.sum(), sums, squares


def column_moments(
    batch: Batch, n_jobs: int | None = 1, *, of_targets: bool = False
) -> tuple[Array, Array]:
    """Return the weighted mean and deviation of each column of X or y, in float64.

    The deviation of a constant column is exactly 0.
    """
    # Sums about a row of the data do not cancel, however far that is from zero.
    row = 0 if batch.sample_weight is None else int(batch.sample_weight.argmax())
    first = batch.take(slice(row, row + 1))
    origin = (first.y if of_targets else first.X)[0].astype(np.float64)
    statistics = functools.partial(_statistics, origin, of_targets)
    weight, sums, squares = batch.total(statistics, block_rows(8 * len(origin)), n_jobs)
    mean_offset, variance = sums / weight, squares / weight - (sums / weight) ** 2
    is_constant = variance <= 1e-14 * mean_offset**2
    return origin + mean_offset, np.sqrt(np.where(is_constant, 0, variance))
