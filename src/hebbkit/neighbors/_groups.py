"""The search of a memory in which equal rows form one group, so that copies cost no time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hebbkit._engine import topk
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.distinct import distinct_rows
from hebbkit._engine.jit import inline, kernel, lean_kernel
from hebbkit._engine.nearest import Nearest

UNIFORM, DISTANCE, GAUSSIAN = range(3)
WEIGHTINGS = {"uniform": UNIFORM, "distance": DISTANCE, "gaussian": GAUSSIAN}
#: Values held for one search. Searches are long, so that a tree or principal axes repay their cost.
BLOCK_VALUES = 1 << 24
# Distances within this share of each other differ by rounding alone, and so do cosines this close.
_TIE, _COSINE_TIE = 1e-10, 1e-13
# With so few copies, searching past them is cheaper than making a table without them.
_FEW_COPIES, _SMALL_GROUP = 0.05, 16
_NO_ROWS = read_only(np.zeros(0, np.int64))


class Found(NamedTuple):
    """For some queries, the nearest groups in order, to the last that ties with the k-th row."""

    distances: Array
    groups: Array
    #: The rows in each group.
    sizes: Array
    #: Where stored rows are asked about, each one's group, in which it does not count; or empty.
    own: Array
    #: A distance up to this much above another ties with it, besides by its share.
    slack: float


@inline
def tie_limit(found: Found, distance: float) -> float:
    """Return the largest distance that ties with this one."""
    return distance * (1 + _TIE) + found.slack


@inline
def size_at(found: Found, query: int, place: int) -> int:
    """Return how many rows the query's group at this place has, without the query itself."""
    group = found.groups[query, place]
    return found.sizes[group] - (found.own.size > 0 and found.own[query] == group)


@kernel
def _may_have_more(found: Found, k: int) -> Array:
    """Return the queries whose last group still ties with their k-th row."""
    queries, count = np.empty(len(found.groups), np.int64), 0
    for query in range(len(found.groups)):
        n_rows = place = 0
        while place < found.groups.shape[1] and n_rows < k:
            n_rows += size_at(found, query, place)
            place += 1
        last = found.distances[query, -1]
        if last < np.inf and last <= tie_limit(found, found.distances[query, place - 1]):
            queries[count] = query
            count += 1
    return queries[:count]


@kernel
def weigh(found: Found, k: int, weighting: int, bandwidth: float) -> Array:
    """Return the weight of one row of each group, relative to that of the nearest row.

    All rows at the k-th distance share the votes that are left. An infinitely far one weighs 0.
    """
    distances, weights = found.distances, np.zeros(found.distances.shape)
    for query in range(len(weights)):
        votes, first, least = k, 0, -1.0
        while votes > 0 and first < distances.shape[1] and distances[query, first] < np.inf:
            distance, stop, n_rows = distances[query, first], first, 0
            while stop < distances.shape[1] and distances[query, stop] <= tie_limit(
                found, distance
            ):
                n_rows += size_at(found, query, stop)
                stop += 1
            if n_rows:
                weight = 1.0
                if least < 0:
                    least = distance if distance > found.slack else 0.0
                elif weighting == DISTANCE:
                    weight = least / distance
                elif weighting == GAUSSIAN:
                    gap, span = (distance - least) / bandwidth, (distance + least) / bandwidth
                    weight = np.exp(-0.5 * gap * span)
                for place in range(first, stop):
                    weights[query, place] = weight * min(votes / n_rows, 1.0)
            votes, first = votes - n_rows, stop
    return weights


@lean_kernel
def _offer_members(
    found: Array, groups: Array, starts: Array, members: Array, distances: Array, indices: Array
) -> None:
    for query in range(len(groups)):
        for place in range(groups.shape[1]):
            first, stop = starts[groups[query, place]], starts[groups[query, place] + 1]
            if found[query, place] <= distances[query, 0]:
                for member in range(first, min(stop, first + distances.shape[1])):
                    topk.offer(distances, indices, query, found[query, place], members[member])


class Groups:
    """Stored rows in groups. Each row is a group of its own unless many are copies."""

    def __init__(self, rows: Array, metric: str) -> None:
        self._rows, self._slack = rows, _COSINE_TIE if metric == "cosine" else 0.0
        groups, firsts = distinct_rows(rows)
        sizes = np.bincount(groups)
        self.are_merged = len(firsts) < (1 - _FEW_COPIES) * len(rows) or sizes.max() > _SMALL_GROUP
        if not self.are_merged:
            groups, sizes = np.arange(len(rows)), np.ones(len(rows), np.int64)
        #: Each row's group, and each group's number of rows.
        self.of_rows, self.sizes = read_only(groups), read_only(sizes)
        self.index = Nearest(rows[firsts] if self.are_merged else rows, metric)

    def search(self, X: Array | None, k: int, n_jobs: int | None) -> Iterator[tuple[Array, Found]]:
        """Yield runs of queries, with all that they found. None asks about each stored row."""
        queries = self._rows if X is None else X
        waiting, count = np.arange(len(queries)), k + 1 + (X is None)
        while waiting.size:
            count, unfinished = min(count, len(self.sizes)), []
            for rows, distances, groups in self._blocks(queries, waiting, count, n_jobs):
                own = read_only(self.of_rows[rows]) if X is None else _NO_ROWS
                found = Found(distances, groups, self.sizes, own, self._slack)
                if count < len(self.sizes) and (more := _may_have_more(found, k)).size:
                    unfinished.append(rows[more])
                    rows, distances, groups = (
                        np.delete(part, more, 0) for part in (rows, distances, groups)
                    )
                    own = read_only(self.of_rows[rows]) if X is None else _NO_ROWS
                    found = Found(distances, groups, self.sizes, own, self._slack)
                yield rows, found
            waiting, count = np.concatenate(unfinished) if unfinished else _NO_ROWS, 4 * count

    def nearest_rows(
        self, X: Array, k: int, n_jobs: int | None
    ) -> Iterator[tuple[Array, Array, Array]]:
        """Yield runs of queries, with the distances and the indices of their k nearest rows."""
        blocks = self._blocks(X, np.arange(len(X)), min(k, len(self.sizes)), n_jobs)
        if not self.are_merged:
            yield from blocks
            return
        members, starts = np.argsort(self.of_rows, kind="stable"), np.append(0, self.sizes.cumsum())
        for rows, found, groups in blocks:
            distances, indices = (
                np.full((len(rows), k), np.inf),
                np.full((len(rows), k), len(members)),
            )
            _offer_members(found, groups, starts, members, distances, indices)
            topk.sort_heaps(distances, indices)
            yield rows, distances, indices

    def _blocks(
        self, X: Array, chosen: Array, count: int, n_jobs: int | None
    ) -> Iterator[tuple[Array, Array, Array]]:
        dtype = np.result_type(X, np.float32)
        block = max(1, BLOCK_VALUES // (X.shape[1] + 10 * count))
        for start in range(0, len(chosen), block):
            rows = chosen[start : start + block]
            queries = X[start : start + block] if len(chosen) == len(X) else X[rows]
            with serial_blas:
                distances, groups = self.index.search(read_only(queries, dtype), count, n_jobs)
            yield rows, distances, groups
