"""Groups the units of a map into clusters."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.metrics import unit_rows
from hebbkit._ops import SERIAL, Nearest
from hebbkit.competitive import _seeding


def cluster_units(
    places: Array, hits: Array, metric: str, n_clusters: int, before: Array | None = None
) -> Array:
    """Cluster the units by k-means. Clusters keep the numbers of the centres ``before``."""
    units = Rows(_points(places, metric), None, hits if hits.any() else None)
    # Fixed seeds: a batch map from principal axes is the same for any random_state.
    centres = _seeding.best_prototypes(units, n_clusters, 0, 10, 15, incumbent=before)
    clusters = SERIAL.nearest(Nearest(centres), units.X)[1][:, 0]
    if before is not None:
        return linear_sum_assignment(SERIAL.distances(Nearest(before), centres) ** 2)[1][clusters]
    # Number the clusters from the largest down.
    sizes = np.bincount(clusters, hits, len(centres))
    return np.argsort(np.argsort(-sizes, kind="stable"))[clusters]


def cluster_centres(
    places: Array, hits: Array, metric: str, n_clusters: int, clusters: Array | None
) -> Array | None:
    """Return the means of the clusters, or None if they are not at most ``n_clusters``."""
    if clusters is None or clusters.max() >= n_clusters:
        return None
    members = (clusters == np.arange(n_clusters)[:, None]) * (hits + 1e-9)
    return members @ _points(places, metric) / np.maximum(members.sum(axis=1), 1e-300)[:, None]


def _points(places: Array, metric: str) -> Array:
    points = places.astype(np.float64)
    return read_only(unit_rows(points) if metric == "cosine" else points)
