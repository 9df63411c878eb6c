"""Checked training data, and the few things that learners ask of all of it at once."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.threads import map_blocks

# Partial sums are kept until they can be added in order, so their number is limited.
_MOST_BLOCKS = 32


class Batch(NamedTuple):
    """Rows in the form that the model's kernel takes, with what belongs to one pass over them."""

    X: Any
    y: Any = None
    sample_weight: Any = None
    #: The rows in the order in which this pass visits them.
    order: Any = None
    #: Zeros at the start of a pass, to which steps add what the history reports.
    tally: Any = None
    #: What the latest step did, by name, for a trace.
    notes: Any = None
    #: Whether the rows came through ``partial_fit``.
    is_stream: bool = False
    #: If set, these rows only show what a stream of this many is like, and no step is taken.
    n_coming: int = 0

    @property
    def is_large(self) -> bool:
        """Whether the rows are in blocks. Only `take`, `sample` and `total` can then reach them."""
        return not isinstance(self.X, np.ndarray)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.X)

    def take(self, rows: slice | Array) -> "Batch":
        """Select rows."""
        if self.is_large:
            return self.X.take_batch(rows)
        y, weights = (None if part is None else read_only(part[rows]) for part in self[1:3])
        return Batch(read_only(self.X[rows]), y, weights)

    def sample(self, most: int, seed: int) -> "Batch":
        """Return all rows if there are at most ``most``, and else that many at random."""
        if self.n_rows <= most:
            return self.take(slice(None)) if self.is_large else self
        return self.take(sample_rows(self.n_rows, most, seed))

    def total(
        self, statistics: Callable[["Batch"], tuple[Any, ...]], block: int, n_jobs: int | None
    ) -> tuple[Any, ...]:
        """Add up the ``statistics`` of blocks of about ``block`` rows.

        This is the seam of a batch learner: statistics, merge, and then the model applies them.
        """
        if self.is_large:
            return self.X.total(statistics, block)
        block *= -(-self.n_rows // (block * _MOST_BLOCKS))
        parts = map_blocks(lambda rows: statistics(self.take(rows)), self.n_rows, block, n_jobs)
        return functools.reduce(merge, parts)


def sample_rows(n_rows: int, count: int, seed: int) -> Array:
    """Return the indices of ``count`` different rows, in rising order."""
    return np.sort(random.generator(seed).choice(n_rows, count, replace=False))


def merge(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples of statistics."""
    return tuple(map(operator.add, first, second))
