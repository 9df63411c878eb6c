"""Hart's condensed nearest-neighbour rule."""

import numpy as np

from hebbkit._engine import metrics
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.jit import inline, kernel
from hebbkit._engine.nearest import Nearest, has_nan
from hebbkit._ops import Ops

# Longer blocks lay the store out less often, but compare more pairs one at a time.
_BLOCK = 512

# The rows, their metric, and whether they hold NaN.
_Space = tuple[Array, int, bool]
# Each row's distance to its nearest in the store, and which that is.
_Best = tuple[Array, Array]


def condense(rows: Array, labels: Array, metric: str, ops: Ops) -> Array:
    """Say which rows join the store, when the first of equally near rows counts as the nearest."""
    rows, labels, n_rows = read_only(rows), read_only(labels), len(rows)
    # Each row remembers its nearest in the store, so a later pass searches only what is new.
    best = np.full(n_rows, np.inf), np.zeros(n_rows, np.int64)
    store, is_stored = np.empty(n_rows, np.int64), np.zeros(n_rows, bool)
    size, n_seen = 0, dict.fromkeys(range(0, n_rows, _BLOCK), 0)
    with serial_blas:
        space = rows, metrics.METRICS[metric], has_nan(rows)
        while not size or min(n_seen.values()) < size:
            for start, seen in n_seen.items():
                waiting = start + np.flatnonzero(~is_stored[start : start + _BLOCK])
                n_seen[start] = size
                if not waiting.size or (size and seen == size):
                    continue
                if size:
                    new = np.sort(store[seen:size])
                    queries = read_only(rows[waiting], np.result_type(rows, np.float32))
                    found = ops.nearest(Nearest(rows[new], metric), queries)[1]
                    _meet_all(space, waiting, new[found[:, 0]], best)
                size = _absorb(space, labels, waiting, best, store, size)
                is_stored[store[n_seen[start] : size]] = True
    return is_stored


@inline
def _meet(space: _Space, row: int, other: int, best: _Best) -> None:
    """Make ``other`` the row's nearest if it is nearer, or as near and earlier."""
    (rows, metric, has_gaps), (distances, nearest) = space, best
    distance = metrics.between(rows, row, rows, other, metric, has_gaps)
    if distance < distances[row] or (distance == distances[row] and other < nearest[row]):
        distances[row], nearest[row] = distance, other


@kernel
def _meet_all(space: _Space, waiting: Array, others: Array, best: _Best) -> None:
    for place in range(len(waiting)):
        _meet(space, waiting[place], others[place], best)


@kernel
def _absorb(
    space: _Space, labels: Array, waiting: Array, best: _Best, store: Array, size: int
) -> int:
    """Visit rows in order, add to the store those that it gets wrong, and return its size."""
    distances, nearest = best
    for place in range(len(waiting)):
        row = waiting[place]
        if distances[row] == np.inf or labels[nearest[row]] != labels[row]:
            store[size] = row
            size += 1
            for later in range(place + 1, len(waiting)):
                _meet(space, waiting[later], row, best)
    return size
