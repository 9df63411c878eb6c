"""A table that comes in blocks: a sample shows its scales, and one pass counts the rest."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hebbkit import _large
from hebbkit._engine.random import sample_rows
from hebbkit._large import Block, Blocks
from hebbkit.tables import columns
from hebbkit.tables.targets import are_names, has_target, split_targets, with_fractions

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 1000, 100_000, 4_000_000


def comes_in_blocks(X: Any) -> bool:
    """Say whether a table must not be loaded whole."""
    return isinstance(X, Blocks) or _large.is_dask(X)


class Census(NamedTuple):
    """What only all rows can tell."""

    #: For each text column, how often each word comes.
    words: dict[str, Counter[str]]
    target_words: dict[str, Counter[str]]
    n_gaps: int
    #: The targets that are not all whole numbers.
    fractional: set[str]

    def merge(self, other: "Census") -> "Census":
        """Return the census of both."""
        words, target_words = (
            {name: ours[name] + theirs[name] for name in ours}
            for ours, theirs in zip(self[:2], other[:2], strict=True)
        )
        return Census(words, target_words, self.n_gaps + other.n_gaps, self[3] | other[3])


class LargeTable:
    """Blocks of raw rows, with targets that are beside them or are named columns of theirs."""

    def __init__(self, blocks: Blocks, target_names: list[str] | None) -> None:
        self.blocks, self._target_names = blocks, target_names

    @classmethod
    def of(cls, X: Any, y: Any) -> "LargeTable":
        """Take X and y as the ``fit`` of a `TableModel` does."""
        blocks = _large.as_blocks(X)
        names = list(columns.as_frame(blocks.take(np.arange(1)).X).columns)
        if not are_names(y, names, blocks.n_rows):
            return cls(blocks if y is None else _large.as_blocks(X, y), None)
        return cls(
            blocks, [names[at] for at in columns.find([y] if isinstance(y, str) else y, names)]
        )

    def sample(self, *, with_head: bool = False) -> tuple[Any, Any]:
        """Return a frame of rows from all over the table, and their y.

        ``with_head`` adds the first rows, among which a column that counts has no gaps.
        """
        n_rows, width = self.blocks.n_rows, self.blocks.take(np.arange(1)).X.shape[1]
        count = min(max(_MOST_CELLS // width, _LEAST_ROWS), _MOST_ROWS, n_rows)
        head = np.arange(min(n_rows, _LEAST_ROWS * with_head))
        rows = np.union1d(head, sample_rows(n_rows, count, 0))
        taken = self.blocks.take(rows)
        frame = columns.as_frame(taken.X)
        return frame if hasattr(taken.X, "index") else frame.set_axis(
            rows
        ), self._target_names or taken.y

    def labelled(self) -> "LargeTable":
        """Return the table without the rows that have no target."""
        count = functools.partial(_count_labelled, self._target_names)
        sizes = self.blocks.each(dict.fromkeys(range(len(self.blocks.sizes)), count))
        if sizes == list(self.blocks.sizes):
            return self
        if not any(sizes):
            raise ValueError("No row has a target.")
        kept: Any = self.blocks.mapped(functools.partial(_labelled, self._target_names))
        if hasattr(kept, "fields"):
            # Dask has not run anything yet, so it cannot know the new lengths.
            kept.fields = list(itertools.compress(kept.fields, sizes))
            kept.sizes = list(filter(None, sizes))
        return LargeTable(kept, self._target_names)

    def census(self, frame: Any, targets: Any) -> Census:
        """Count over all rows, in the columns of a sample's inputs and targets."""
        texts = [
            [name for name, column in part.items() if not columns.is_number(column)]
            for part in (frame, {} if targets is None else targets)
        ]
        count = functools.partial(_count, list(frame.columns), *texts)
        return self.blocks.fold(
            functools.partial(_on_parts, self._target_names, count), Census.merge
        )

    def coded(self, code: Callable[[Any, Any], tuple[Any, Any]]) -> Blocks:
        """Return the blocks that ``code`` makes of each block's inputs and targets."""
        return self.blocks.mapped(functools.partial(_coded, self._target_names, code))


def _on_parts(names: list[str] | None, function: Callable[[Any, Any], Any], block: Block) -> Any:
    return function(*split_targets(columns.as_frame(block.X), names or block.y))


def _coded(names: list[str] | None, code: Any, block: Block) -> Block:
    return Block(*_on_parts(names, code, block))


def _is_labelled(frame: Any, targets: Any) -> Any:
    return np.ones(len(frame), bool) if targets is None else has_target(targets)


def _count_labelled(names: list[str] | None, block: Block) -> int:
    return int(_on_parts(names, _is_labelled, block).sum())


def _labelled(names: list[str] | None, block: Block) -> Block:
    return block.select(np.flatnonzero(_on_parts(names, _is_labelled, block)))


def _count(
    inputs: list[str], texts: list[str], target_texts: list[str], frame: Any, targets: Any
) -> Census:
    return Census(
        {name: columns.count_words(frame[name]) for name in texts},
        {name: columns.count_words(targets[name]) for name in target_texts},
        int(frame[inputs].isna().sum().sum()),
        set() if targets is None else with_fractions(targets),
    )


def lazily(function: Callable[[Any], Any], X: Any, example: Any) -> Any:
    """Return what ``function`` makes of each block of a Dask collection, like its ``example``."""
    import dask
    import dask.dataframe

    from hebbkit._large.dask_blocks import map_rows, partitions

    if not hasattr(example, "columns"):
        return map_rows(function, X, example)
    frames = list(map(dask.delayed(function), partitions(X)[0]))
    return dask.dataframe.from_delayed(frames, meta=example.iloc[:0], verify_meta=False)
