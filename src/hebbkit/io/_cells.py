"""The cells of a text file or a sheet, as text, each row with the line it starts on."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from .layout import TableError

SAMPLE_ROWS = 1000


class Row(NamedTuple):
    line: int
    cells: list[str]
    #: Whether the first cell of a line of text is in quotes.
    is_quoted: bool = False
    #: In a sheet, the currency signs and units that cells are shown with, by their place.
    units: Mapping[int, str] = {}


class CellBlock(NamedTuple):
    lines: Any
    columns: list[Any]


class Extent(NamedTuple):
    """Where the data lies: from ``line`` on, in cells ``start:stop`` of rows of ``size`` cells."""

    line: int
    start: int
    stop: int
    size: int


class CellSource(Protocol):
    sep: str | None
    mark: str | None
    sample: list[Row]

    def blocks(self, extent: Extent) -> Iterator[CellBlock]: ...


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def to_block(rows: list[Row], extent: Extent, advice: str) -> CellBlock:
    """Turn rows into columns, and refuse any that does not fit the table."""
    _, start, stop, _ = extent
    for line, cells, *_ in rows:
        if len(cells) < stop or not is_blank(cells[:start] + cells[stop:]):
            raise TableError(
                f"line {line} has {len(cells)} cell{'' if len(cells) == 1 else 's'}, but the "
                f"table has {stop - start} columns. Correct or delete the line{advice}."
            )
    flat = pa.array([cell for row in rows for cell in row.cells[start:stop]], pa.string())
    width = stop - start
    columns = [pa.chunked_array([flat.take(np.arange(p, len(flat), width))]) for p in range(width)]
    return CellBlock(np.array([row.line for row in rows], np.int64), columns)
