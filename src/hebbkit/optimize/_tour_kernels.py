"""The distance between two cities under each rule, and the moves that shorten a tour."""

import math
from typing import NamedTuple

import numpy as np

from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel, stepwise

METRICS = ("euclidean", "EUC_2D", "CEIL_2D", "ATT", "GEO", "explicit")
_EUCLIDEAN, _ROUNDED, _ROUNDED_UP, _ATT, _GEO, _EXPLICIT = range(len(METRICS))
_EARTH_RADIUS = 6378.388
_LONGEST_RELOCATION, _LONGEST_KICK = 3, 50
# A move must gain more than rounding could, or two moves might undo each other for ever.
_SURELY_LESS = 1 - 1e-12
# One move takes up to this many reversals.
_MOVE_REVERSALS = 3

#: The entries of `Route.counts`.
WAITING, REVERSALS, KICKS = range(3)


class Route(NamedTuple):
    """A tour of at least four cities, with all that its search carries from step to step."""

    order: Array
    places: Array
    #: A stack of the cities that may have a better move, and a flag for each one on it.
    waiting: Array
    is_waiting: Array
    #: The (first place, length) of each reversal since the last kick, by which it is undone.
    journal: Array
    counts: Array
    #: One number: how much longer the tour is than before the last kick.
    excess: Array

    @classmethod
    def of(cls, order: Array) -> "Route":
        """Start from this order, with every city waiting."""
        order, count = np.array(order, np.int64), len(order)
        stack = order.copy(), np.ones(count, bool)
        journal, counts = np.zeros((4096, 2), np.int64), np.array([count, 0, 0], np.int64)
        return cls(order, np.argsort(order), *stack, journal, counts, np.zeros(1))


# A fused multiply-add can move a length that lies on a half to the other whole number.
@stepwise
def _squared_length(across: float, up: float) -> float:
    return across * across + up * up


@stepwise
def _great_circle(radians: Array, a: int, b: int) -> float:
    across = math.cos(radians[a, 1] - radians[b, 1])
    apart = math.cos(radians[a, 0] - radians[b, 0])
    together = math.cos(radians[a, 0] + radians[b, 0])
    cosine = 0.5 * ((1 + across) * apart - (1 - across) * together)
    return float(math.floor(_EARTH_RADIUS * math.acos(max(-1.0, min(1.0, cosine))) + 1))


@lean_kernel
def _squared_distance(points: Array, a: int, b: int) -> float:
    square = 0.0
    for axis in range(points.shape[1]):
        square += (points[a, axis] - points[b, axis]) ** 2
    return square


@inline
def _distance(table: Array, metric: int, a: int, b: int) -> float:
    if a == b:
        return 0.0
    if metric == _EXPLICIT:
        return float(table[a, b])
    if metric == _GEO:
        return _great_circle(table, min(a, b), max(a, b))
    if table.shape[1] == 2:
        square = _squared_length(table[a, 0] - table[b, 0], table[a, 1] - table[b, 1])
    else:
        square = _squared_distance(table, a, b)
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


@inline
def _along(route: Route, city: int, steps: int) -> int:
    place, count = route.places[city] + steps, len(route.order)
    return int(route.order[place + count * ((place < 0) - (place >= count))])


@lean_kernel
def _reverse(route: Route, first: int, length: int) -> None:
    order, count = route.order, len(route.order)
    last = (first + length - 1) % count
    for _ in range(length // 2):
        order[first], order[last] = order[last], order[first]
        route.places[order[first]], route.places[order[last]] = first, last
        first, last = first + 1 if first + 1 < count else 0, last - 1 if last else count - 1


@lean_kernel
def _exchange(route: Route, a: int, b: int, c: int, d: int) -> None:
    """Replace the legs a-b and c-d, which run the same way, by a-c and b-d."""
    places, counts, count = route.places, route.counts, len(route.order)
    is_forward = route.order[(places[a] + 1) % count] == b
    first, last = (places[b], places[c]) if is_forward else (places[a], places[d])
    length = (last - first) % count + 1
    if 2 * length > count:
        first, length = (last + 1) % count, count - length
    _reverse(route, first, length)
    if counts[KICKS]:
        route.journal[counts[REVERSALS], 0], route.journal[counts[REVERSALS], 1] = first, length
        counts[REVERSALS] += 1
    for city in (a, b, c, d):
        if not route.is_waiting[city]:
            route.waiting[counts[WAITING]], route.is_waiting[city] = city, True
            counts[WAITING] += 1


@lean_kernel
def _relocate(route: Route, stretch: tuple[int, int, int, int], c: int, d: int, to: int) -> None:
    """Put a stretch (before, head, tail, after) between c and d, with its head next to ``to``."""
    before, head, tail, after = stretch
    _exchange(route, before, head, c, d)
    _exchange(route, before, c, after, tail)
    if to == c:
        _exchange(route, c, tail, head, d)


@lean_kernel
def _two_opt(table: Array, metric: int, near: Array, route: Route, a: int, way: int) -> bool:
    b = _along(route, a, way)
    old = _distance(table, metric, a, b)
    for c in near[a]:
        new = _distance(table, metric, a, c)
        if new >= old:
            break
        d = _along(route, c, way)
        removed, added = old + _distance(table, metric, c, d), new + _distance(table, metric, b, d)
        if c != a and added < removed * _SURELY_LESS:
            _exchange(route, a, b, c, d)
            route.excess[0] += added - removed
            return True
    return False


@lean_kernel
def _or_opt(table: Array, metric: int, near: Array, route: Route, head: int, way: int) -> bool:
    count, before = len(route.order), _along(route, head, -way)
    lead = _distance(table, metric, before, head)
    for length in range(1, min(_LONGEST_RELOCATION, count - 3) + 1):
        tail, after = _along(route, head, way * (length - 1)), _along(route, head, way * length)
        cut = lead + _distance(table, metric, tail, after)
        bridge = _distance(table, metric, before, after)
        for to in near[head]:
            new = _distance(table, metric, head, to)
            if new >= max(cut - bridge, lead):
                break
            ahead = (route.places[to] - route.places[head]) * way
            if ahead + count * (ahead < 0) < length:
                continue
            for side in (way, -way):
                other = _along(route, to, side)
                removed = cut + _distance(table, metric, to, other)
                added = bridge + new + _distance(table, metric, tail, other)
                if other not in (head, tail) and added < removed * _SURELY_LESS:
                    c, d = (to, other) if side == way else (other, to)
                    _relocate(route, (before, head, tail, after), c, d, to)
                    route.excess[0] += added - removed
                    return True
    return False


@lean_kernel
def _kick(table: Array, metric: int, route: Route, key: int) -> None:
    """Swap two short stretches that follow each other."""
    count, draws = len(route.order), 3 * route.counts[KICKS]
    longest = min(_LONGEST_KICK, (count - 2) // 2)
    before = int(random.uniform(key, draws) * count)
    first = 1 + int(random.uniform(key, draws + 1) * longest)
    both = first + 1 + int(random.uniform(key, draws + 2) * longest)
    head, tail = _along(route, before, 1), _along(route, before, first)
    after, c = _along(route, before, first + 1), _along(route, before, both)
    d = _along(route, before, both + 1)
    for start, old, new in ((before, head, after), (tail, after, d), (c, d, head)):
        change = _distance(table, metric, start, new) - _distance(table, metric, start, old)
        route.excess[0] += change
    route.counts[KICKS] += 1
    _relocate(route, (before, head, tail, after), c, d, c)


@lean_kernel
def search(
    table: Array, metric: int, near: Array, route: Route, key: int, n_kicks: int, n_steps: int
) -> bool:
    """Take steps towards a local optimum, and kick the tour out of each, up to ``n_kicks`` in all.

    A kick that ends in a longer tour is undone. Return whether the search is complete.
    """
    counts = route.counts
    for _ in range(n_steps):
        if counts[WAITING]:
            counts[WAITING] -= 1
            city = route.waiting[counts[WAITING]]
            route.is_waiting[city] = False
            if counts[REVERSALS] + _MOVE_REVERSALS <= len(route.journal):
                for way in (1, -1):
                    if _two_opt(table, metric, near, route, city, way):
                        break
                    if _or_opt(table, metric, near, route, city, way):
                        break
            continue
        if route.excess[0] > 0:
            for entry in range(counts[REVERSALS] - 1, -1, -1):
                _reverse(route, route.journal[entry, 0], route.journal[entry, 1])
        counts[REVERSALS], route.excess[0] = 0, 0.0
        if counts[KICKS] >= n_kicks:
            return True
        _kick(table, metric, route, key)
    return False
