"""What the readers and writers of files need to know of written numbers."""

import itertools
from collections.abc import Iterable

from ..tables.numbers import PATTERNS, is_among, looks_like_number, proven_mark

__all__ = ["PATTERNS", "is_among", "looks_like_number", "usual_mark"]

_CELLS_JUDGED = 20_000


def usual_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most of a file's first cells prove."""
    return proven_mark(map(str.strip, itertools.islice(cells, _CELLS_JUDGED)))
