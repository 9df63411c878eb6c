"""Groups equal rows, in linear time."""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import inline, lean_kernel


class Distinct(NamedTuple):
    """Groups of rows with the same bits, numbered in the order in which they first appear."""

    #: Each row's group.
    groups: Array
    #: Each group's first row.
    firsts: Array


def distinct_rows(rows: Array) -> Distinct:
    """Group the rows of a matrix."""
    content = read_only(rows).view(np.uint8)
    # The widest words that a row divides into.
    words = content.view(np.uint32) if content.shape[1] % 4 == 0 else content
    table = np.full(1 << (2 * len(rows)).bit_length(), -1, np.int64)
    groups, firsts = np.empty((2, len(rows)), np.int64)
    odd: Any = random.generator(0).integers(
        1 << 63, size=words.shape[1], dtype=np.uint64
    ) | np.uint64(1)
    return Distinct(groups, firsts[: _group(words, odd, table, groups, firsts)])


@inline
def _are_equal(words: Array, row: int, other: int) -> bool:
    for j in range(words.shape[1]):  # noqa: SIM110 (Numba has no generators)
        if words[row, j] != words[other, j]:
            return False
    return True


@lean_kernel
def _group(words: Array, factors: Array, table: Array, groups: Array, firsts: Array) -> int:
    count, mask = 0, table.size - 1
    for row in range(len(words)):
        key = np.uint64(0)
        for j in range(words.shape[1]):
            key += np.uint64(words[row, j]) * factors[j]
        slot = np.int64(random.scramble(key) >> np.uint64(1)) & mask
        while table[slot] >= 0 and not _are_equal(words, row, firsts[table[slot]]):
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], firsts[count] = count, row
            count += 1
        groups[row] = table[slot]
    return count
