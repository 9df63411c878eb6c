"""Blocks that each have rows from all over a table, for learners that depend on the order."""

import errno
import itertools
import math
import tempfile
from collections.abc import Iterator

import numpy as np

from hebbkit._data.blocks import Block, Blocks, MappedBlocks
from hebbkit._data.spool import Spool
from hebbkit._engine import random
from hebbkit._engine.arrays import Array

# Smaller blocks are merged: each costs a fixed time, and mixes fewer rows.
_LEAST_VALUES = 1 << 20
# A shuffled block is made of this many pieces from different places.
_PIECES = 256


class Shuffler:
    """Visits blocks in a new order each epoch.

    A memory map is read in short runs from all over it. Other blocks are read once, and their rows
    dealt at random into a temporary file.
    """

    def __init__(self, blocks: Blocks, width: int, seed: int) -> None:
        self._blocks, self._seed = blocks, seed
        self._size = max(*blocks.sizes, _LEAST_VALUES // width)
        self._count = math.ceil(blocks.n_rows / self._size)
        if type(blocks) is not MappedBlocks:
            try:
                self._blocks = Spool.of_pieces(self._deal())
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                    raise
                raise OSError(
                    error.errno,
                    f"Cannot shuffle the rows in {tempfile.gettempdir()}: {error.strerror}. Set "
                    "TMPDIR to a folder with room, or shuffle=False if they are in random order.",
                ) from error

    def _deal(self) -> Iterator[tuple[int, Block]]:
        n_pieces = min(self._count, _PIECES)
        for place in range(len(self._blocks.sizes)):
            block = self._blocks.fetch(place)
            rows = random.generator(self._seed, 3, place).permutation(len(block.X))
            for piece, chosen in enumerate(np.array_split(rows, n_pieces)):
                # Neighbouring blocks go to different targets, so each target draws on all parts.
                yield (place * n_pieces + piece) % self._count, block.select(chosen)

    def visit(self, epoch: int) -> Iterator[Block]:
        """Yield blocks that together hold each row once."""
        rng = random.generator(self._seed, 2, epoch)
        if isinstance(self._blocks, Spool):
            yield from map(self._blocks.fetch, rng.permutation(len(self._blocks.sizes)).tolist())
            return
        assert isinstance(self._blocks, MappedBlocks)
        n_runs = min(self._count * _PIECES, self._blocks.n_rows)
        ends = np.arange(n_runs + 1) * self._blocks.n_rows // n_runs
        for runs in np.array_split(rng.permutation(n_runs), self._count):
            yield self._blocks.gather(_rows_of(ends, np.sort(runs)))


def _rows_of(ends: Array, runs: Array) -> Array:
    return np.concatenate(
        list(itertools.starmap(np.arange, zip(ends[runs], ends[runs + 1], strict=True)))
    )
