"""The arithmetic of a dense memory: how far a state is from each pattern, and the pull of each.

A *gap* is half the squared distance from a state to a pattern. Most patterns are too far away to
pull at all, so gaps are first screened in bulk and only the near ones are computed exactly.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.hamming import Bits, HammingIndex
from hebbkit._engine.jit import inline, kernel, lean_kernel
from hebbkit._engine.random import sample_rows
from hebbkit._engine.threads import block_rows, map_blocks

# A pull of e ** -37 times the strongest is lost in the rounding of float64.
_NEGLIGIBLE = 37.0
# With more than this share of the patterns pulling, a matrix product beats visiting each.
_CROWDED = 0.05
_PROBES = 256
# Patterns are converted in pieces of this many values, which stay in the cache.
_PIECE_VALUES = 1 << 18
# Below these distances from their mean, patterns have squares that vanish in float32 and float64.
_FINEST_SINGLE, _FINEST_DOUBLE = 1e-12, 1e-140
# Near copies that a sample missed may be this much closer than any pair that it showed.
_UNSEEN_GAP = 1e-4
# The error in log pulls that the screening gaps may bring, where they are used as they are.
_MOST_SCREENING_ERROR = {np.dtype(np.float32): 1e-2, np.dtype(np.float64): 1e-8}


class Softmax(NamedTuple):
    """Pulls of ``exp(-beta * gap)``."""

    beta: float

    def reach(self, least: Array) -> Array:
        """Return the gap beyond which a pull is negligible beside that of the ``least`` gap."""
        return least + _NEGLIGIBLE / self.beta

    def pulls(self, gaps: Array, least: Array) -> Array:
        """Return pulls relative to that of the ``least`` gap."""
        logs = least - gaps
        logs *= self.beta
        # The floor keeps float32 clear of subnormal numbers, which are slow.
        return np.exp(np.maximum(logs, -2 * _NEGLIGIBLE, out=logs), out=logs)

    def energy(self, near: "Near") -> Array:
        """Return minus the log-sum-exp."""
        return near.least - np.log(near.total(near.pulls)) / self.beta


class Polynomial(NamedTuple):
    """Pulls of ``max(0, 1 - gap / scale) ** (degree - 1)``."""

    degree: float
    scale: float

    @property
    def beta(self) -> float:
        """The slope of the log pull at a pattern."""
        return (self.degree - 1) / self.scale

    def _similarity(self, gaps: Array) -> Array:
        return np.maximum(1 - gaps / self.scale, 0)

    def reach(self, least: Array) -> Array:
        """Return the gap beyond which a pull is negligible beside that of the ``least`` gap."""
        faintest = self._similarity(least) * np.exp(-_NEGLIGIBLE / (self.degree - 1))
        return np.maximum(least, self.scale * (1 - faintest))

    def pulls(self, gaps: Array, least: Array) -> Array:
        """Return pulls relative to that of the ``least`` gap. Out of range, the nearest pulls."""
        best = np.maximum(self._similarity(least), np.finfo(gaps.dtype).tiny)
        pulls = np.minimum(self._similarity(gaps) / best, 1) ** (self.degree - 1)
        return np.maximum(pulls, gaps == least)

    def energy(self, near: "Near") -> Array:
        """Return minus the sum of the similarities to the power of the degree."""
        return -near.total(self._similarity(near.gaps).astype(np.float64) ** self.degree)


class Near(NamedTuple):
    """The patterns that pull each state: all of them, or ``columns[starts[r]:starts[r + 1]]``."""

    gaps: Array
    pulls: Array
    least: Array
    starts: Array | None = None
    columns: Array | None = None
    #: For each state, the gap that the nearest pattern but one is sure to have at least.
    runner_up: Array | None = None

    def ends_alone(self, reach: Array) -> Array:
        """Say which states move onto one pattern that surely has no other within ``reach``."""
        if self.starts is None or self.runner_up is None:
            return np.zeros(len(self.least), bool)
        # By the triangle inequality.
        is_apart = self.runner_up > (np.sqrt(self.least) + np.sqrt(reach)) ** 2
        return is_apart & (np.diff(self.starts) == 1)

    def total(self, values: Array) -> Array:
        """Sum values that are laid out like ``gaps``, for each state."""
        if self.starts is None:
            # NumPy adds in pairs, so float32 loses little.
            return values.sum(axis=1).astype(np.float64)
        return np.add.reduceat(values, self.starts[:-1])

    def mean(self, rows: Array) -> Array:
        """Return for each state the mean of ``rows``, weighted by the pulls."""
        if self.starts is None and (rows.dtype == np.uint8 or rows.itemsize < self.pulls.itemsize):
            sums = sum(
                self.pulls[:, at] @ rows[at].astype(self.pulls.dtype) for at in _pieces(rows)
            )
        elif self.starts is None or self.columns is None:
            sums = (self.pulls.astype(rows.dtype, copy=False) @ rows).astype(np.float64)
        elif len(self.columns) == len(self.least):
            return np.asarray(rows[self.columns], np.float64)
        else:
            sums = np.zeros((len(self.least), rows.shape[1]))
            _add_weighted(self.starts, self.columns, self.pulls, rows, sums)
        sums /= self.total(self.pulls)[:, None]
        return sums


def _pieces(rows: Array) -> list[slice]:
    size = max(1, _PIECE_VALUES // rows.shape[1])
    return [slice(start, start + size) for start in range(0, len(rows), size)]


@kernel
def _add_weighted(starts: Array, columns: Array, pulls: Array, rows: Array, sums: Array) -> None:
    for state in range(len(sums)):
        for pair in range(starts[state], starts[state + 1]):
            pull, row = pulls[pair], rows[columns[pair]]
            for j in range(row.size):
                sums[state, j] += pull * row[j]


@inline
def _exact_gap(states: Array, row: int, patterns: Array, column: int, dot: float) -> float:
    total = 0.0
    for j in range(states.shape[1]):
        value = patterns[column, j]
        term = (states[row, j] - value) ** 2 - dot * value * value
        total += 0.0 if np.isnan(term) else term
    return total / 2


@lean_kernel
def _exact_gaps(
    states: Array, patterns: Array, rows: Array, columns: Array, dot: float, gaps: Array
) -> None:
    for pair in range(rows.size):
        gaps[pair] = _exact_gap(states, rows[pair], patterns, columns[pair], dot)


@lean_kernel
def _least_gap(
    states: Array, patterns: Array, products: Array, offsets: Array, slack: Array
) -> float:
    """Return the least gap above zero. A gap is at least product + offset - slack."""
    least = np.inf
    for row in range(len(states)):
        limit, is_hopeful = least + slack[row], False
        for column in range(len(patterns)):
            is_hopeful |= products[row, column] + offsets[column] < limit
        for column in range(len(patterns) if is_hopeful else 0):
            if products[row, column] + offsets[column] < least + slack[row]:
                gap = _exact_gap(states, row, patterns, column, 0.0)
                least = gap if 0 < gap < least else least
    return least


class SpinPatterns:
    """Two-valued patterns, whose gaps are exact from the start: 2 for each differing bit."""

    def __init__(self, spins: Array) -> None:
        self.rows, self.dtype = read_only(spins, np.float32), np.dtype(np.float32)
        self._index = HammingIndex(Bits.from_spins(spins))

    def screen(self, states: Array) -> tuple[Array, Any]:
        """Return all gaps, and a bound on their error."""
        gaps = self._index.distances(Bits.from_spins(states))
        gaps *= 2
        return gaps, 0.0

    def exact(self, states: Array, rows: Array, columns: Array, screened: Array) -> Array:
        """Return the gaps of some pairs of a state and a pattern."""
        return np.asarray(screened[rows, columns], np.float64)


class RealPatterns:
    """Real patterns. With ``dot``, a gap is lessened by half the pattern's squared length."""

    def __init__(self, patterns: Array, *, dot: bool) -> None:
        self.rows, self._dot = read_only(patterns), dot
        # The dot-product form of a distance cancels far from the origin.
        sums = np.einsum("ij->j", patterns, dtype=np.float64)
        reach = float(np.ptp(patterns[:16], axis=0).max())
        if reach < _FINEST_SINGLE:
            reach = float(np.ptp(patterns, axis=0).max())
        self.is_too_fine = 0 < reach < _FINEST_DOUBLE
        is_single = patterns.dtype == np.float32 and not 0 < reach < _FINEST_SINGLE
        #: The precision of screening. Patterns of another dtype are converted as they are needed.
        self.dtype: Any = np.dtype(np.float32 if is_single else np.float64)
        self._centre = (sums / len(patterns)).astype(self.dtype)
        self._kept = patterns - self._centre if patterns.dtype == self.dtype else None
        lengths = self._by_pattern(lambda at: np.vecdot(part := self._centred(at), part))
        self.squared_radius = float(lengths.max())
        if dot:
            lengths -= self._by_pattern(
                lambda at: np.square(patterns[at], dtype=self.dtype).sum(axis=1)
            )
        self._offsets = lengths / 2
        self._largest_terms = self.squared_radius + float(np.abs(self._offsets).max())

    def _centred(self, rows: slice | Array) -> Array:
        return self.rows[rows] - self._centre if self._kept is None else self._kept[rows]

    def _by_pattern(self, function: Callable[[slice], Array]) -> Array:
        """Join the results for runs of patterns, which are along the last axis."""
        if self._kept is not None:
            return function(slice(None))
        return np.concatenate([function(at) for at in _pieces(self.rows)], axis=-1)

    def _terms_of_offsets(self, rows: slice) -> Array:
        terms = np.square(self._centred(rows))
        if self._dot:
            terms -= np.square(self.rows[rows], dtype=self.dtype)
        terms /= 2
        return terms

    @functools.cached_property
    def _offset_terms(self) -> Callable[[slice], Array]:
        if self._kept is None:
            return self._terms_of_offsets
        return self._terms_of_offsets(slice(None)).__getitem__

    def _error(self, lengths: Array) -> Array:
        share = np.finfo(self.dtype).eps * (4 + math.sqrt(self.rows.shape[1]))
        return np.asarray(share * (lengths.astype(np.float64) + self._largest_terms))

    def screen(self, states: Array) -> tuple[Array, Any]:
        """Return all gaps over each state's known elements, and a bound on their error."""
        dtype, offsets = self.dtype, self._offsets
        opposite = (self._centre - states).astype(dtype, copy=False)
        if (is_missing := np.isnan(opposite)).any():
            opposite[is_missing] = 0
            is_known = (~is_missing).astype(dtype)
            offsets = self._by_pattern(lambda at: is_known @ self._offset_terms(at).T)
        lengths = np.einsum("ij,ij->i", opposite, opposite)
        gaps = self._by_pattern(lambda at: opposite @ self._centred(at).T)
        gaps += offsets
        gaps += lengths[:, None] / 2
        return gaps, self._error(lengths)

    def exact(self, states: Array, rows: Array, columns: Array, screened: Array) -> Array:
        """Return the gaps of some pairs of a state and a pattern."""
        gaps = np.empty(len(rows))
        _exact_gaps(read_only(states), self.rows, rows, columns, float(self._dot), gaps)
        return gaps

    def smallest_gap(self, n_jobs: int | None) -> float:
        """Return the least gap between distinct patterns, or a low guess from a sample, or 0."""
        n_patterns, count = len(self.rows), min(len(self.rows), _PROBES)
        chosen = sample_rows(n_patterns, count)
        probes, opposite = read_only(self.rows[chosen], np.float64), -self._centred(chosen)
        lengths = np.einsum("ij,ij->i", opposite, opposite)
        slack = self._error(lengths) - lengths / 2

        def least(rows: slice) -> float:
            products = opposite @ self._centred(rows).T
            return _least_gap(probes, self.rows[rows], products, self._offsets[rows], slack)

        block = block_rows(count * (opposite.shape[1] + 16), least=96)
        smallest = min(map_blocks(least, n_patterns, block, n_jobs))
        return 0.0 if smallest == np.inf else smallest * (_UNSEEN_GAP if count < n_patterns else 1)


def find_near(
    patterns: SpinPatterns | RealPatterns, separation: Softmax | Polynomial, states: Array
) -> Near:
    """Find the patterns that pull each state, and how hard."""
    gaps, error = patterns.screen(states)
    nearest = np.arange(len(gaps)), gaps.argmin(axis=1)
    least, gaps[nearest] = gaps[nearest], np.inf
    runner_up, gaps[nearest] = gaps.min(axis=1) - error, least
    reach = separation.reach(least.astype(np.float64) + error) + error
    if (runner_up > reach).all():
        rows, columns = nearest
    else:
        is_near = gaps <= np.nextafter(reach.astype(gaps.dtype), np.inf)[:, None]
        is_precise = np.max(error) * separation.beta <= _MOST_SCREENING_ERROR[gaps.dtype]
        if is_precise and np.count_nonzero(is_near) > _CROWDED * gaps.size + 4 * len(gaps):
            return Near(gaps, separation.pulls(gaps, least[:, None]), least.astype(np.float64))
        rows, columns = np.divmod(np.flatnonzero(is_near), gaps.shape[1])
    starts = np.searchsorted(rows, np.arange(len(states) + 1))
    gaps = patterns.exact(states, rows, columns, gaps)
    least = np.minimum.reduceat(gaps, starts[:-1])
    return Near(gaps, separation.pulls(gaps, least[rows]), least, starts, columns, runner_up)
