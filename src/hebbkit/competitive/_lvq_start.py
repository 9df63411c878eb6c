"""Where the prototypes and the metric of LVQ start."""

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hebbkit._base.batch import Batch
from hebbkit._base.moments import column_moments
from hebbkit._engine.arrays import Array
from hebbkit._engine.nearest import float_dtype
from hebbkit._engine.threads import block_rows, map_blocks, map_rows
from hebbkit.competitive._lvq_kernels import REACH
from hebbkit.competitive._seeding import spread_prototypes

_ROWS_FOR_AXES = 4096


def seed_classes(
    batch: Batch, sizes: Array, seed: int, scale: Array | None, n_jobs: int | None
) -> tuple[Array, Array]:
    """Return ``sizes`` prototypes for each class, and how many rows each stands for."""
    prototypes = np.repeat(batch.X[:1].astype(float_dtype(batch.X)), sizes.sum(), axis=0)
    counts, present = np.zeros(sizes.sum()), np.unique(batch.y)

    def place(which: slice) -> None:
        for code in present[which]:
            rows, _, weights = batch.take(np.flatnonzero(batch.y == code))[:3]
            first, count = int(sizes[:code].sum()), min(int(sizes[code]), len(rows))
            seeds = spread_prototypes(rows, count, seed, weights, scale=scale)
            prototypes[first : first + sizes[code]] = seeds[0]
            # Equal rows give equal seeds, whose places are better kept for rows still to come.
            seeds = np.array(list({(point + 0.0).tobytes(): point for point in seeds}.values()))
            prototypes[first : first + len(seeds)] = seeds
            counts[first : first + len(seeds)] = len(rows) / len(seeds)

    map_blocks(place, len(present), block_rows(64 * batch.X.size / len(present)), n_jobs)
    return prototypes, counts


def start_metric(batch: Batch, rank: int, seed: int, n_jobs: int | None) -> tuple[Array, Array]:
    """Return each feature's scale, and a projection of the scaled features with norm 1."""
    X, codes = batch.sample(_ROWS_FOR_AXES, seed)[:2]
    mean, spread = column_moments(Batch(X), n_jobs)
    # A feature that is seldom on has a small deviation but large steps.
    spread = np.maximum(spread, (X.max(axis=0).astype(np.float64) - X.min(axis=0)) / REACH)
    scale = np.where(spread > 0, spread, spread.max() or 1.0)
    projection = np.eye(rank, X.shape[1])
    if rank < X.shape[1]:
        dtype, block = float_dtype(X), block_rows(64 * X.shape[1])
        rows = map_rows(lambda part: ((part - mean) / scale).astype(dtype), X, block, n_jobs)
        # Stretching the classes apart puts the axes that separate them among the leading ones.
        for code in np.unique(codes):
            members = rows[codes == code]
            members += 3 * members.mean(axis=0)
            rows[codes == code] = members
        axes = randomized_svd(rows, rank, n_iter=2, random_state=0)[2]
        projection[: len(axes)] = axes
    return scale, projection / np.linalg.norm(projection)
