"""Searches among bit-packed keys."""

import functools

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.hamming import Bits, HammingIndex
from hebbkit._ops import Ops


class KeyIndex:
    """The layouts that searches scan. Each is built when a search first needs it."""

    def __init__(self, keys: Bits) -> None:
        self._keys = keys

    def nearest(self, queries: Bits, k: int, ops: Ops) -> tuple[Array, Array]:
        """Return the Hamming distances and the indices of each query's k nearest keys."""
        return self._in_order.nearest(queries, k, ops.n_jobs)

    def matches(self, queries: Bits, ops: Ops) -> list[Array]:
        """Return for each query the indices of the keys that agree with it."""
        return self._in_order.matches(queries, ops.n_jobs)

    def best_matches(self, queries: Bits, ops: Ops) -> tuple[Array, Array]:
        """Return which queries have a match, and for those the one with the fewest don't-cares."""
        order, index = self._by_specificity
        is_found, places = index.first_matches(queries, ops.n_jobs)
        return is_found, order[places]

    @functools.cached_property
    def _in_order(self) -> HammingIndex:
        return HammingIndex(self._keys)

    @functools.cached_property
    def _by_specificity(self) -> tuple[Array, HammingIndex]:
        """The order of the keys from most to least specific, and an index in that order."""
        if self._keys.care is None:
            return np.arange(len(self._keys.values)), self._in_order
        n_cared = np.bitwise_count(self._keys.care).sum(axis=1, dtype=np.int64)
        order = np.argsort(-n_cared, kind="stable")
        return order, HammingIndex(self._keys.take(order))
