"""Distances and neighbours by brute force, in float64."""

import numpy as np


def distances(X, prototypes, metric="euclidean"):
    """Compare on the features that both rows have, and scale sums up to the full width."""
    result = np.empty((len(X), len(prototypes)))
    for row, x in enumerate(np.asarray(X, float)):
        is_shared = ~np.isnan(x + prototypes)
        a, b = np.where(is_shared, x, 0), np.where(is_shared, np.asarray(prototypes, float), 0)
        n_shared = np.maximum(is_shared.sum(axis=1), 1)
        lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        formulas = {
            "euclidean": np.sqrt(((a - b) ** 2).sum(axis=1) * len(x) / n_shared),
            "manhattan": np.abs(a - b).sum(axis=1) * len(x) / n_shared,
            "cosine": 1 - (a * b).sum(axis=1) / np.where(lengths > 0, lengths, 1),
            "hamming": (a != b).sum(axis=1) / n_shared,
        }
        result[row] = np.where(is_shared.any(axis=1), formulas[metric], np.inf)
    return result


def neighbours(X, prototypes, k, metric="euclidean"):
    everything = distances(X, prototypes, metric)
    indices = np.argsort(everything, kind="stable")[:, :k]
    return np.take_along_axis(everything, indices, axis=1), indices
