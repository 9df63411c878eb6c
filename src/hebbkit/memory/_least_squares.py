"""Least-squares maps between the two sides of stored pairs."""

from typing import NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array, require_memory
from hebbkit._ops import Ops
from hebbkit._ops.outer_products import outer_product_sum

# A Gram matrix with eigenvalues within this ratio still gives axes that are right to 12 digits.
_LEAST_POWER = 1e-4
# Nearer to underflow, its entries have lost digits.
_SMALLEST_POWER = 1e-280
_FLOAT32_NOISE = 2e-7
_RIDGE_PER_PATTERN = 0.02


def resolve_ridge(ridge: float | str, n_patterns: int) -> float:
    """Resolve "auto". Without a ridge, correlated patterns are stable but have hardly any basin."""
    return _RIDGE_PER_PATTERN * n_patterns if ridge == "auto" else float(ridge)


def solve_independent(X: Array, Y: Array, ridge: float, ops: Ops) -> Array | None:
    """Return ``(X X' + ridge I)^-1 Y``, or None unless the rows of X are clearly independent.

    Such rows need neither a bias nor the decomposition that `LeastSquares` spends its time on.
    """
    if len(X) >= X.shape[1]:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        gram = outer_product_sum(columns := X.T, columns, ops)
        least = _LEAST_POWER * np.linalg.norm(gram)
    if not _SMALLEST_POWER < least < np.inf:
        return None
    identity = np.eye(len(X))
    try:
        # This succeeds only if every eigenvalue is above the least.
        np.linalg.cholesky(gram - least * identity)
    except np.linalg.LinAlgError:
        return None
    gram += ridge * identity
    if Y.shape[1] < len(X):
        return np.asarray(np.linalg.solve(gram, Y), np.float64)
    return ops.product(np.linalg.inv(gram), Y.astype(np.float64, copy=False))


class SingularAxes(NamedTuple):
    """``X = scores * sizes @ axes``. The scores are ``rows``, or are left as ``rows @ mix``."""

    rows: Array
    mix: Array | None
    sizes: Array
    axes: Array


def singular_axes(X: Array, ops: Ops) -> SingularAxes:
    """Return the singular value decomposition without the axes that are only rounding."""
    is_wide = len(X) < X.shape[1]
    if X.dtype == np.uint8 and len(X) > 4 * X.shape[1]:
        return _axes_of_bytes(X, ops)
    require_memory(32.0 * X.size, "The decomposition of the patterns")
    tall = X.T if is_wide else X
    with np.errstate(over="ignore", invalid="ignore"):
        gram = outer_product_sum(tall, tall, ops)
    if np.isfinite(gram).all():
        powers, short = np.linalg.eigh(gram)
        if powers[0] > max(_LEAST_POWER * powers[-1], _SMALLEST_POWER):
            sizes, short = np.sqrt(powers[::-1]), short[:, ::-1].copy()
            if not is_wide:
                return SingularAxes(X, short / sizes, sizes, short.T)
            long = ops.product(tall.astype(np.float64, copy=False), short / sizes)
            return SingularAxes(short, None, sizes, long.T)
    values = X.astype(np.float64, copy=False)
    # LAPACK is several times faster on a tall matrix.
    long, sizes, short = np.linalg.svd(values.T if is_wide else values, full_matrices=False)
    scores, axes = (short.T, long.T) if is_wide else (long, short)
    is_kept = sizes > np.finfo(np.float64).eps * max(X.shape) * sizes[0]
    if X.dtype == np.float32:
        # Rounding is relative to each column, so an axis through small columns is no noise.
        noise_scale = np.abs(axes) @ np.linalg.norm(values, axis=0)
        is_kept &= sizes > _FLOAT32_NOISE * np.minimum(noise_scale, sizes[0])
    return SingularAxes(scores[:, is_kept], None, sizes[is_kept], axes[is_kept])


def _axes_of_bytes(X: Array, ops: Ops) -> SingularAxes:
    """Sums of products of bytes are exact, so they serve without a copy of X in floats."""
    powers, axes = np.linalg.eigh(outer_product_sum(X, X, ops))
    is_kept = powers > np.finfo(np.float64).eps * len(powers) * powers[-1]
    sizes, axes = np.sqrt(powers[is_kept][::-1]), axes[:, is_kept][:, ::-1].copy()
    return SingularAxes(X, axes / sizes, sizes, axes.T)


class LeastSquares:
    """Maps from the rows of X to those of Y, in which ``gains`` stand in for 1 / singular value.

    With ``may_shift`` a map has a bias, unless the weights can supply any constant themselves.
    Spins need one: a pattern and its complement are otherwise bound to opposite answers.
    ``ones`` is the constant input, for rows that are a summary.
    """

    def __init__(
        self, X: Array, Y: Array, *, may_shift: bool, ops: Ops, ones: Array | None = None
    ) -> None:
        self._rows, self._mix, self.sizes, self._axes = singular_axes(X, ops)
        self._ops, self._shifts = ops, may_shift
        self._readout = self.sizes[:, None] * self._axes if Y is X else self._scores_times(Y)
        if may_shift:
            column = np.ones((len(X), 1), np.int8) if ones is None else ones[:, None]
            self._count = len(X) if ones is None else ones @ ones
            self._constant = self._scores_times(column)[:, 0]
            self._target_sums = outer_product_sum(column, Y, ops)[0]
            self._shifts = bool(self._constant @ self._constant < self._count * (1 - 1e-9))

    def _scores_times(self, columns: Array) -> Array:
        sums = outer_product_sum(self._rows, columns, self._ops)
        return sums if self._mix is None else self._ops.product(self._mix.T, sums)

    def ridge_gains(self, ridge: float) -> Array:
        """Return the gains of the pseudo-inverse with this ridge."""
        return 1 / (self.sizes + ridge / self.sizes)

    def solve(self, gains: Array) -> tuple[Array, Array, Array]:
        """Return A, B and a bias b such that ``X A' B + b`` fits Y."""
        return self._axes * gains[:, None], *self._readout_and_bias(gains)

    def fitted(self, gains: Array) -> Array:
        """Return what that map makes of X."""
        readout, bias = self._readout_and_bias(gains)
        weights = readout * (gains * self.sizes)[:, None]
        if self._mix is not None:
            weights = self._ops.product(self._mix, weights)
        return self._ops.product(self._rows, weights) + bias

    def _readout_and_bias(self, gains: Array) -> tuple[Array, Array]:
        if not self._shifts:
            return self._readout, np.zeros(self._readout.shape[1])
        explained = gains * self.sizes * self._constant
        bias = self._target_sums - explained @ self._readout
        bias /= self._count - explained @ self._constant
        return self._readout - np.outer(self._constant, bias), bias


def fill_gaps(cues: Array, basis: Array) -> Array:
    """Fill each cue's NaN from the mix of the rows of ``basis`` that best fits the rest of it."""
    cues, is_missing = cues.copy(), np.isnan(cues)
    _, groups = np.unique(np.packbits(is_missing, axis=1), axis=0, return_inverse=True)
    for group in range(groups.max() + 1):
        rows = np.flatnonzero(groups == group)
        if (gaps := is_missing[rows[0]]).any():
            mix = np.linalg.lstsq(basis[:, ~gaps].T, cues[rows][:, ~gaps].T)[0]
            cues[np.ix_(rows, gaps)] = mix.T @ basis[:, gaps]
    return cues
