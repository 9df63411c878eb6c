"""The symmetric weights of a network of spins, held whole or as a thin factor."""

import functools

import numpy as np

from hebbkit._engine.arrays import Array, padded_rows, read_only

# A factor is walked directly when it is this much thinner than the weights that it stands for.
_THIN = 12
_MOST_DENSE_UNITS = 4096
_EXACT_IN_FLOAT32 = 1 << 24


def field_precision(matrix: Array, *, factored: bool = False) -> tuple[type, float]:
    """Return the dtype in which to sum spins through ``matrix``, and the field that counts as zero.

    Whole numbers are summed exactly. Otherwise a field within rounding of zero must count as zero,
    or noise would flip units for ever.
    """
    if matrix.dtype.kind == "i" or np.array_equal(matrix, np.rint(matrix)):
        largest = max(float(matrix.max(initial=0)), -float(matrix.min(initial=0)))
        bound = largest**2 * matrix.size if factored else largest * max(matrix.shape)
        return np.float32 if bound <= _EXACT_IN_FLOAT32 else np.float64, 0.0
    squares = np.square(matrix)
    norms = squares.sum(axis=1) if factored else np.append(squares.sum(axis=1), squares.sum(axis=0))
    return np.float32, 2.0**-19 * float(np.sqrt(norms.max()))


class Couplings:
    """Weights W with a zero diagonal, and a bias b: the field is ``W s + b``.

    ``matrix`` is either W itself or, if ``factored``, an F of shape (units, rank) with
    ``W = scale * (F F' - its diagonal)``. Kernels keep a *summary* of each state that a flip of
    unit i changes by a multiple of ``rows[i]``: the fields for whole weights, ``s F`` for a factor.
    They leave out ``scale``, so that Hebb's sums stay whole numbers and a zero field is exact.
    """

    def __init__(self, matrix: Array, bias: Array, *, factored: bool, scale: float = 1.0) -> None:
        self.scale, self.n_units = scale, len(matrix)
        self._matrix, self._bias = np.asarray(matrix, np.float64), bias
        self._factored, self._has_bias = factored, bool(np.count_nonzero(bias))
        self._diagonal = np.zeros(self.n_units)
        if factored:
            self._diagonal = np.einsum("ij,ij->i", self._matrix, self._matrix)
        dtype, self.dead_zone = field_precision(matrix, factored=factored)
        rank = matrix.shape[1]
        is_large = self.n_units > _MOST_DENSE_UNITS and rank < self.n_units
        self.walks_factor = factored and (rank * _THIN <= self.n_units or is_large)
        self._factor = read_only(padded_rows(matrix, dtype)) if factored else None
        if self._factor is None:
            self.rows = read_only(padded_rows(matrix, dtype))
        elif self.walks_factor:
            self.rows = self._factor
        else:
            weights = self._factor @ self._factor.T
            np.fill_diagonal(weights, 0)
            self.rows = read_only(padded_rows(weights, dtype))
        self._goes_through_factor = self.walks_factor or (factored and 2 * rank < self.n_units)
        self.diagonal = read_only(self._diagonal, dtype)
        self.bias = read_only(bias / scale, dtype)

    @property
    def work(self) -> int:
        """The multiply-adds in the fields of one state."""
        return 2 * self._matrix.size if self._goes_through_factor else self.rows.size

    def summarise(self, states: Array) -> Array:
        """Return the summaries from which kernels read the fields of these states."""
        if self.walks_factor:
            return padded_rows(states.astype(self.rows.dtype) @ self.rows, self.rows.dtype)
        return padded_rows(self.inputs(states), self.rows.dtype)

    def inputs(self, states: Array) -> Array:
        """Return ``W s / scale`` for each state, in the kernels' precision."""
        states = states.astype(self.rows.dtype)
        if self._factor is None or not self._goes_through_factor:
            return states @ self.rows[:, : self.n_units]
        inputs: Array = (states @ self._factor) @ self._factor.T
        states *= self.diagonal
        inputs -= states
        return inputs

    def fields(self, states: Array) -> Array:
        """Return ``W s + b`` for each state, in float64."""
        fields: Array = states @ self._matrix
        if self._factored:
            fields = fields @ self._matrix.T
            fields -= states * self._diagonal
        fields *= self.scale
        if self._has_bias:
            fields += self._bias
        return fields

    def energy(self, states: Array) -> Array:
        """Return ``-s'Ws / 2 - b's`` for each state, in float64."""
        states = states.astype(np.float64, copy=False)
        sums: Array = states @ self._matrix
        if self._factored:
            pairs = np.einsum("ij,ij->i", sums, sums) - np.square(states) @ self._diagonal
        else:
            pairs = np.einsum("ij,ij->i", sums, states)
        return np.asarray(-0.5 * self.scale * pairs - states @ self._bias)

    @functools.cached_property
    def most_negative_curvature(self) -> float:
        """A bound on minus the least eigenvalue of W."""
        if self._factored:
            return self.scale * float(self._diagonal.max())
        return max(0.0, -self.scale * float(np.linalg.eigvalsh(self._matrix)[0]))
