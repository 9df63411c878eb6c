"""Blocks that are sent to a cluster's workers, so that these need no access to the user's files."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import dask

from hebbkit._data.blocks import Block, Blocks, Result
from hebbkit._data.dask_blocks import DaskBlocks

_MOST_LOSSES = 3


class Scattered(Blocks):
    """The blocks stay here too, so that they can be sent again if a worker is lost."""

    def __init__(self, client: Any, blocks: Blocks) -> None:
        self._client, self._here, self.sizes = client, blocks, blocks.sizes
        self._there: Blocks | None = None

    def _sent(self) -> Blocks:
        if self._there is None:
            fields = []
            for block in map(self.fetch, range(len(self.sizes))):
                parts = self._client.scatter(list(block[:3]), hash=False)
                fields.append((*map(dask.delayed, parts), block.first_row))
            self._there = DaskBlocks(fields, self.sizes)
        return self._there

    def each(self, functions: dict[int, Callable[[Block], Result]]) -> list[Result]:
        return self._here.each(functions)

    def fold(
        self, function: Callable[[Block], Result], merge: Callable[[Result, Result], Result]
    ) -> Result:
        for _ in range(_MOST_LOSSES):
            try:
                return self._sent().fold(function, merge)
            except (CancelledError, OSError):  # A connection broke, or met a dead worker.
                self._there = None
        return self._sent().fold(function, merge)

    def mapped(self, function: Callable[[Block], Block]) -> "Scattered":
        return Scattered(self._client, self._here.mapped(function))
