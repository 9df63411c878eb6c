"""Votes, Hart's condensing and Wilson's editing, one row at a time."""

import numpy as np

from tests.reference.nearest import distances, neighbours


def weights(reach, weighting, bandwidth=None):
    if weighting == "gaussian":
        return np.exp(-(reach**2) / (2 * bandwidth**2))
    return np.ones_like(reach) if weighting == "uniform" else 1 / reach


def vote(labels, weight):
    totals = [weight[labels == label].sum() for label in labels]
    return labels[np.argmax(totals)]


def wilson(X, y, k, metric):
    kept = []
    for row in range(len(X)):
        others = np.delete(np.arange(len(X)), row)
        nearest = others[neighbours(X[[row]], X[others], k, metric)[1][0]]
        if vote(y[nearest], np.ones(k)) == y[row]:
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
