"""Where the prototypes and the metric of LVQ start."""

from collections.abc import Callable

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hebbkit._base.batch import Batch
from hebbkit._base.scaling import measure_columns
from hebbkit._engine.arrays import Array
from hebbkit._engine.distinct import distinct_rows
from hebbkit._engine.nearest import Nearest, float_dtype
from hebbkit._engine.random import sample_rows
from hebbkit._engine.threads import block_rows, map_blocks, map_rows
from hebbkit.competitive._lvq_kernels import REACH
from hebbkit.competitive._seeding import spread_prototypes

_ROWS_FOR_AXES = 4096
_CANDIDATES, _SWAP_ROUNDS = 16, 4
# A swap must gain this many standard deviations of what chance would gain.
_CLEAR_GAIN = 2.5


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


def relocate(
    prototypes: Array,
    classes: Array,
    is_used: Array,
    sample: Batch,
    in_metric: Callable[[Array], Array],
) -> Array:
    """Move prototypes to rows of their class where that clearly lowers the error.

    k-means puts a prototype where its class is dense, even if another class is denser there. The
    rule heeds only rows near a border, and so would leave it. And of two prototypes that close in
    on one repeated row, chance decides which ends nearer.
    """
    prototypes, units = prototypes.copy(), np.flatnonzero(is_used)
    if len(units) < 2:
        return prototypes
    classes, points, weights = classes[units], in_metric(sample.X), sample.weights
    index = Nearest(points)
    slack = 1e-6 * np.ptp(points, axis=0).max()

    def measure(places: Array, codes: Array) -> Array:
        # A tie counts against the row, since rounding would decide it.
        return index.distances(places, dtype=np.float64) + slack * (codes[:, None] == sample.y)

    distances = measure(in_metric(prototypes[units]), classes)
    # Each class's candidates are spread over its rows, with the rare kinds of row among them.
    candidates = {}
    for code in np.intersect1d(classes, sample.y):
        members = np.flatnonzero(sample.y == code)
        members = members[distinct_rows(sample.X[members]).firsts]
        members = members[sample_rows(len(members), _CANDIDATES)]
        reach = measure(points[members], sample.y[members])
        candidates[code] = members, reach, _chance_variances(weights, sample.y == code)
    winners, rows = None, np.arange(len(points))
    for _ in range(_SWAP_ROUNDS):
        n_moves = 0
        for unit in np.flatnonzero(np.isin(classes, sample.y)):
            if winners is None:
                winners = distances.argmin(axis=0)
                others = np.where(np.arange(len(units))[:, None] == winners, np.inf, distances)
                seconds = others.argmin(axis=0)
            members, reach, variances = candidates[classes[unit]]
            heirs = np.where(winners == unit, seconds, winners)
            held = distances[heirs, rows]
            is_taken = reach < held
            is_right = np.where(is_taken, classes[unit] == sample.y, classes[heirs] == sample.y)
            changes = is_right - 1.0 * (classes[winners] == sample.y)
            merits = changes @ weights - _CLEAR_GAIN * np.sqrt(np.abs(changes) @ variances)
            if merits.max() > 0:
                best = merits.argmax()
                prototypes[units[unit]], distances[unit] = sample.X[members[best]], reach[best]
                winners, n_moves = None, n_moves + 1
        if not n_moves:
            break
    return prototypes


def _chance_variances(weights: Array, is_member: Array) -> Array:
    """Return each row's share in the variance of a swap that, on average, gains nothing.

    A row that is won stands against rows of the other side that are lost. So one heavy row is
    clear evidence against many light ones.
    """
    if is_member.all():
        return np.square(weights)
    return weights * np.where(is_member, weights[~is_member].mean(), weights[is_member].mean())


def start_metric(batch: Batch, rank: int, seed: int, n_jobs: int | None) -> tuple[Array, Array]:
    """Return each feature's scale, and a projection of the scaled features with norm 1."""
    columns = measure_columns(batch, n_jobs)
    mean, scale = columns.mean, np.maximum(columns.scale, (columns.high - columns.low) / REACH)
    X, codes = batch.with_weight().sample(_ROWS_FOR_AXES, seed)[:2]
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
