"""The nearest-prototype search for one row at a time, inside a training kernel.

Prototypes are held feature-major as *columns*, so one feature of a row meets a vector of units. A
NaN in the row leaves that feature out of the distance and of the update.

    columns = to_columns(weights)               # in Python, around each slice
    distances = scratch(columns)[0]             # likewise
    measure(columns, X[row], metric, distances)
    move_one(columns, first_least(distances, n_units), X[row], rate)
"""

from typing import Any

import numpy as np

from hebbkit._engine import simd
from hebbkit._engine.arrays import CACHE_LINE, Array, aligned_zeros, padded_rows
from hebbkit._engine.jit import inline
from hebbkit._engine.metrics import COSINE, EUCLIDEAN, MANHATTAN

#: A row whose weight takes its rate below this is wild, and must not decide where units go.
LEAST_RATE = 1e-4


def to_columns(weights: Array) -> Array:
    """Return weights of shape (units, features) as padded columns."""
    return padded_rows(weights.T, weights.dtype)


def from_columns(columns: Array, n_units: int) -> Array:
    """Return the weights that ``columns`` hold."""
    return columns[:, :n_units].T.copy()


def scratch(columns: Array) -> Array:
    """Return two rows of zeros with a value for each unit, since a lean kernel cannot allocate."""
    return aligned_zeros((2, columns.shape[1]), columns.dtype)


@inline
def fetch_ahead(X: Array, rows: Array, step: int) -> int:
    """Return the index of this step's row, and fetch a later one: shuffled rows miss the cache."""
    ahead = rows[min(step + 4, rows.size - 1)]
    for j in range(0, X.shape[1], CACHE_LINE // X.itemsize):
        simd.prefetch(X, (ahead, j))
    simd.prefetch(X, (ahead, X.shape[1] - 1))
    return int(rows[step])


@inline
def fetch(X: Array, rows: Array, step: int) -> Array:
    """Return the row of `fetch_ahead`. In a lean kernel no helper may return a view."""
    return X[fetch_ahead(X, rows, step)]


@inline
def is_empty(x: Array) -> bool:
    """Say whether a row has only NaN."""
    j = 0
    while j < x.size and x[j] != x[j]:
        j += 1
    return j == x.size


@inline
def length(measured: float, metric: int) -> float:
    """Return the distance that a value from `measure` stands for."""
    return np.sqrt(measured) if metric == EUCLIDEAN else measured


@inline
def count_error(tally: Array, measured: float, metric: int) -> None:
    """Add one row to a tally of rows, their distances, and the squares of those."""
    distance = length(measured, metric)
    tally[0] += 1
    tally[1] += distance
    tally[2] += distance * distance


@inline
def _measure_tile(
    columns: Array, x: Array, metric: int, first: int, width: Any, distances: Array, move: Any
) -> None:
    sums = squares = rates = simd.zeros(columns, width)
    length = 0.0
    if move is not None:
        rates = simd.load(move[1], first, width)
    is_moving = simd.bits(rates != 0)
    for j in range(x.size):
        weights = simd.load(columns, (j, first), width)
        if move is not None:  # noqa: SIM102 (Numba drops the branch only if it stands alone)
            if is_moving and move[0][j] == move[0][j]:
                weights = simd.fma(rates, move[0][j] - weights, weights)
                simd.store(columns, (j, first), weights)
        if x[j] == x[j]:
            if metric == MANHATTAN:
                sums = sums + simd.absolute(weights - x[j])
            elif metric == COSINE:
                sums, squares = simd.fma(weights, x[j], sums), simd.fma(weights, weights, squares)
                length += x[j] * x[j]
            else:
                sums = simd.fma(weights - x[j], weights - x[j], sums)
    if metric == COSINE:
        lengths = simd.sqrt(squares) * np.sqrt(length)
        sums = 1 - simd.select(lengths > 0, sums / lengths, 0)
    simd.store(distances, first, sums)


@inline
def measure(columns: Array, x: Array, metric: int, distances: Array, move: Any = None) -> None:
    """Write x's distance to every unit: squared Euclidean, Manhattan or cosine.

    ``move`` is the row and the rates of a `move_all` to do first, in the same pass over memory.
    """
    wide, narrow = simd.lanes(columns, 4), simd.lanes(columns, 1)
    end = columns.shape[1] - columns.shape[1] % wide
    for first in range(0, end, wide):
        _measure_tile(columns, x, metric, first, wide, distances, move)
    for first in range(end, columns.shape[1], narrow):
        _measure_tile(columns, x, metric, first, narrow, distances, move)


@inline
def first_least(values: Array, n_units: int) -> int:
    """Return the lowest index of the least of a padded vector's first ``n_units`` values."""
    width = simd.lanes(values, 1)
    least = simd.zeros(values, width) + np.inf
    places = simd.lane_numbers(least)
    for first in range(0, n_units, width):
        vector = simd.select(places < n_units - first, simd.load(values, first, width), np.inf)
        least = simd.minimum(vector, least)
    target = simd.least(least)
    for first in range(0, n_units, width):
        lanes = simd.bits(simd.load(values, first, width) == target)
        if lanes:
            return min(first + simd.lowest_bit(lanes), n_units - 1)
    return 0


@inline
def move_one(columns: Array, unit: int, x: Array, rate: float) -> None:
    """Move one unit the share ``rate`` of its way to x; away from x if that is negative."""
    for j in range(x.size):
        if x[j] == x[j]:
            columns[j, unit] += rate * (x[j] - columns[j, unit])


@inline
def revive(
    columns: Array, revival: tuple[Array, int, int], at: int, winner: int, x: Array, is_new: bool
) -> None:
    """Note a win. If the unit whose turn it is has long had none, move it to a new row x.

    ``revival`` is the step of each unit's last win, the first step of this slice, and the patience.
    """
    won_at, first_step, patience = revival
    won_at[winner] = step = first_step + at
    if is_new and step - won_at[step % won_at.size] > patience:
        won_at[step % won_at.size] = step
        move_one(columns, step % won_at.size, x, 1.0)


@inline
def move_all(columns: Array, x: Array, rates: Array) -> None:
    """Move each unit by its own rate. Units before and after all that move cost nothing."""
    width = simd.lanes(columns, 1)
    start, stop = 0, columns.shape[1]
    while start < stop and not simd.bits(simd.load(rates, start, width) != 0):
        start += width
    while start < stop and not simd.bits(simd.load(rates, stop - width, width) != 0):
        stop -= width
    for j in range(x.size):
        value = x[j]
        if value == value:
            for first in range(start, stop, width):
                weights, rate = (
                    simd.load(columns, (j, first), width),
                    simd.load(rates, first, width),
                )
                simd.store(columns, (j, first), simd.fma(rate, value - weights, weights))
