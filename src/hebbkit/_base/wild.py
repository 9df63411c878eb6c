"""Finds the few rows that lie absurdly far from all others, so that defaults can discount them.

A *fence* is a centre and a gain for each column of X, and then of numeric targets. A row's
*reach* is the largest ``|value - centre| * gain``, and a row is wild if that is above 1.
"""

import functools
from typing import NamedTuple

import numpy as np

from hebbkit._base import scaling
from hebbkit._base.batch import Batch
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import lean_kernel
from hebbkit._engine.threads import block_rows

# A wild value lies this many of its column's units out, and this many times as far as the rest.
_FAR, _GAP = 20.0, 5.0
# Discounting a target biases the mean that is learned, so it must lie further out.
_TARGET_GAIN = 0.4
_MOST_ACCIDENTS = 3
_LEAST_VALUES = 5


class Tolerance(NamedTuple):
    """How a kind of model treats wild rows."""

    #: More far rows than this share, and than three, are a population and count in full.
    share: float
    #: The rows' weights fall as their reach to this power.
    power: float
    #: Whether the model measures distance in the data's units, and not in each column's own.
    is_isotropic: bool = False
    has_targets: bool = False


#: An error that is bounded lets a far row teach as much as one at the fence.
OF_CLASSIFIERS = Tolerance(0.02, 1)
OF_REGRESSORS = Tolerance(0.002, 4, has_targets=True)
OF_DENSITIES = Tolerance(0.002, 4)
OF_PROTOTYPES = Tolerance(0.0005, 4, is_isotropic=True)


def find_fence(batch: Batch, tolerance: Tolerance, n_jobs: int | None = 1) -> Array:
    """Return the fence, of shape (2, columns), outside which only a few of these rows lie."""
    fence = _units(scaling.sorted_columns(batch), tolerance.is_isotropic)
    if tolerance.has_targets:
        targets = batch.sample(1024, seed=0).targets_as_rows()
        of_targets = _units(scaling.sorted_columns(targets), False)
        fence = np.hstack([fence, of_targets * [[1], [_TARGET_GAIN]]])
    # Only rows beyond this inner fence can push the final one further out.
    fence[1] *= _GAP / _FAR
    most = int(min(_MOST_ACCIDENTS + tolerance.share * batch.n_rows, batch.n_rows / 10))
    furthest = functools.partial(_furthest, fence, most + 1)
    (parts,) = batch.total(furthest, block_rows(4 * fence.shape[1]), n_jobs)
    last_tame = np.sort(np.concatenate(parts))[-most - 1 :][0]
    fence[1] /= _GAP * max(last_tame, 1)
    return fence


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


def _furthest(fence: Array, count: int, block: Batch) -> tuple[list[Array]]:
    found = reaches(fence, block)
    return ([np.partition(found, -count)[-count:] if len(found) > count else found],)


def reaches(fence: Array, block: Batch) -> Array:
    """Return each row's reach, or 0 if it is inside the fence or has no weight."""
    found, width = np.zeros(block.n_rows), block.X.shape[1]
    fence = read_only(fence)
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


def discount(fence: Array, power: float, block: Batch) -> Batch:
    """Lower the weights of the rows outside the fence. Without any, the batch stays as it is."""
    return discounted(block, reaches(fence, block), power)


def discounted(block: Batch, found: Array, power: float) -> Batch:
    """`discount`, given the rows' reaches."""
    if not found.any():
        return block
    with np.errstate(under="ignore"):
        # A row keeps some weight, since a batch may have no other.
        trust = np.maximum(np.maximum(found, 1) ** -float(power), 1e-300)
    return block._replace(sample_weight=read_only(block.weights * trust))


def tame(fence: Array, block: Batch) -> Batch:
    """Give the rows outside the fence no weight at all, as a scale must."""
    found = reaches(fence, block)
    if not found.any():
        return block
    return block._replace(sample_weight=read_only(block.weights * (found == 0)))


def follow(
    fence: Array, evidence: float, found: Array, tolerance: Tolerance
) -> tuple[Array, float]:
    """Widen a stream's fence once far rows keep coming, and return it with the new evidence.

    The evidence counts far rows, less the share that is tolerated (Page, 1954). So a lasting
    change builds it up over calls of any size, and accidents fade from it.
    """
    evidence = max(evidence + np.count_nonzero(found) - tolerance.share * len(found), 0.0)
    if evidence <= _MOST_ACCIDENTS or not found.any():
        return fence, float(evidence)
    return fence / [[1], [_GAP * np.median(found[found > 0])]], 0.0


def tame_scale(batch: Batch) -> scaling.ColumnScale:
    """Measure the columns of X without its wild rows, for a caller that keeps no fence."""
    return scaling.measure_columns(tame(find_fence(batch, OF_DENSITIES), batch))
