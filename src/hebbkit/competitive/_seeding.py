"""Starting positions for prototypes."""

from typing import Any

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_matrix
from hebbkit._engine import pairwise, random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.driver import slices
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.metrics import EUCLIDEAN
from hebbkit._engine.nearest import Nearest, float_dtype, has_nan
from hebbkit.competitive._cells import gather

_fill_distances = pairwise.filler(EUCLIDEAN)
_CLEARLY_BETTER = 0.8


def complete_sample(batch: Batch, most: int, seed: int) -> tuple[Array, Array]:
    """Return some rows in float64, with gaps filled by column means, and weights that sum to 1."""
    sample = batch.sample(most, seed)
    rows, weights = sample.X.astype(np.float64), np.ones(sample.n_rows)
    if sample.sample_weight is not None and sample.sample_weight.any():
        weights = sample.sample_weight
        rows, weights = rows[weights > 0], weights[weights > 0]
    if has_nan(sample.X):
        is_missing = np.isnan(rows)
        rows[is_missing] = 0
        present = weights @ ~is_missing
        rows += is_missing * (weights @ rows / np.where(present > 0, present, 1))
    return rows, weights / weights.sum()


def given_prototypes(init: Any, count: int, n_features: int) -> Array:
    """Check prototypes that the user gave, and return a float64 copy."""
    array = np.asarray(init)
    array = array.reshape(-1, array.shape[-1]) if array.ndim > 2 else array
    prototypes = as_floats(check_matrix(array, "init", n_features), "init")
    if len(prototypes) != count:
        raise ValueError(f"init has {len(prototypes)} rows, but there are {count} units.")
    return prototypes.astype(np.float64)


def sampled_prototypes(batch: Batch, count: int, seed: int) -> Array:
    """Return rows drawn at random: different ones, as far as there are enough."""
    rows, weights = complete_sample(batch, 4 * count, seed)
    drawn = random.generator(seed, 1).choice(len(rows), min(count, len(rows)), False, weights)
    return rows[np.resize(drawn, count)]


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


def _draw_far_apart(rows: Array, weights: Array, count: int, seed: int) -> Array:
    """Return the rows that greedy k-means++ picks (Arthur and Vassilvitskii, 2007)."""
    (n_rows, n_features), n_trials = rows.shape, 2 + int(np.log(count))
    uniform = np.random.RandomState(seed % (1 << 32)).random_sample
    # The first row has no rivals.
    draws = np.vstack([np.full(n_trials, uniform()), uniform((count - 1, n_trials))])
    tiles, chosen = pairwise.lay_out(rows, EUCLIDEAN), np.empty(count, np.int64)
    by_trial = np.empty((n_trials, n_features)), np.empty((n_trials, n_rows))
    work = np.full(n_rows, np.inf), np.empty(n_rows), np.empty(n_trials, np.int64), *by_trial
    for start, stop in slices(count, n_trials * n_rows * (n_features + 16)):
        _draw_rows(rows, tiles, weights, draws[start:stop], chosen[start:stop], work)
    return chosen


def spread_prototypes(
    X: Array,
    count: int,
    seed: int,
    sample_weight: Array | None = None,
    n_iterations: int = 5,
    scale: Array | None = None,
) -> Array:
    """Return prototypes that cover X: k-means++ on a sample, and then some steps of k-means.

    With fewer rows than prototypes, rows are repeated. Distances are of features over ``scale``.
    """
    batch = Batch(X, None, sample_weight)
    rows, weights = complete_sample(batch, max(2000, 20 * count), seed)
    if scale is not None:
        rows /= scale
    chosen = np.arange(len(rows))
    if count < len(rows):
        centred = rows - weights @ rows
        centred /= max(centred.max(), -centred.min()) or 1
        chosen = _draw_far_apart(read_only(centred), weights, count, seed)
    sample = Batch(read_only(rows), None, weights)
    prototypes = _settle(sample, rows[np.resize(chosen, count)], n_iterations)
    return prototypes.astype(float_dtype(X)) if scale is None else prototypes * scale


def _settle(sample: Batch, prototypes: Array, n_iterations: int) -> Array:
    """Take steps of k-means, until nothing moves."""
    for _ in range(n_iterations):
        means = gather(sample, prototypes, "euclidean", 1).means(prototypes)
        if np.array_equal(means, prototypes):
            break
        prototypes = means
    return prototypes


def best_prototypes(
    batch: Batch,
    count: int,
    seed: int,
    n_tries: int,
    n_iterations: int,
    incumbent: Array | None = None,
) -> Array:
    """Return the closest fit to a small batch among several short runs of k-means.

    A run from the ``incumbent`` prototypes wins unless another is clearly better.
    """
    rows, weights = complete_sample(batch, batch.n_rows, seed)
    sample = Batch(read_only(rows), None, weights)
    # k-means++ seldom draws from a small, distant cluster, so every other try favours far rows.
    reach = np.square(rows - weights @ rows).sum(axis=1)
    odds = weights, weights * (reach / (reach.max() or 1) + 1e-6)
    starts = (spread_prototypes(sample.X, count, seed + n, odds[n % 2], 0) for n in range(n_tries))
    tries = (_settle(sample, start, n_iterations) for start in starts)

    def error(centres: Array) -> float:
        return float(gather(sample, centres, "euclidean", 1).errors[1])

    best = min(tries, key=error)
    if incumbent is None:
        return best
    incumbent = _settle(sample, incumbent, n_iterations)
    return best if error(best) < _CLEARLY_BETTER * error(incumbent) else incumbent


def stray_rows(batch: Batch, prototypes: Array, metric: str, count: int, seed: int) -> Array:
    """Return up to ``count`` different rows that no prototype matches, the worst served first."""
    rows = complete_sample(batch, (1 << 20) // prototypes.shape[1] + 256, seed)[0]
    if metric == "cosine":
        # A row of zeros has no direction, so no unit could serve it better.
        rows = rows[rows.any(axis=1)]
    distances = Nearest(prototypes, metric).search(rows)[0][:, 0]
    distinct, places = np.unique(distances, return_index=True)
    return rows[places[distinct > 0][::-1][:count]]
