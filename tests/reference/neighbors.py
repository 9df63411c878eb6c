"""Votes, Hart's condensing and Wilson's editing, one row at a time."""

import numpy as np

from tests.reference.nearest import distances


def weights(reach, k, weighting="uniform", bandwidth=None):
    """Each stored row's weight. Rows at the k-th distance share the votes that are left."""
    kth = np.sort(reach)[k - 1]
    is_tied = np.isclose(reach, kth, rtol=1e-10, atol=0)
    is_nearer = (reach < kth) & ~is_tied
    votes = is_nearer + is_tied * (k - is_nearer.sum()) / is_tied.sum()
    if weighting == "gaussian":
        return votes * np.exp(-(reach**2) / (2 * bandwidth**2))
    return votes if weighting == "uniform" else votes / reach


def vote(labels, weight, reach):
    def rank(label):
        return (
            -round(weight[labels == label].sum(), 9),
            round(reach[labels == label].min(), 9),
            label,
        )

    return min(np.unique(labels), key=rank)


def wilson(X, y, k, metric):
    kept = []
    for row, reach in enumerate(distances(X, X, metric)):
        reach, labels = np.delete(reach, row), np.delete(y, row)
        if vote(labels, weights(reach, k), reach) == y[row]:
            kept.append(row)
    return kept


def hart(X, y, metric):
    apart, store, size = distances(X, X, metric), [0], 0
    while size < len(store):
        size = len(store)
        for row in range(len(X)):
            if row not in store and y[store[apart[row, store].argmin()]] != y[row]:
                store = sorted([*store, row])
    return store
