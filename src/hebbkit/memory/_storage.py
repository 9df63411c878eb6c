"""Storage rules that turn spin patterns into weights."""

import warnings
from typing import Any

import numpy as np
import scipy.linalg
from sklearn.exceptions import ConvergenceWarning

from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.driver import slices
from hebbkit._engine.jit import inline, kernel
from hebbkit._engine.random import permutation
from hebbkit._engine.threads import block_rows, map_blocks, product

_RIDGE_PER_PATTERN = 0.02
# Below 1, so that the pulls on the two ends of a weight cannot together overshoot.
_MARGIN_STEP = 0.9
_MARGIN_TOLERANCE = 0.1
# A ridge below this share of the Gram matrix's trace drowns in its rounding.
_LEAST_RIDGE = 1e-10
# Long sums of products are split by rows into this many parts, if a part has at most this size.
_MOST_PARTS, _LARGEST_PART = 16, 1 << 20
_STRIP = 192


def resolve_ridge(ridge: float | str, n_patterns: int) -> float:
    """Resolve "auto". Without a ridge, correlated patterns are stable but have hardly any basin."""
    return _RIDGE_PER_PATTERN * n_patterns if ridge == "auto" else float(ridge)


def zero_weights(n_units: int, dtype: type = np.float64) -> Array:
    """Allocate square weights, if they and the copies that recall works on fit in memory."""
    require_memory(
        32.0 * n_units**2,
        f"Weights of {n_units:,} x {n_units:,}",
        "The rules 'pseudoinverse' and 'hebb' work without them.",
    )
    return np.zeros((n_units, n_units), dtype)


def outer_product_sum(X: Array, Y: Array, n_jobs: int | None) -> Array:
    """Return the sum over pairs of ``x y'``, in float64."""
    require_memory(8.0 * X.shape[1] * Y.shape[1], f"Weights of {X.shape[1]:,} x {Y.shape[1]:,}")
    is_exact_in_float32 = X.dtype.char in "?b" and Y.dtype.char in "?b" and len(X) < 1 << 24
    dtype = np.float32 if is_exact_in_float32 else np.float64

    def converted(rows: slice) -> tuple[Array, Array]:
        left = X[rows].astype(dtype, copy=False)
        return left.T, left if Y is X else Y[rows].astype(dtype, copy=False)

    size = X.shape[1] * Y.shape[1]
    # A block with fewer rows than the sum has would spend its time on adding to the sum.
    least = max(256, 2 * min(X.shape[1], Y.shape[1]))
    block = block_rows(size + 64 * (X.shape[1] + Y.shape[1]), least=least)

    def add_up(rows: slice) -> Array:
        # Unlike matmul, dot lets other threads run even if its result is small.
        total: Array = np.dot(*converted(slice(rows.start, rows.start + block)))
        for start in range(rows.start + block, rows.stop, block):
            total += np.dot(*converted(slice(start, start + block)))
        return total

    if size <= _LARGEST_PART and len(X) > block:
        part = block * -(-len(X) // (block * _MOST_PARTS))
        first, *others = map_blocks(add_up, len(X), part, n_jobs)
        return np.asarray(sum(others, first), np.float64)
    if X.dtype == np.uint8 and len(X) > 4 * block:
        return add_up(slice(0, len(X)))
    left, right = converted(slice(None))
    if Y is X and len(left) > _STRIP:
        return _symmetric_product(left, right, n_jobs)
    return product(left, right, n_jobs).astype(np.float64, copy=False)


def _symmetric_product(left: Array, right: Array, n_jobs: int | None) -> Array:
    """Compute the upper half of a product that is known to be symmetric, and mirror it."""
    result = np.empty((len(left), len(left)))

    def fill(rows: slice) -> None:
        result[rows, rows.start :] = strip = left[rows] @ right[:, rows.start :]
        result[rows.stop :, rows] = strip[:, len(strip) :].T

    map_blocks(fill, len(left), _STRIP, n_jobs)
    return result


def join_summaries(first: Array | None, second: Array) -> Array:
    """Return a triangle of rows with the same sums of products as both sets of rows."""
    rows = second if first is None else np.vstack([first, second])
    return np.asarray(np.linalg.qr(rows, mode="r"))


def projection_factor(spins: Array, ridge: float, n_jobs: int | None) -> Array:
    """Return an F with ``F F' = X' (X X' + ridge I)^+ X``, of at most min(X.shape) columns."""
    is_wide = len(spins) <= spins.shape[1]
    tall = spins.T if is_wide else spins
    gram = outer_product_sum(tall, tall, n_jobs)
    if is_wide and ridge > _LEAST_RIDGE * spins.size:
        lower = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
        return np.ascontiguousarray(scipy.linalg.solve_triangular(lower, spins, lower=True).T)
    powers, axes = np.linalg.eigh(gram)
    is_spanned = powers > powers[-1] * len(gram) * np.finfo(np.float64).eps
    powers, axes = powers[is_spanned], axes[:, is_spanned]
    if is_wide:
        return product(spins.T.astype(np.float64), axes / np.sqrt(powers + ridge), n_jobs)
    return np.ascontiguousarray(axes * np.sqrt(powers / (powers + ridge)))


@inline
def _learn_and_listen(
    weights: Array, keep: Any, x: Array, pull: Array, following: Array, field: Array
) -> None:
    """Set ``W = keep W + x pull' + pull x'``, and take the next pattern's field in that pass."""
    zero = weights.dtype.type(0)
    for i in range(len(weights)):
        x_i, pull_i, total = x[i], pull[i], zero
        for j in range(len(weights)):
            weight = keep * weights[i, j] + x_i * pull[j] + pull_i * x[j]
            weights[i, j] = weight = zero if j == i else weight
            total += weight * following[j]
        field[i] = total


@kernel
def _store_storkey(weights: Array, patterns: Array) -> None:
    n_units = len(weights)
    pull, field = np.zeros(n_units), np.zeros(n_units)
    for row in range(len(patterns) + 1):
        last, following = patterns[max(row - 1, 0)], patterns[min(row, len(patterns) - 1)]
        _learn_and_listen(weights, 1 + 2 / n_units if row else 1.0, last, pull, following, field)
        for i in range(n_units):
            pull[i] = (following[i] / 2 - field[i]) / n_units


def store_storkey(weights: Array, spins: Array) -> None:
    r"""Add patterns to ``weights`` in place, by Storkey's rule (1997).

    .. math:: N \Delta w_{ij} = x_i x_j - x_i h_{ji} - h_{ij} x_j

    :math:`h_{ij}` is the field on unit i from all units but i and j.
    """
    for start, stop in slices(len(spins), weights.size):
        _store_storkey(weights, read_only(spins[start:stop], np.float64))


@kernel
def _widen_margins(weights: Array, patterns: Array, strengths: Array, order: Array) -> float:
    n_units, largest_move = len(weights), 0.0
    pull, field = np.zeros(n_units, np.float32), np.zeros(n_units, np.float32)
    for visit in range(order.size + 1):
        last, row = order[max(visit - 1, 0)], order[min(visit, order.size - 1)]
        _learn_and_listen(weights, np.float32(1), patterns[last], pull, patterns[row], field)
        for i in range(n_units if visit < order.size else 0):
            shortfall = 1 - patterns[row, i] * field[i]
            change = max(_MARGIN_STEP * shortfall / n_units, -strengths[row, i])
            strengths[row, i] += change
            pull[i] = change * patterns[row, i]
            largest_move = max(largest_move, abs(change) * n_units)
    return largest_move


def widest_margin(spins: Array, n_epochs: int) -> Array:
    """Return the smallest symmetric weights that give every unit of every pattern a margin of 1.

    This is the perceptron rule of optimal stability, solved by ascent on one multiplier for each
    pattern and unit (the AdaTron of Anlauf and Biehl, 1989).
    """
    patterns = read_only(spins, np.float32)
    weights, strengths = zero_weights(spins.shape[1], np.float32), np.zeros_like(patterns)
    for epoch in range(n_epochs):
        # In one fixed order, correlated patterns take many times as long.
        order = permutation(len(spins), 0, epoch)
        moves = [
            _widen_margins(weights, patterns, strengths, order[start:stop])
            for start, stop in slices(len(order), weights.size)
        ]
        if max(moves) < _MARGIN_TOLERANCE:
            return weights
    if n_unstable := np.count_nonzero((patterns * (patterns @ weights) < 0).any(axis=1)):
        warnings.warn(
            f"{n_unstable} patterns are still unstable after {n_epochs} epochs of the perceptron "
            "rule. Raise n_epochs or store fewer; diagnose() lists them.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return weights
