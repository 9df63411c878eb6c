"""Where the prototypes and the metric of LVQ start."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import randomized_svd

from hebbkit._data.checks import as_floats, float_dtype
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.distinct import distinct_rows
from hebbkit._engine.random import sample_rows
from hebbkit._ops import SERIAL, Nearest, Ops
from hebbkit._ops.lvq import REACH, SETTLED
from hebbkit._ops.scaling import measure_columns
from hebbkit._train.loop import Run
from hebbkit.competitive._codebook import require_squarable
from hebbkit.competitive._lvq_state import LVQState, in_metric
from hebbkit.competitive._seeding import given_prototypes, spread_prototypes

_ROWS_FOR_AXES = 4096
_CANDIDATES, _SWAP_ROUNDS = 16, 4
# A swap must gain this many standard deviations of what chance would gain.
_CLEAR_GAIN = 2.5


def start(
    rows: Rows, run: Run, rule: str, per_class: ArrayLike, init: str | ArrayLike, rank: int
) -> LVQState:
    """Return the state before the first step."""
    rows, n_classes, seed = rows.in_memory(), len(run.domain.classes), run.progress.seed
    sizes = np.asarray(per_class, np.int64)
    if sizes.shape not in ((), (n_classes,)):
        raise ValueError(f"prototypes_per_class has {sizes.size} entries for {n_classes} classes.")
    sizes = np.broadcast_to(sizes, n_classes)
    require_memory(24 * sizes.sum(dtype=float) * rows.n_features, "prototypes_per_class")
    typical_weight, scale, projection = 1.0, None, None
    if (weights := rows.sample_weight) is not None:
        typical_weight = float(np.average(weights, weights=weights / weights.max()))
        rows = rows.take(np.flatnonzero(weights))
    if rule == "gmlvq":
        scale, projection = _start_metric(run.tame(rows), min(rows.n_features, rank), seed, run.ops)
    else:
        require_squarable(rows)
    if isinstance(init, str):
        prototypes, counts = _seed_classes(rows, sizes, seed, scale, run.ops)
    else:
        given = given_prototypes(init, int(sizes.sum()), rows.n_features)
        prototypes = as_floats(given, "init", dtype=float_dtype(rows.dtype)).copy()
        counts = np.full(len(given), SETTLED)
    state = LVQState(
        rule=rule,
        weights=prototypes,
        unit_classes=np.repeat(np.arange(n_classes), sizes),
        counts=counts,
        last_seen=np.full(n_classes, -1),
        gaps=np.full(n_classes, float(n_classes)),
        typical_weight=typical_weight,
        scale=scale,
        projection=projection,
        projection_gradient=None if projection is None else np.zeros_like(projection),
    )
    points = in_metric(state, run.tame(rows).sample(1000, seed=0).with_weight().X)
    deviations = measure_columns(Rows(points)).deviation
    state.spread = float(deviations @ deviations)
    return state


def _seed_classes(
    data: Rows, sizes: Array, seed: int, scale: Array | None, ops: Ops
) -> tuple[Array, Array]:
    """Return ``sizes`` prototypes for each class, and how many rows each stands for."""
    prototypes = np.repeat(data.X[:1].astype(float_dtype(data.dtype)), sizes.sum(), axis=0)
    counts, present = np.zeros(sizes.sum()), np.unique(data.targets)

    def place(which: slice) -> None:
        for code in present[which]:
            members = data.take(np.flatnonzero(data.targets == code))
            rows, weights = members.X, members.sample_weight
            first, count = int(sizes[:code].sum()), min(int(sizes[code]), len(rows))
            seeds = spread_prototypes(rows, count, seed, weights, scale=scale)
            prototypes[first : first + sizes[code]] = seeds[0]
            # Equal rows give equal seeds, whose places are better kept for rows still to come.
            seeds = np.array(list({(point + 0.0).tobytes(): point for point in seeds}.values()))
            prototypes[first : first + len(seeds)] = seeds
            counts[first : first + len(seeds)] = len(rows) / len(seeds)

    ops.map_slices(place, len(present), 64 * data.X.size / len(present))
    return prototypes, counts


def relocate(state: LVQState, sample: Rows) -> Array:
    """Move prototypes to rows of their class where that clearly lowers the error.

    k-means puts a prototype where its class is dense, even if another class is denser there. The
    rule heeds only rows near a border, and so would leave it. And of two prototypes that close in
    on one repeated row, chance decides which ends nearer.
    """
    prototypes, units = state.weights.copy(), np.flatnonzero(state.counts > 0)
    if len(units) < 2:
        return prototypes
    classes, points, weights = state.unit_classes[units], in_metric(state, sample.X), sample.weights
    index = Nearest(points)
    slack = 1e-6 * np.ptp(points, axis=0).max()

    def measure(places: Array, codes: Array) -> Array:
        # A tie counts against the row, since rounding would decide it.
        return SERIAL.distances(index, places, np.float64) + slack * (
            codes[:, None] == sample.targets
        )

    distances = measure(in_metric(state, prototypes[units]), classes)
    # Each class's candidates are spread over its rows, with the rare kinds of row among them.
    candidates = {}
    for code in np.intersect1d(classes, sample.targets):
        members = np.flatnonzero(sample.targets == code)
        members = members[distinct_rows(sample.X[members]).firsts]
        members = members[sample_rows(len(members), _CANDIDATES)]
        reach = measure(points[members], sample.targets[members])
        candidates[code] = members, reach, _chance_variances(weights, sample.targets == code)
    winners, rows = None, np.arange(len(points))
    for _ in range(_SWAP_ROUNDS):
        n_moves = 0
        for unit in np.flatnonzero(np.isin(classes, sample.targets)):
            if winners is None:
                winners = distances.argmin(axis=0)
                others = np.where(np.arange(len(units))[:, None] == winners, np.inf, distances)
                seconds = others.argmin(axis=0)
            members, reach, variances = candidates[classes[unit]]
            heirs = np.where(winners == unit, seconds, winners)
            held = distances[heirs, rows]
            is_taken = reach < held
            is_right = np.where(
                is_taken, classes[unit] == sample.targets, classes[heirs] == sample.targets
            )
            changes = is_right - 1.0 * (classes[winners] == sample.targets)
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


def _start_metric(data: Rows, rank: int, seed: int, ops: Ops) -> tuple[Array, Array]:
    """Return each feature's scale, and a projection of the scaled features with norm 1."""
    columns = measure_columns(data, ops)
    mean, scale = columns.mean, np.maximum(columns.scale, (columns.high - columns.low) / REACH)
    sample = data.with_weight().sample(_ROWS_FOR_AXES, seed)
    X, codes = sample.X, sample.targets
    projection = np.eye(rank, X.shape[1])
    if rank < X.shape[1]:
        dtype = float_dtype(X.dtype)
        rows = ops.map_rows(lambda part: ((part - mean) / scale).astype(dtype), X, 64 * X.shape[1])
        # Stretching the classes apart puts the axes that separate them among the leading ones.
        for code in np.unique(codes):
            members = rows[codes == code]
            members += 3 * members.mean(axis=0)
            rows[codes == code] = members
        axes = randomized_svd(rows, rank, n_iter=2, random_state=0)[2]
        projection[: len(axes)] = axes
    return scale, projection / np.linalg.norm(projection)
