"""The kernel of the nearest-prototype search: cheap lower bounds first, exact distances for few.

A register tile holds a vector of queries against six prototypes, and gives float32 *scores* with
``unit * distance >= score + base`` whatever the rounding, ``unit`` and ``base`` being the query's.
Only prototypes whose score leaves them a chance are measured exactly, so the result is exact.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import metrics, simd, topk
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel

QUERIES = simd.N_REGISTERS // 8 * simd.REGISTER_BYTES // 4
TILE = 6
# Scores are kept for a chunk of prototypes, so that the most promising can be measured first.
CHUNK = 72 * TILE

# What a tile sums over the features. All but the first pass over NaN.
PRODUCTS, SQUARES, ABSOLUTES, MISMATCHES = range(4)

# Sizes are near 1. Beyond these, float32 overflows or loses its relative precision.
HUGE, _TINY = 1e30, 1e-30
# Queries are turned feature-major through a square that stays in the nearest cache.
TURN = 64


class Frame(NamedTuple):
    """How queries are staged, and how their scores bound their distances."""

    centre: Array
    scale: float
    #: What a row's size adds to the bound, and the ``unit`` of a query without gaps.
    slope: float
    unit: float


class Workspace(NamedTuple):
    """The room that one vector of queries needs. The last axis of each array is the lanes."""

    turned: Array
    staged: Array
    scores: Array
    minima: Array
    limits: Array
    #: Each query's ``unit`` and ``base``.
    terms: Array
    found: tuple[Array, Array]


@lean_kernel
def move(rows: Array, centre: Array, scale: float, moved: Array) -> None:
    """Write ``(rows - centre) * scale``, rounding only once."""
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            moved[row, j] = (rows[row, j] - centre[j]) * scale


def share_of_bound(sizes: Array, slope: float) -> Array:
    """Return the term of the lower bound that depends on one prototype alone."""
    return np.where(sizes < HUGE, slope * np.minimum(sizes, HUGE, dtype=float) - _TINY, -4 * HUGE)


@inline
def _stage(rows: Array, first_row: int, frame: Frame, is_linear: bool, work: Workspace) -> None:
    """Write ``(rows - centre) * scale`` feature-major, one query a lane, and the queries' terms."""
    turned, staged, n_features = work.turned, work.staged, rows.shape[1]
    width, n_lanes = simd.lanes(turned, 1), min(QUERIES, len(rows) - first_row)
    sizes = absent = simd.zeros(staged, QUERIES)
    for first in range(0, n_features, TURN):
        count = min(TURN, n_features - first)
        for j in range(0, count, width):
            centre = simd.load_part(frame.centre, first + j, width, count - j)
            for lane in range(QUERIES):
                row = first_row + min(lane, n_lanes - 1)
                part = simd.load_part(rows, (row, first + j), width, count - j)
                # So many rows at once are more streams than the processor follows by itself.
                simd.prefetch(rows, (row, min(first + j + TURN, n_features - 1)))
                moved = (simd.convert(part, np.float64) - centre) * frame.scale
                simd.store(turned, (lane, j), simd.convert(moved, np.float32))
        for j in range(count):
            for lane in range(QUERIES):
                staged[first + j, lane] = simd.item(turned, (lane, j))
        for j in range(first, first + count):
            values = simd.load(staged, (j, 0), QUERIES)
            sizes += simd.maximum(simd.absolute(values) if is_linear else values * values, 0)
            absent = simd.select(values != values, absent + 1, absent)
    present = simd.maximum(n_features - simd.convert(absent, np.float64), 1)
    simd.store(work.terms, (0, 0), present * (frame.unit / n_features))
    simd.store(work.terms, (1, 0), simd.convert(sizes, np.float64) * frame.slope - _TINY)
    lanes = simd.bits(sizes >= HUGE)
    while lanes:
        # Nothing can be ruled out for such a query.
        lane = simd.lowest_bit(lanes)
        lanes &= lanes - 1
        work.terms[1, lane] = -np.inf
        for j in range(n_features):
            staged[j, lane] = 0


@inline
def _add_product(x: Any, value: Any, total: Any) -> Any:
    return simd.fma(x, value, total)


@inline
def _add_square(x: Any, value: Any, total: Any) -> Any:
    return total + simd.maximum((x - value) * (x - value), 0)


@inline
def _add_absolute(x: Any, value: Any, total: Any) -> Any:
    return total + simd.maximum(simd.absolute(x - value), 0)


@inline
def _add_mismatch(x: Any, value: Any, total: Any) -> Any:
    return simd.select(simd.absolute(x - value) > 0, total + 1, total)


@inline
def _collect(scores: Array, first: int, count: int, low: Any, high: Any, found: Any, n: int) -> int:
    """Append the pairs whose score is above ``low`` and at most ``high``."""
    pairs, bounds = found
    for offset in range(count):
        vector = simd.load(scores, (offset, 0), QUERIES)
        lanes = simd.bits((vector <= high) & (vector > low))
        while lanes:
            lane = simd.lowest_bit(lanes)
            lanes &= lanes - 1
            pairs[n], bounds[n] = (first + offset) * QUERIES + lane, scores[offset, lane]
            n += 1
    return n


@inline
def _measure(
    found: Any, start: int, stop: int, first_row: int, limits: Array, exact: Any, heaps: Any
) -> int:
    """Measure the pairs that still have a chance, tighten the limits, and count the work."""
    (pairs, bounds), (distances, indices, terms) = found, heaps
    X, prototypes, metric, has_gaps = exact
    n_measured = 0
    for entry in range(start, stop):
        unit, lane = divmod(pairs[entry], QUERIES)
        if bounds[entry] <= limits[lane]:
            row = first_row + lane
            distance = metrics.between(X, row, prototypes, unit, metric, has_gaps)
            topk.offer(distances, indices, row, distance, unit)
            limits[lane] = distances[row, 0] * terms[0, lane] - terms[1, lane]
            n_measured += 1
    return n_measured


@functools.cache
def searcher(form: int) -> Callable[..., bool]:
    """Return the search kernel for one form of tile."""
    add = (_add_product, _add_square, _add_absolute, _add_mismatch)[form]

    def search(
        rows: Array, frame: Frame, layout: Any, exact: Any, best: Any, work: Workspace, budget: int
    ) -> bool:
        """Fill the heaps, or give up once more than ``budget`` pairs have been measured."""
        (table, offsets), (_, staged, scores, minima, limits, terms, found) = layout, work
        heaps = best[0], best[1], terms
        n_rows, n_prototypes, k = len(exact[0]), len(exact[1]), len(minima)
        zero = simd.zeros(scores, QUERIES)
        for first_row in range(0, n_rows, QUERIES):
            _stage(rows, first_row, frame, form == ABSOLUTES, work)
            for lane in range(QUERIES):
                limits[lane] = np.inf if first_row + lane < n_rows else -np.inf
            for group in range(k):
                simd.store(minima, (group, 0), zero + np.inf)
            group = n_waiting = 0
            for first in range(0, n_prototypes, CHUNK):
                count = min(CHUNK, n_prototypes - first)
                for at in range(0, count, TILE):
                    p = first + at
                    s0, s1, s2 = zero + offsets[p], zero + offsets[p + 1], zero + offsets[p + 2]
                    s3, s4, s5 = zero + offsets[p + 3], zero + offsets[p + 4], zero + offsets[p + 5]
                    for j in range(len(staged)):
                        x = simd.load(staged, (j, 0), QUERIES)
                        s0 = add(x, simd.item(table, (p, j)), s0)
                        s1 = add(x, simd.item(table, (p + 1, j)), s1)
                        s2 = add(x, simd.item(table, (p + 2, j)), s2)
                        s3 = add(x, simd.item(table, (p + 3, j)), s3)
                        s4 = add(x, simd.item(table, (p + 4, j)), s4)
                        s5 = add(x, simd.item(table, (p + 5, j)), s5)
                    simd.store(scores, (at, 0), s0)
                    simd.store(scores, (at + 1, 0), s1)
                    simd.store(scores, (at + 2, 0), s2)
                    simd.store(scores, (at + 3, 0), s3)
                    simd.store(scores, (at + 4, 0), s4)
                    simd.store(scores, (at + 5, 0), s5)
                    least = simd.minimum(simd.minimum(s0, s1), simd.minimum(s2, s3))
                    least = simd.minimum(least, simd.minimum(s4, s5))
                    least = simd.minimum(least, simd.load(minima, (group, 0), QUERIES))
                    simd.store(minima, (group, 0), least)
                    group = group + 1 if group + 1 < k else 0

                # At least k scores lie under the largest of k groups' minima. Measuring those
                # first tightens the limits, and the rest wait until the limits are final.
                cut = zero - np.inf
                for other in range(k):
                    cut = simd.maximum(cut, simd.load(minima, (other, 0), QUERIES))
                high = simd.minimum(cut, simd.load(limits, 0, QUERIES))
                n = _collect(scores, first, count, zero - np.inf, high, found, n_waiting)
                budget -= _measure(found, n_waiting, n, first_row, limits, exact, heaps)
                high = simd.load(limits, 0, QUERIES)
                if simd.bits(high > cut):
                    n_waiting = _collect(scores, first, count, cut, high, found, n_waiting)
                if first + count == n_prototypes or n_waiting > len(found[0]) - CHUNK * QUERIES:
                    budget -= _measure(found, 0, n_waiting, first_row, limits, exact, heaps)
                    n_waiting = 0
                if budget < 0:
                    return False
        return True

    return lean_kernel(search, str(form))
