"""Finds the few rows that lie absurdly far from all others, so that defaults can discount them.

A *fence* is a centre and a gain for each column of X, and then of numeric targets. A row's
*reach* is the largest ``|value - centre| * gain``, and a row is wild if that is above 1.
"""

import functools
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import block_rows
from hebbkit._ops import SERIAL, Ops, scaling

# A wild value lies this many of its column's units out, and this many times as far as the rest.
_FAR, _GAP = 20.0, 5.0
# Discounting a target biases the mean that is learned, so it must lie further out.
_TARGET_GAIN = 0.4
# More different far values than this are a population and count in full, unless they are
# scattered. Those, and a code such as -9999 that keeps coming, may fill this share of the rows.
_MOST_ACCIDENTS, _MOST_CODED = 5, 0.02
# Unlike garbage, a population has half of its far values within the first factor of one of them, or
# nearly all within the second.
_ALIKE, _SIMILAR, _NEARLY_ALL = 1.1, 1.5, 0.75
# As shares of the inner fence: one row's target that speaks for it, and the median of many.
_FAR_TARGET, _MOVED_TARGETS = 0.5, 0.15
# Far values in this share of a stream's rows are a change, however they are scattered.
_MOST_SCATTERED = 0.1
# A stream forgets an accident in so many rows.
_ROWS_AN_ACCIDENT = 2000
_LEAST_VALUES = 5
# A rank correlation of this many standard errors is no chance.
_TELLING = 3.0


class Tolerance(NamedTuple):
    """How a kind of model treats wild rows."""

    #: The rows' weights fall as their reach to this power.
    power: float
    #: The share of the rows that may be wild, besides a few accidents.
    share: float = 0.0
    #: Whether the model measures distance in the data's units, and not in each column's own.
    is_isotropic: bool = False
    #: What y holds: "numbers", which may be wild too, or "classes", of which none is as a whole.
    targets: str | None = None


#: An error that is bounded lets a far row teach as much as one at the fence, so little is lost.
OF_CLASSIFIERS = Tolerance(1, 0.02, targets="classes")
OF_REGRESSORS = Tolerance(4, targets="numbers")
OF_DENSITIES = Tolerance(4)
OF_PROTOTYPES = Tolerance(4, is_isotropic=True)


def find_fence(data: Rows, tolerance: Tolerance, ops: Ops = SERIAL) -> tuple[Array, bool]:
    """Return a fence, of shape (2, columns), around most of these rows, and if any lie outside."""
    fence = _units(scaling.sorted_columns(data), tolerance.is_isotropic)
    if tolerance.targets == "numbers":
        targets = data.sample(1024, seed=0).targets_as_rows()
        of_targets = _units(scaling.sorted_columns(targets), False)
        fence = np.hstack([fence, of_targets * [[1], [_TARGET_GAIN]]])
    # Only rows beyond this inner fence can push the final one further out.
    fence[1] *= _GAP / _FAR
    outside = functools.partial(_outside, fence, tolerance.targets == "classes")
    block = block_rows(4 * fence.shape[1])
    reach, moves, codes, totals = data.total(outside, block, ops.n_jobs)
    reach, moves, codes = map(np.concatenate, (reach, moves, codes))
    last_tame = _last_tame(reach, data.n_rows, tolerance.share)
    limits = np.full(fence.shape[1], min(last_tame, _last_unscattered(reach, moves, data.n_rows)))
    if limits[0] < last_tame and tolerance.targets == "numbers" and not tolerance.is_isotropic:
        # Far values do no harm in a column that says nothing of y, and they show that it does not.
        far_cells = functools.partial(_far_cells, fence)
        sizes, columns = map(np.concatenate, data.total(far_cells, block, ops.n_jobs))
        for column in np.intersect1d(columns, np.flatnonzero(~_are_telling(fence, data))):
            own = _last_tame(sizes[columns == column], data.n_rows, 0)
            limits[column] = max(limits[column], own)
    for code in np.unique(codes):
        own = reach[codes == code]
        if len(own) > max(totals[code] / 2, 1):
            limits = np.maximum(limits, np.median(own))
    fence[1] /= _GAP * limits
    return fence, bool(reach.max(initial=0) > _GAP * limits.min())


def _far_cells(fence: Array, block: Rows) -> tuple[list[Array], list[Array]]:
    """Return the reach and the column of each value of X outside the fence."""
    centre, gain = fence[:, : block.n_features]
    sizes = np.abs(block.X[reaches(fence, block) > 0] - centre) * gain
    return [sizes[sizes > 1]], [np.nonzero(sizes > 1)[1]]


def _are_telling(fence: Array, data: Rows) -> Array:
    """Say which columns, or their distances from the centre, go with a target inside the fence."""
    sample = tame(fence, data.sample(2048, seed=0)).with_weight()
    moves = np.nan_to_num(sample.X - fence[0, : data.n_features])
    ranks = rankdata(np.hstack([moves, np.abs(moves), sample.targets_as_rows().X]), axis=0)
    ranks -= ranks.mean(axis=0)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=0), 1)
    of_columns, of_targets = np.hsplit(ranks, [2 * data.n_features])
    scores = np.abs(of_targets.T @ of_columns).reshape(-1, data.n_features).max(axis=0)
    return scores * np.sqrt(sample.n_rows) > _TELLING


def _outside(
    fence: Array, has_classes: bool, block: Rows
) -> tuple[list[Array], list[Array], list[Array], Counter[int]]:
    """Return the outside rows' reaches, `_target_moves` and classes, and each class's size."""
    found = reaches(fence, block)
    rows = np.flatnonzero(found)
    described = [found[rows]], [_target_moves(fence, block, rows)]
    if not has_classes:
        return *described, [rows[:0]], Counter()
    codes = block.class_codes()
    return *described, [codes[rows]], Counter(dict(enumerate(np.bincount(codes).tolist())))


def _target_moves(fence: Array, block: Rows, rows: Array) -> Array:
    """Return these rows' furthest numeric target, with its sign, as a share of the fence; or 0."""
    centre, gain = fence[:, block.X.shape[1] :]
    if not centre.size:
        return np.zeros(len(rows))
    moves = (block.targets_as_rows().X[rows] - centre) * gain
    return moves[np.arange(len(rows)), np.abs(moves).argmax(axis=1)]


def _count_most_wild_rows(n_rows: int) -> int:
    return int(min(_MOST_ACCIDENTS + _MOST_CODED * n_rows, n_rows / 10))


def _last_unscattered(reach: Array, moves: Array, n_rows: int) -> float:
    """Return the largest reach, at least 1, after those of scattered garbage; else infinity.

    Garbage stands clear of the rest, as the end of a long tail does not. Unlike a population, it
    has no common size, and the targets know nothing of it.
    """
    order = np.argsort(-reach)
    count = min(_count_most_wild_rows(n_rows), len(reach))
    below = np.append(reach[order], np.ones(_MOST_ACCIDENTS))[_MOST_ACCIDENTS:]
    clear = np.flatnonzero(reach[order[:count]] > _GAP * below[:count])
    if not clear.size or clear[-1] < _MOST_ACCIDENTS:
        return np.inf
    rows = order[: clear[-1] + 1]
    values = np.unique(reach[rows])
    is_common = _has_company(values, _ALIKE, 0.5) | _has_company(values, _SIMILAR, _NEARLY_ALL)
    if not is_common.any() and abs(np.median(moves[rows])) > _MOVED_TARGETS:
        return np.inf
    explained = _last_tame(reach[rows[np.abs(moves[rows]) > _FAR_TARGET]], n_rows, 0)
    return float(max(below[clear[-1]], values[is_common].max(initial=1), explained))


def _has_company(values: Array, factor: float, share: float) -> Array:
    """Say which of these sorted values have more than a share of them within a factor."""
    counts = values.searchsorted(values * factor) - values.searchsorted(values / factor)
    return counts > max(_MOST_ACCIDENTS, share * len(values))


def _last_tame(reach: Array, n_rows: int, share: float) -> float:
    """Return the largest reach, at least 1, after those that may be wild."""
    values, counts = np.unique(reach, return_counts=True)
    most_values = _MOST_ACCIDENTS + share * n_rows
    most_rows = _count_most_wild_rows(n_rows)
    n_wild = min(int(most_values), int(np.count_nonzero(counts[::-1].cumsum() <= most_rows)))
    return float(values[-n_wild - 1]) if n_wild < len(values) else 1.0


def _units(columns: Array, is_isotropic: bool) -> Array:
    """Return each column's median, and one over the size of its usual moves from there, or 0."""
    centre = scaling.medians(columns)
    moves = np.nan_to_num(np.abs(columns - centre[:, None]))
    moves.sort()
    # The largest moves may be the wild ones.
    moves = moves[
        :, : moves.shape[1] - min(_MOST_ACCIDENTS + len(moves.T) // 40, len(moves.T) // 5)
    ]
    counts, largest = np.count_nonzero(moves, axis=1), moves[:, -1]
    is_known = counts >= _LEAST_VALUES
    is_known &= ~scaling.is_rounding_noise(centre - largest / 2, centre + largest / 2, columns)
    shares = moves[is_known] / largest[is_known, None]
    gain = np.zeros(len(centre))
    with np.errstate(over="ignore"):
        gain[is_known] = np.sqrt(counts[is_known] / np.vecdot(shares, shares)) / largest[is_known]
    gain[gain == np.inf] = 0
    if is_isotropic and gain.any():
        gain[:] = gain[gain > 0].min()
    return np.array([centre, gain])


def reaches(fence: Array, block: Rows) -> Array:
    """Return each row's reach, or 0 if it is inside the fence or has no weight."""
    found, width = np.zeros(block.n_rows), block.X.shape[1]
    fence = read_only(fence)
    if fence.shape[1] - width not in (0, 0 if block.y is None else block.y[:1].size):
        raise ValueError("fence_ does not have a column for each feature and target.")
    _extend_reaches(read_only(block.X), fence, 0, found)
    if fence.shape[1] > width:
        _extend_reaches(block.targets_as_rows().X, fence, width, found)
    if block.sample_weight is not None:
        found[block.sample_weight == 0] = 0
    return found


@lean_kernel
def _extend_reaches(rows: Array, fence: Array, first: int, found: Array) -> None:
    centre, gain = fence[0, first:], fence[1, first:]
    for row in range(len(rows)):
        x, reach, n_further = rows[row], found[row], 0
        # Counting vectorises, where a maximum that skips NaN does not.
        for j in range(x.size):
            n_further += abs(x[j] - centre[j]) * gain[j] > 1
        if n_further:
            for j in range(x.size):
                size = abs(x[j] - centre[j]) * gain[j]
                reach = size if size > reach else reach
        found[row] = reach


def discount(fence: Array, power: float, block: Rows) -> Rows:
    """Lower the weights of the rows outside the fence. Without any, they stay as they are."""
    return discounted(block, reaches(fence, block), power)


def discounted(block: Rows, found: Array, power: float) -> Rows:
    """`discount`, given the rows' reaches."""
    if not found.any():
        return block
    with np.errstate(under="ignore"):
        # A row keeps some weight, since a call may have no other.
        trust = np.maximum(np.maximum(found, 1) ** -float(power), 1e-300)
    return block.weighted(block.weights * trust)


def tame(fence: Array, block: Rows) -> Rows:
    """Give the rows outside the fence no weight at all, as a scale must."""
    found = reaches(fence, block)
    if not found.any():
        return block
    return block.weighted(block.weights * (found == 0))


def is_suspicious(evidence: Array) -> bool:
    """Say whether a stream's evidence has a count that calm rows would lower."""
    count, _, flood = evidence
    return bool(count or flood)


def follow(
    fence: Array, evidence: Array, block: Rows, found: Array, tolerance: Tolerance
) -> tuple[Array, Array]:
    """Widen a stream's fence once far rows keep coming, and return it with the new evidence.

    The evidence is a count of far rows less those that are tolerated (Page, 1954), the last far
    reach, and a second count that takes scattered values in full but tolerates more. A lasting
    change builds it up over calls of any size, and accidents fade from it.
    """
    rows, (count, last, flood) = np.flatnonzero(found), evidence
    far = found[rows]
    if far.size:
        ratios = far / np.append(last or 1, far[:-1])
        is_scattered = (far > _GAP) & ((ratios > _ALIKE) | (ratios < 1 / _ALIKE))
        is_scattered &= np.abs(_target_moves(fence, block, rows)) * (_FAR / _GAP) < _FAR_TARGET
        n_new = np.count_nonzero(np.unique(far[~is_scattered]) != last)
        flood += np.count_nonzero(np.unique(far) != last)
        count, last = count + n_new + _MOST_CODED * (far.size - n_new), far[-1]
    flood = max(flood - _MOST_SCATTERED * len(found), 0)
    count = max(count - (tolerance.share + 1 / _ROWS_AN_ACCIDENT) * len(found), 0)
    if max(count, flood) <= _MOST_ACCIDENTS or not far.size:
        return fence, np.array([count, last, flood])
    return fence / [[1], [_GAP * np.median(far)]], np.zeros(3)


def tame_scale(data: Rows) -> scaling.ColumnScale:
    """Measure the columns of X without its wild rows, for a caller that keeps no fence."""
    return scaling.measure_columns(tame(find_fence(data, OF_DENSITIES)[0], data))
