"""Starting positions for prototypes."""

from typing import Any

import numpy as np

from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_matrix
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.nearest import Nearest
from hebbkit.competitive._cells import gather


def complete_sample(batch: Batch, most: int, seed: int) -> tuple[Array, Array]:
    """Return some rows in float64, with gaps filled by column means, and weights that sum to 1."""
    sample = batch.sample(most, seed)
    rows, weights = sample.X.astype(np.float64), np.ones(sample.n_rows)
    if sample.sample_weight is not None and sample.sample_weight.any():
        weights = sample.sample_weight
        rows, weights = rows[weights > 0], weights[weights > 0]
    if (is_missing := np.isnan(rows)).any():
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


def spread_prototypes(
    X: Array, count: int, seed: int, sample_weight: Array | None = None, n_iterations: int = 5
) -> Array:
    """Return prototypes that cover X: k-means++ on a sample, and then some steps of k-means.

    With fewer rows than prototypes, rows are repeated.
    """
    from sklearn.cluster import kmeans_plusplus

    batch = Batch(X, None, sample_weight)
    rows, weights = complete_sample(batch, max(2000, 20 * count), seed)
    chosen = np.arange(len(rows))
    if count < len(rows):
        centred = rows - weights @ rows
        centred /= np.abs(centred).max() or 1
        options = {"sample_weight": weights, "random_state": seed % (1 << 32)}
        chosen = kmeans_plusplus(centred, count, **options)[1]
    sample = Batch(read_only(rows), None, weights)
    prototypes = _settle(sample, rows[np.resize(chosen, count)], n_iterations)
    return prototypes.astype(X.dtype if X.dtype.kind == "f" else np.float64)


def _settle(sample: Batch, prototypes: Array, n_iterations: int) -> Array:
    """Take steps of k-means, until nothing moves."""
    for _ in range(n_iterations):
        means = gather(sample, prototypes, "euclidean", 1).means(prototypes)
        if np.array_equal(means, prototypes):
            break
        prototypes = means
    return prototypes


def best_prototypes(batch: Batch, count: int, seed: int, n_tries: int, n_iterations: int) -> Array:
    """Return the closest fit to a small batch among several short runs of k-means."""
    rows, weights = complete_sample(batch, batch.n_rows, seed)
    sample = Batch(read_only(rows), None, weights)
    # k-means++ seldom draws from a small, distant cluster, so every other try favours far rows.
    reach = np.square(rows - weights @ rows).sum(axis=1)
    odds = weights, weights * (reach / (reach.max() or 1) + 1e-6)
    starts = (spread_prototypes(sample.X, count, seed + n, odds[n % 2], 0) for n in range(n_tries))
    tries = (_settle(sample, start, n_iterations) for start in starts)
    return min(tries, key=lambda centres: gather(sample, centres, "euclidean", 1).errors[1])


def stray_rows(batch: Batch, prototypes: Array, metric: str, count: int, seed: int) -> Array:
    """Return up to ``count`` different rows that no prototype matches, the worst served first."""
    rows = complete_sample(batch, (1 << 20) // prototypes.shape[1] + 256, seed)[0]
    if metric == "cosine":
        # A row of zeros has no direction, so no unit could serve it better.
        rows = rows[rows.any(axis=1)]
    distances = Nearest(prototypes, metric).search(rows)[0][:, 0]
    distinct, places = np.unique(distances, return_index=True)
    return rows[places[distinct > 0][::-1][:count]]
