"""The exact distances between rows, in float64. Every search ranks by these.

A NaN on either side leaves that feature out, and sums are scaled up to the full width. Rows with
no feature in common are infinitely far apart. Euclidean distances stay squared until `finish`.
"""

from typing import Any

import numpy as np

from hebbkit._engine import simd
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import inline, kernel, lean_kernel

EUCLIDEAN, MANHATTAN, COSINE, HAMMING = range(4)
METRICS = {"euclidean": EUCLIDEAN, "manhattan": MANHATTAN, "cosine": COSINE, "hamming": HAMMING}

_LANES = 16


@inline
def _read(rows: Array, row: int, start: int) -> Any:
    if start + _LANES <= rows.shape[1]:
        return simd.convert(simd.load(rows, (row, start), _LANES), np.float64)
    part = simd.load_part(rows, (row, start), _LANES, rows.shape[1] - start)
    return simd.convert(part, np.float64)


@inline
def between(X: Array, row: int, prototypes: Array, unit: int, metric: int, has_gaps: bool) -> float:
    """Return the distance from a row to a prototype. ``has_gaps`` says that NaN may occur."""
    n_features = X.shape[1]
    sums = absent = squares = other_squares = simd.convert(simd.zeros(X, _LANES), np.float64)
    for start in range(0, n_features, _LANES):
        a, b = _read(X, row, start), _read(prototypes, unit, start)
        if has_gaps:
            is_absent = (a != a) | (b != b)
            a, b = simd.select(is_absent, 0, a), simd.select(is_absent, 0, b)
            absent = simd.select(is_absent, absent + 1, absent)
        if metric == EUCLIDEAN:
            sums = simd.fma(a - b, a - b, sums)
        elif metric == MANHATTAN:
            sums = sums + simd.absolute(a - b)
        elif metric == HAMMING:
            sums = simd.select(a != b, sums + 1, sums)
        else:
            sums = simd.fma(a, b, sums)
            squares, other_squares = simd.fma(a, a, squares), simd.fma(b, b, other_squares)
    total = simd.total(sums)
    n_shared = n_features - simd.total(absent) if has_gaps else float(n_features)
    if n_shared == 0:
        return np.inf
    if metric == COSINE:
        lengths = np.sqrt(simd.total(squares)) * np.sqrt(simd.total(other_squares))
        return max(0.0, 1 - total / lengths) if lengths else 1.0
    return total * n_features / n_shared if n_shared < n_features else total


@kernel
def of_pairs(
    X: Array, rows: Array, prototypes: Array, units: Array, metric: int, has_gaps: bool
) -> Array:
    """Return the distance of each pair ``X[rows[i]]``, ``prototypes[units[i]]``."""
    distances = np.empty(rows.size)
    for pair in range(rows.size):
        distances[pair] = between(X, rows[pair], prototypes, units[pair], metric, has_gaps)
    return distances


@lean_kernel
def _normalise(rows: Array, units: Array) -> None:
    for row in range(len(rows)):
        squares = simd.zeros(units, _LANES)
        for start in range(0, rows.shape[1], _LANES):
            squares = simd.fma(_read(rows, row, start), _read(rows, row, start), squares)
        total = simd.total(squares)
        scale = 1 / np.sqrt(total) if total else 0.0
        for start in range(0, rows.shape[1], _LANES):
            part = _read(rows, row, start) * scale
            simd.store_part(units, (row, start), part, rows.shape[1] - start)


def unit_rows(rows: Array) -> Array:
    """Return rows of length 1, in float64. Rows of zeros stay so."""
    _normalise(read_only(rows), units := np.empty(rows.shape))
    return units


def finish(distances: Array, metric: int, n_features: int) -> Array:
    """Turn distances into what users see, in place: the root, or for Hamming the share."""
    if metric == EUCLIDEAN:
        np.sqrt(distances, out=distances)
    elif metric == HAMMING:
        distances /= n_features
    return distances
