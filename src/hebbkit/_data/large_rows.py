"""Rows that come in blocks, and are checked as each block is read."""

import copy
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hebbkit._data.blocks import Block, Blocks, Remainder, apply
from hebbkit._data.rows import Result, Rows, Sums, add_sums
from hebbkit._data.shuffle import Shuffler
from hebbkit._engine.arrays import Array
from hebbkit._engine.random import sample_rows

# A learner that asks for more values than this at once means to have them all.
_MOST_TAKEN_VALUES = 1 << 25
# Rows in blocks show what they are like through this many from all over them.
_EXAMPLE_ROWS = 16_384

Stages = tuple[Callable[[Any], Rows], ...]


class LargeRows(Rows):
    """The rows of a Dask collection or a memory map. They have no arrays of their own."""

    is_large = True

    def __init__(self, blocks: Blocks, check: Callable[[Block], Rows], example: Rows) -> None:
        self._blocks, self._example = blocks, example
        self._stages: Stages = (check,)
        self._shuffler: Shuffler | None = None

    @property
    def n_rows(self) -> int:
        return self._blocks.n_rows

    @property
    def n_features(self) -> int:
        return self._example.n_features

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._example.dtype

    def take(self, places: slice | Array) -> Rows:
        chosen: Any = range(self.n_rows)[places] if isinstance(places, slice) else places
        if len(chosen) * self.n_features > _MOST_TAKEN_VALUES:
            raise ValueError(
                f"These settings need {len(chosen):,} rows in memory at once, and X comes in "
                "blocks. Use a smaller model, or load X yourself."
            )
        distinct, repeats = np.unique(chosen, return_inverse=True)
        return _read(self._stages, self._blocks.take(distinct)).take(repeats)

    def sample(self, most: int, seed: int) -> Rows:
        return self.take(sample_rows(self.n_rows, most, seed))

    def sample_classes(self, most: int, least: int, seed: int) -> Rows:
        rows = self.sample(max(most, _count_examples(self.n_features)), seed)
        return rows.sample_classes(most, least, seed)

    def in_memory(self) -> Rows:
        return self.sample(_count_examples(self.n_features), seed=0)

    def load(self) -> Rows:
        return _read(self._stages, self._blocks.take(np.arange(self.n_rows)))

    def split(self, count: int, seed: int) -> tuple[Rows, Rows]:
        count = min(count, _MOST_TAKEN_VALUES // (4 * self.n_features) + 1)
        chosen = np.setdiff1d(sample_rows(self.n_rows, count, seed), self._blocks.starts)
        if not chosen.size:
            raise ValueError("The blocks are too small to hold out rows from. Make them larger.")
        rest = copy.copy(self)
        rest._blocks = Remainder(self._blocks, chosen)
        return rest, self.take(chosen)

    def mapped(self, function: Callable[[Rows], Rows]) -> Rows:
        rows = copy.copy(self)
        rows._stages, rows._example = (*self._stages, function), function(self._example)
        return rows

    def blocks(self, seed: int | None, epoch: int) -> Iterator[Rows]:
        read = functools.partial(_read, self._stages)
        if seed is None:
            places = range(len(self._blocks.sizes))
            return (apply(read, self._blocks.fetch(place)) for place in places)
        if self._shuffler is None:
            # A bad row can be named by its number only before it has been moved.
            self.total(_nothing, 1 << 30, 1)
            self._shuffler = Shuffler(self._blocks, self.n_features, seed)
        return map(read, self._shuffler.visit(epoch))

    def total(self, statistics: Callable[[Rows], Sums], block: int, n_jobs: int | None) -> Sums:
        of_block = functools.partial(_total, self._stages, statistics, block)
        return self._blocks.fold(of_block, add_sums)

    def fold(
        self, function: Callable[[Rows], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        return self._blocks.fold(functools.partial(_call, self._stages, function), merge)


def _read(stages: Stages, block: Any) -> Rows:
    for stage in stages:
        block = stage(block)
    return block


def _call(stages: Stages, function: Callable[[Rows], Result], block: Block) -> Result:
    return function(_read(stages, block))


def _total(stages: Stages, statistics: Callable[[Rows], Sums], size: int, block: Block) -> Sums:
    return _read(stages, block).total(statistics, size, 1)


def _nothing(block: Rows) -> Sums:
    return ()


def _count_examples(width: int) -> int:
    return min(_EXAMPLE_ROWS, _MOST_TAKEN_VALUES // (2 * width) + 1)


def example_rows(blocks: Blocks) -> Block:
    """Return unchecked rows from all over the blocks."""
    width = np.shape(blocks.take(np.arange(1)).X)[1]
    return blocks.take(sample_rows(blocks.n_rows, _count_examples(width)))


def all_labels(blocks: Blocks) -> Array | None:
    """Return the different labels of all blocks, which no single one need show."""
    return blocks.fold(_labels, _union)


def _labels(block: Block) -> Array | None:
    import pandas as pd

    return None if block.y is None else pd.unique(np.ravel(block.y))


def _union(first: Any, second: Any) -> Array | None:
    return None if first is None else _labels(Block(None, np.concatenate([first, second])))
