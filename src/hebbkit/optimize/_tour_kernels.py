"""The distance between two cities under each rule, and the moves that shorten a tour."""

import math

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel

METRICS = ("euclidean", "EUC_2D", "CEIL_2D", "ATT", "GEO", "explicit")
_EUCLIDEAN, _ROUNDED, _ROUNDED_UP, _ATT, _GEO, _EXPLICIT = range(len(METRICS))
_EARTH_RADIUS = 6378.388


@inline
def _great_circle(radians: Array, a: int, b: int) -> float:
    across = math.cos(radians[a, 1] - radians[b, 1])
    apart = math.cos(radians[a, 0] - radians[b, 0])
    together = math.cos(radians[a, 0] + radians[b, 0])
    cosine = 0.5 * ((1 + across) * apart - (1 - across) * together)
    return float(math.floor(_EARTH_RADIUS * math.acos(max(-1.0, min(1.0, cosine))) + 1))


@lean_kernel
def _distance(table: Array, metric: int, a: int, b: int) -> float:
    if a == b:
        return 0.0
    if metric == _EXPLICIT:
        return float(table[a, b])
    if metric == _GEO:
        return _great_circle(table, min(a, b), max(a, b))
    square = 0.0
    for axis in range(table.shape[1]):
        square += (table[a, axis] - table[b, axis]) ** 2
    if metric == _EUCLIDEAN:
        return math.sqrt(square)
    if metric == _ROUNDED:
        return float(np.floor(math.sqrt(square) + 0.5))
    return float(np.ceil(math.sqrt(square / 10 if metric == _ATT else square)))


@lean_kernel
def measure(table: Array, metric: int, starts: Array, ends: Array, distances: Array) -> None:
    """Fill in the distance from each start to its end."""
    for leg in range(len(starts)):
        distances[leg] = _distance(table, metric, starts[leg], ends[leg])
