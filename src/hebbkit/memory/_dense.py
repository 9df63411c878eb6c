"""The arithmetic of a dense memory: how far a state is from each pattern, and the pull of each.

A *gap* is half the squared distance from a state to a pattern. Most patterns are too far away to
pull at all, so gaps are first screened in bulk and only the near ones are computed exactly.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.hamming import Bits, HammingIndex
from hebbkit._engine.jit import kernel

# A pull of e ** -37 times the strongest is lost in the rounding of float64.
_NEGLIGIBLE = 37.0
# With more than this share of the patterns pulling, a matrix product beats visiting each.
_CROWDED = 0.05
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
        # The floor keeps float32 clear of subnormal numbers, which are slow.
        return np.exp(np.maximum((least - gaps) * self.beta, -2 * _NEGLIGIBLE))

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
            return values.sum(axis=1, dtype=np.float64)
        return np.add.reduceat(values, self.starts[:-1])

    def mean(self, rows: Array) -> Array:
        """Return for each state the mean of ``rows``, weighted by the pulls."""
        if self.starts is None or self.columns is None:
            sums = (self.pulls.astype(rows.dtype, copy=False) @ rows).astype(np.float64)
        elif len(self.columns) == len(self.least):
            return np.asarray(rows[self.columns], np.float64)
        else:
            sums = np.zeros((len(self.least), rows.shape[1]))
            _add_weighted(self.starts, self.columns, self.pulls, rows, sums)
        sums /= self.total(self.pulls)[:, None]
        return sums


@kernel
def _add_weighted(starts: Array, columns: Array, pulls: Array, rows: Array, sums: Array) -> None:
    for state in range(len(sums)):
        for pair in range(starts[state], starts[state + 1]):
            pull, row = pulls[pair], rows[columns[pair]]
            for j in range(row.size):
                sums[state, j] += pull * row[j]


@kernel
def _exact_gaps(states: Array, patterns: Array, rows: Array, columns: Array, dot: float) -> Array:
    gaps = np.empty(rows.size)
    for pair in range(rows.size):
        state, pattern, total = states[rows[pair]], patterns[columns[pair]], 0.0
        for j in range(state.size):
            term = (state[j] - pattern[j]) ** 2 - dot * pattern[j] * pattern[j]
            total += 0.0 if np.isnan(term) else term
        gaps[pair] = total / 2
    return gaps


class SpinPatterns:
    """Two-valued patterns, whose gaps are exact from the start: 2 for each differing bit."""

    def __init__(self, spins: Array) -> None:
        self.rows = read_only(spins, np.float32)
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
        self._centre = patterns.mean(axis=0, dtype=np.float64).astype(patterns.dtype)
        self._centred = patterns - self._centre
        self._offsets = self._offset_terms().sum(axis=1)
        self.squared_radius = float(np.einsum("ij,ij->i", self._centred, self._centred).max())
        self._largest_terms = self.squared_radius + float(np.abs(self._offsets).max())

    def _offset_terms(self) -> Array:
        terms = np.square(self._centred)
        if self._dot:
            terms -= np.square(self.rows)
        terms /= 2
        return terms

    _kept_offset_terms = functools.cached_property(_offset_terms)

    def screen(self, states: Array) -> tuple[Array, Any]:
        """Return all gaps over each state's known elements, and a bound on their error."""
        dtype, offsets = self.rows.dtype, self._offsets
        opposite = (self._centre - states).astype(dtype, copy=False)
        if (is_missing := np.isnan(opposite)).any():
            opposite[is_missing] = 0
            offsets = (~is_missing).astype(dtype) @ self._kept_offset_terms.T
        lengths = np.einsum("ij,ij->i", opposite, opposite)
        gaps = opposite @ self._centred.T
        gaps += offsets
        gaps += lengths[:, None] / 2
        size = lengths + self._largest_terms
        return gaps, np.finfo(dtype).eps * (4 + np.sqrt(states.shape[1])) * size

    def exact(self, states: Array, rows: Array, columns: Array, screened: Array) -> Array:
        """Return the gaps of some pairs of a state and a pattern."""
        return _exact_gaps(read_only(states), self.rows, rows, columns, float(self._dot))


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


def smallest_gap(patterns: RealPatterns, n_probes: int = 256) -> float:
    """Return the least gap between distinct patterns, or a low guess from a sample; 0 if none."""
    chosen = np.unique(np.linspace(0, len(patterns.rows) - 1, n_probes).astype(np.int64))
    smallest = np.inf
    for probes in np.array_split(patterns.rows[chosen].astype(np.float64), -(-len(chosen) // 64)):
        gaps, error = patterns.screen(probes)
        # Pairs within the error may be copies, so look past them to the first that is surely not.
        surely_apart = np.where(gaps > error[:, None], gaps, np.inf).min()
        rows, columns = np.divmod(np.flatnonzero(gaps <= surely_apart), gaps.shape[1])
        exact = patterns.exact(probes, rows, columns, gaps)
        smallest = exact.min(where=exact > 0, initial=smallest)
    if len(chosen) < len(patterns.rows):
        smallest *= _UNSEEN_GAP
    return float(smallest) if np.isfinite(smallest) else 0.0
