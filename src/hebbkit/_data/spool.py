"""Blocks that wait in a temporary file."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable

from hebbkit._data.blocks import Block, MappedBlocks, Result, apply, join


class Spool(MappedBlocks):
    """Blocks of any kind, written once and read by this process's threads.

    The file has no name: only this process reads it, and it goes when the process does.
    """

    def __init__(self, blocks: Iterable[Block] = ()) -> None:
        self._file, self._lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        #: For each block, where its pieces start in the file, and their rows.
        self._pieces: dict[int, list[tuple[int, int]]] = {}
        self._store(enumerate(blocks))

    @classmethod
    def of_pieces(cls, pieces: Iterable[tuple[int, Block]]) -> "Spool":
        """Make one block of all the pieces that have the same key."""
        spool = cls()
        spool._store(pieces)
        return spool

    def _store(self, pieces: Iterable[tuple[int, Block]]) -> None:
        for key, piece in pieces:
            if len(piece.X):
                start = self._file.seek(0, os.SEEK_END)
                pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
                self._pieces.setdefault(key, []).append((start, len(piece.X)))
        self._keys = sorted(self._pieces)
        self.sizes = [sum(size for _, size in self._pieces[key]) for key in self._keys]

    def _load(self, start: int) -> Block:
        with self._lock:
            self._file.seek(start)
            return pickle.load(self._file)

    def _run(self, place: int, function: Callable[[Block], Result]) -> Result:
        block = join([self._load(start) for start, _ in self._pieces[self._keys[place]]])
        return apply(function, block._replace(first_row=int(self.starts[place])))

    def mapped(self, function: Callable[[Block], Block]) -> "Spool":
        """Write what ``function`` makes of each block, so that no epoch repeats that work."""
        return Spool(self._run(place, function) for place in range(len(self.sizes)))
