"""The statistics of batch learning: what falls into each prototype's cell."""

import functools
from typing import NamedTuple

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only, round_up
from hebbkit._engine.jit import kernel
from hebbkit._engine.nearest import Nearest, has_nan


class Cells(NamedTuple):
    """Weighted sums over the rows that each unit wins."""

    #: Of the rows, or of their targets.
    sums: Array
    #: The weight behind each sum: one column, or with missing values one for each feature.
    weights: Array
    hits: Array
    #: Of the distances to the winners, and of their squares.
    distance: float
    squared_distance: float

    def means(self, fallback: Array) -> Array:
        """Return each cell's mean, and ``fallback`` where it has none."""
        return np.divide(
            self.sums, self.weights, out=fallback.astype(np.float64), where=self.weights > 0
        )


@kernel
def _add_rows(rows: Array, winners: Array, weights: Array, sums: Array, present: Array) -> None:
    for row in range(len(rows)):
        unit, weight, x = winners[row], weights[row], rows[row]
        if present.size:
            for j in range(x.size):
                sums[unit, j] += weight * x[j] if x[j] == x[j] else 0.0
                present[unit, j] += weight if x[j] == x[j] else 0.0
        else:
            for j in range(x.size):
                sums[unit, j] += weight * x[j]


def _statistics(
    index: Nearest, n_units: int, of_targets: bool, n_jobs: int | None, block: Rows
) -> Cells:
    distances, winners = (column[:, 0] for column in index.search(block.X, 1, n_jobs))
    is_placed = distances < np.inf
    weights = is_placed * (1.0 if block.sample_weight is None else block.sample_weight)
    distances[~is_placed] = 0
    rows = block.targets if of_targets else block.X
    sums = np.zeros((n_units, rows.shape[1]))
    present = np.zeros(sums.shape if has_nan(rows) else (0, 0))
    _add_rows(rows, read_only(winners), weights, sums, present)
    hits = np.bincount(winners, weights, n_units)
    behind: Array = present if present.size else hits[:, None]
    return Cells(sums, behind, hits, weights @ distances, weights @ distances**2)


def sum_by_nearest(
    rows: Rows, prototypes: Array, metric: str, of_targets: bool, n_jobs: int | None
) -> Cells:
    """Assign every row to its nearest prototype, and sum up the cells."""
    index = Nearest(prototypes, metric)
    # A lone block's search has the threads to itself.
    inner_jobs = 1 if rows.is_large else n_jobs
    statistics = functools.partial(_statistics, index, len(prototypes), of_targets, inner_jobs)
    # Each block has sums of its own, which should stay small beside its rows.
    block = max(index.block_size(), 12 * len(prototypes))
    if 1 < (n_blocks := -(-rows.n_rows // block)) < 16:
        # A few blocks keep threads equally busy only if they divide evenly among them.
        block = -(-rows.n_rows // round_up(n_blocks, 2 if n_blocks == 2 else 4))
    return Cells(*rows.total(statistics, block, n_jobs))
