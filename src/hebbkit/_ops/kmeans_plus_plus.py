"""Greedy k-means++. scikit-learn's has no slices for Ctrl-C, and costs more than a small fit."""

from typing import Any

import numpy as np

from hebbkit._engine import pairwise
from hebbkit._engine.arrays import Array
from hebbkit._engine.driver import slices
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.metrics import EUCLIDEAN

_fill_distances = pairwise.filler(EUCLIDEAN)


def kmeans_plus_plus(rows: Array, weights: Array, count: int, seed: int) -> Array:
    """Return the rows that greedy k-means++ picks (Arthur and Vassilvitskii, 2007)."""
    (n_rows, n_features), n_trials = rows.shape, 2 + int(np.log(count))
    uniform = np.random.RandomState(seed % (1 << 32)).random_sample
    # The first centre is one plain draw, so all its trials are the same.
    draws = np.vstack([np.full(n_trials, uniform()), uniform((count - 1, n_trials))])
    tiles, chosen = pairwise.lay_out(rows, EUCLIDEAN), np.empty(count, np.int64)
    by_trial = np.empty((n_trials, n_features)), np.empty((n_trials, n_rows))
    work = np.full(n_rows, np.inf), np.empty(n_rows), np.empty(n_trials, np.int64), *by_trial
    for start, stop in slices(count, n_trials * n_rows * (n_features + 16)):
        _draw_rows(rows, tiles, weights, draws[start:stop], chosen[start:stop], work)
    return chosen


@lean_kernel
def _draw_rows(
    rows: Array, tiles: Array, weights: Array, draws: Array, chosen: Array, work: Any
) -> None:
    """For each line of ``draws``, choose the one of as many rows that lowers the error most."""
    errors, shares, trials, points, distances = work
    for step in range(len(chosen)):
        total = 0.0
        for row in range(len(rows)):
            total += weights[row] * errors[row] if errors[row] < np.inf else weights[row]
            shares[row] = total
        for trial in range(len(trials)):
            place = 0
            for row in range(len(rows) - 1):
                place += shares[row] <= draws[step, trial] * total
            trials[trial] = place
            for j in range(rows.shape[1]):
                points[trial, j] = rows[place, j]
        _fill_distances(points, tiles, distances)
        best, least = 0, np.inf
        for trial in range(len(trials)):
            total = 0.0
            for row in range(len(rows)):
                total += weights[row] * min(errors[row], distances[trial, row] ** 2)
            if total < least:
                best, least = trial, total
        chosen[step] = trials[best]
        for row in range(len(rows)):
            errors[row] = min(errors[row], distances[best, row] ** 2)
