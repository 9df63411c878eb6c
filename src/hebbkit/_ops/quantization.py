"""Online steps of vector quantization and of the neural gas."""

from typing import NamedTuple

import numpy as np

from hebbkit._engine import online, simd, vector_math
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._engine.metrics import METRICS
from hebbkit._ops import Totals

#: The totals of every kernel that moves prototypes: of the rows, and their distances to winners.
ERRORS = ("rows", "distance", "squared_distance")

# Up to this many units, counting the nearer ones takes fewer instructions than sorting.
_MOST_COUNTED = 128


class Presentation(NamedTuple):
    """Rows ``X[indices]``, to be learned one at a time, each at its own rate."""

    X: Array
    indices: Array
    rates: Array
    metric: str
    totals: Totals

    def for_kernel(self) -> tuple[Array, Array, Array, int]:
        """Return the first arguments of a kernel."""
        return self.X, self.indices, self.rates, METRICS[self.metric]


class Revival(NamedTuple):
    """Moves a unit that has not won for ``patience`` steps to where the rows now are."""

    #: The step of each unit's last win.
    won_at: Array
    first_step: int
    patience: int


def move_winners(
    weights: Array, shown: Presentation, wins: Array | None, revival: Revival
) -> tuple[Array, int]:
    """Return the new weights and the last winner. ``wins`` are the counts of a conscience."""
    columns, counts = online.to_columns(weights), np.zeros(0, np.int64) if wins is None else wins
    totals, scratch = shown.totals.values, online.scratch(columns)
    winner = _move_winners(
        *shown.for_kernel(), columns, len(weights), counts, revival, totals, scratch
    )
    return online.from_columns(columns, len(weights)), winner


@lean_kernel
def _move_winners(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    columns: Array,
    n_units: int,
    wins: Array,
    revival: Revival,
    tally: Array,
    scratch: Array,
) -> int:
    """With a conscience ``wins`` has a count for each unit, and else it is empty."""
    winner = -1
    distances, scores = scratch[0], scratch[1]
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x):
            continue
        online.measure(columns, x, metric, distances)
        for unit in range(wins.size):
            scores[unit] = online.length(distances[unit], metric) * (1 + wins[unit])
        winner = online.first_least(scores if wins.size else distances, n_units)
        if wins.size:
            wins[winner] += 1
        online.count_error(tally, distances[winner], metric)
        online.move_one(columns, winner, x, rates[step])
        is_new = rates[step] > online.LEAST_RATE and distances[winner] > 0
        online.revive(columns, revival, step, winner, x, is_new)
    return winner


def move_by_rank(
    weights: Array, shown: Presentation, radii: Array, revival: Revival
) -> tuple[Array, int]:
    """Return the new weights and the last winner."""
    columns, n_units = online.to_columns(weights), len(weights)
    scratch = online.scratch(columns), np.empty((3, n_units), np.int64)
    winner = _move_by_rank(
        *shown.for_kernel(), columns, n_units, radii, revival, shown.totals.values, *scratch
    )
    return online.from_columns(columns, n_units), winner


@lean_kernel
def _move_by_rank(
    X: Array,
    rows: Array,
    rates: Array,
    metric: int,
    columns: Array,
    n_units: int,
    radii: Array,
    revival: Revival,
    tally: Array,
    scratch: Array,
    room: Array,
) -> int:
    width, winner = simd.lanes(columns, 1), -1
    distances, pulls = scratch[0], scratch[1]
    # Beyond this many radii a pull is lost in rounding.
    reach = -np.log(np.finfo(columns.dtype).eps)
    for step in range(rows.size):
        x = X[online.fetch_ahead(X, rows, step)]
        if online.is_empty(x):
            continue
        online.measure(columns, x, metric, distances)
        if n_units <= _MOST_COUNTED:
            _rank_by_counting(distances, n_units, pulls)
        else:
            _rank_in_buckets(distances, n_units, reach * radii[step], pulls, room)
        for first in range(0, columns.shape[1], width):
            depth = simd.load(pulls, first, width) / radii[step]
            units = simd.lane_numbers(depth) + first
            pull = vector_math.exp(0 - depth) * rates[step]
            simd.store(pulls, first, simd.select((depth < reach) & (units < n_units), pull, 0))
        winner = online.first_least(distances, n_units)
        online.count_error(tally, distances[winner], metric)
        online.move_all(columns, x, pulls)
        is_new = rates[step] > online.LEAST_RATE and distances[winner] > 0
        online.revive(columns, revival, step, winner, x, is_new)
    return winner


@inline
def _rank_by_counting(distances: Array, n_units: int, ranks: Array) -> None:
    width = simd.lanes(distances, 1)
    for first in range(0, n_units, width):
        own = simd.load(distances, first, width)
        nearer = tied = simd.zeros(distances, width)
        units = simd.lane_numbers(own) + first
        for other in range(n_units):
            nearer += simd.select(own > distances[other], simd.splat(1, own), 0)
            tied += simd.select((own == distances[other]) & (units > other), simd.splat(1, own), 0)
        simd.store(ranks, first, nearer + tied)


@inline
def _rank_in_buckets(
    distances: Array, n_units: int, most: float, ranks: Array, room: Array
) -> None:
    """Rank in linear time. Units beyond the rank ``most`` get some rank that is beyond it too."""
    buckets, ends, members = room[0], room[1], room[2]
    # The bits of a positive float grow with its logarithm, so one far unit cannot crowd the rest.
    low, high = 1 << 31, 0
    for unit in range(n_units):
        buckets[unit] = bits = int(np.float32(distances[unit]).view(np.int32))
        low, high = min(low, bits if bits > 0 else low), max(high, bits)
        ends[unit] = 0
    scale = (n_units - 1) / max(high - low, 1)
    for unit in range(n_units):
        buckets[unit] = int(max(buckets[unit] - low, 0) * scale)
        ends[buckets[unit]] += 1
    total = 0
    for bucket in range(n_units):
        total, ends[bucket] = total + ends[bucket], total
    for unit in range(n_units):
        members[ends[buckets[unit]]] = unit
        ends[buckets[unit]] += 1
    for unit in range(n_units):
        rank = start = ends[buckets[unit] - 1] if buckets[unit] else 0
        if start <= most:
            own = distances[unit]
            for place in range(start, ends[buckets[unit]]):
                other = members[place]
                rank += (distances[other] < own) | ((distances[other] == own) & (other < unit))
        ranks[unit] = rank
