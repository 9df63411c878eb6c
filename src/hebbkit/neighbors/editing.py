"""Chooses the rows that a nearest-neighbour classifier needs to keep."""

from typing import Any

import numpy as np
from sklearn.base import clone

from hebbkit._engine import metrics
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.distinct import distinct_rows
from hebbkit._engine.jit import inline, kernel
from hebbkit._engine.nearest import Nearest, has_nan
from hebbkit.neighbors._storage import exact_floats
from hebbkit.neighbors.classifier import KNNClassifier

# Longer blocks lay the store out less often, but compare more pairs one at a time.
_BLOCK = 512


def wilson_edit(
    X: Any, y: Any, n_neighbors: int = 3, *, metric: str = "euclidean", n_jobs: int | None = None
) -> Array:
    """Return the indices of the rows whose label wins the vote of their k nearest other rows.

    All rows are judged against the whole set, and then the losers go (Wilson, 1972). That removes
    label noise and overlap. It also removes a class that is too rare to win any vote.

    >>> wilson_edit([[0], [1], [2], [3], [4]], ["a", "a", "b", "a", "a"]).tolist()
    [0, 1, 3, 4]
    """
    model = KNNClassifier(n_neighbors, metric=metric, n_jobs=n_jobs).fit(X, y)
    if len(model.rows_) == 1:
        return np.arange(1)
    return np.flatnonzero(model._winners(None) == model.labels_)


def hart_condense(X: Any, y: Any, *, metric: str = "euclidean", n_jobs: int | None = None) -> Array:
    """Return the rising indices of a subset from which the 1-NN rule gets all other rows right.

    The store starts with the first row. The rows are visited in order, and each that the store
    gets wrong joins it at once, until a whole pass adds none (Hart, 1968).

    >>> hart_condense([[0], [1], [2], [7], [8], [9]], list("aaabbb")).tolist()
    [0, 3]
    """
    model = KNNClassifier(1, metric=metric, n_jobs=n_jobs).fit(X, y)
    rows, n_rows = model.rows_, len(model.rows_)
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
                    search = Nearest(rows[new], metric).search
                    found = search(exact_floats(rows[waiting]), 1, n_jobs)[1]
                    _meet_all(space, waiting, new[found[:, 0]], best)
                size = _absorb(space, read_only(model.labels_), waiting, best, store, size)
                is_stored[store[n_seen[start] : size]] = True
    # That took the first of equally near rows, where the classifier lets them all vote.
    while (others := np.flatnonzero(~is_stored)).size:
        stored = clone(model).fit(rows[is_stored], model.labels_[is_stored])
        wrong = others[stored.predict(rows[others]) != model.labels_[others]]
        if not wrong.size:
            break
        is_stored[wrong[distinct_rows(rows[wrong]).firsts]] = True
    return np.flatnonzero(is_stored)


@inline
def _meet(space: Any, row: int, other: int, best: Any) -> None:
    """Make ``other`` the row's nearest if it is nearer, or as near and earlier."""
    (rows, metric, has_gaps), (distances, nearest) = space, best
    distance = metrics.between(rows, row, rows, other, metric, has_gaps)
    if distance < distances[row] or (distance == distances[row] and other < nearest[row]):
        distances[row], nearest[row] = distance, other


@kernel
def _meet_all(space: Any, waiting: Array, others: Array, best: Any) -> None:
    for place in range(len(waiting)):
        _meet(space, waiting[place], others[place], best)


@kernel
def _absorb(space: Any, labels: Array, waiting: Array, best: Any, store: Array, size: int) -> int:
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
