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
    #: How many of the first rows came in earlier calls, and are learned again from a fresh start.
    n_replayed: int = 0
    #: Room for the output at each row, in a model that reports them.
    outputs: Any = None

    @property
    def is_large(self) -> bool:
        """Whether the rows are in blocks. Only the methods below can then reach them."""
        return not isinstance(self.X, np.ndarray)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.X)

    @property
    def weights(self) -> Array:
        """The weight of each row in memory, which is 1 unless given."""
        return read_only(np.ones(self.n_rows)) if self.sample_weight is None else self.sample_weight

    def with_weight(self) -> "Batch":
        """Return those of the rows in memory that have weight, or all if none has."""
        if self.sample_weight is None or self.sample_weight.all() or not self.sample_weight.any():
            return self
        return self.take(np.flatnonzero(self.sample_weight))

    def class_codes(self) -> Array:
        """Return each row's class as a number, whether y holds that or a target for each unit."""
        if self.y.ndim == 1:
            return self.y
        return self.y.argmax(axis=1) if self.y.shape[1] > 1 else (self.y[:, 0] > 0).astype(np.intp)

    def sample_classes(self, most: int, least: int, seed: int) -> "Batch":
        """Like `sample`, with more rows of a rare class: ``least``, or all that it has."""
        rows = self.sample(max(most, self.X.n_examples), seed) if self.is_large else self
        if rows.n_rows <= most:
            return rows
        chosen, codes = random.sample_rows(rows.n_rows, most, seed), rows.class_codes()
        counts = np.bincount(codes[chosen], minlength=codes.max() + 1)
        least = min(least, most // len(counts))
        more = [np.flatnonzero(codes == code) for code in np.flatnonzero(counts < least)]
        more = [own[random.sample_rows(len(own), least, seed)] for own in more]
        return rows.take(np.unique(np.concatenate([chosen, *more])))

    def targets_as_rows(self) -> "Batch":
        """Return a batch in memory whose X is this one's y."""
        return Batch(read_only(self.y.reshape(self.n_rows, -1)), None, self.sample_weight)

    def mean_weight(self) -> float:
        """Return the mean of the rows' weights."""
        return float(self.total(_total_weight, 1 << 20, 1)[0] / self.n_rows)

    def mapped(self, function: Callable[["Batch"], "Batch"]) -> "Batch":
        """Return what a function of rows in memory makes of these, row for row."""
        return self._replace(X=self.X.mapped(function)) if self.is_large else function(self)

    def split(self, count: int, seed: int) -> tuple["Batch", "Batch"]:
        """Return the other rows, and ``count`` random ones; from blocks, as many as fit."""
        if self.is_large:
            rest, held_out = self.X.split(count, seed)
            return Batch(rest), held_out
        rows = random.sample_rows(self.n_rows, count, seed)
        return self.take(np.delete(np.arange(self.n_rows), rows)), self.take(rows)

    def in_memory(self) -> "Batch":
        """Return the rows if they are in memory, and else a sample from all over their blocks."""
        return self.sample(self.X.n_examples, seed=0) if self.is_large else self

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
        return self.take(random.sample_rows(self.n_rows, most, seed))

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


def _total_weight(block: Batch) -> tuple[float]:
    return (float(block.n_rows if block.sample_weight is None else block.sample_weight.sum()),)


def merge(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples of statistics."""
    return tuple(map(operator.add, first, second))
