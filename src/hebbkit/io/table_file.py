"""Opens a table in any of the formats that people save."""

import contextlib
import functools
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..tables.columns import find, spelled
from . import _typed_table
from ._folders import visible_files
from ._text_cells import TextCells
from ._written_table import WrittenTable
from .atomic import PathLike
from .layout import Layout, TableError


@dataclass(frozen=True)
class Chunk:
    """Some rows of a table: Arrow tables of their ``values`` and of the ``cells`` as written."""

    values: Any
    cells: Any
    #: How many of the table's rows come before.
    n_before: int = 0

    @functools.cached_property
    def frame(self) -> Any:
        return self.values.to_pandas()

    @property
    def numbered(self) -> Any:
        """`frame` with the rows' numbers in the whole table, from 1, for messages to name."""
        return self.frame.set_axis(range(self.n_before + 1, self.n_before + 1 + len(self)))

    def __len__(self) -> int:
        return len(self.values)


def _opener(source: PathLike) -> Callable[[], Any]:
    """Return a function that opens the source anew, unpacked if it is gzipped."""
    path = Path(source)
    raw: Callable[[], Any] = functools.partial(path.open, "rb")
    if str(source) == "-" or not path.is_file():
        # A pipe can be read only once.
        data = sys.stdin.buffer.read() if str(source) == "-" else path.read_bytes()
        raw = functools.partial(io.BytesIO, data)

    @contextlib.contextmanager
    def opened() -> Iterator[Any]:
        with raw() as stream:
            is_packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            yield gzip.GzipFile(fileobj=stream, mode="rb") if is_packed else stream

    return opened


def _open(source: PathLike, layout: Layout, notes: list[str]) -> Any:
    if str(source) != "-" and (folder := Path(source)).is_dir():
        files = [f for f in visible_files(folder) if f.suffix.lower() in (".parquet", ".pq")]
        files = [f for f in files if not f.relative_to(folder).parts[0].startswith("_")]
        if not files:
            raise TableError("it is a folder without Parquet files. Give the name of a file.")
        openers = {file.relative_to(folder).as_posix(): _opener(file) for file in files}
        return _typed_table.from_parquet(openers)
    opener = _opener(source)
    with opener() as stream:
        start = stream.read(8)
        stream.seek(0)
        if start.startswith(b"PK\x03\x04"):
            from ._sheet_cells import SheetCells  # openpyxl is slow to import.

            return WrittenTable(SheetCells(stream, layout, notes), layout, notes)
        if start.startswith(b"\x93NUMPY"):
            return _typed_table.from_array(_typed_table.read_npy(stream), notes)
        if len(start) > 3 and start[:2] == b"\0\0" and start[2] in _typed_table.IDX_TYPES:
            return _typed_table.from_array(_typed_table.read_idx(stream), notes)
    if start.startswith(b"PAR1\x15"):
        return _typed_table.from_parquet({"": opener})
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise TableError("it is an old or locked Excel workbook. Save it as plain .xlsx or CSV.")
    if re.match(rb'\s*(\{\s*"|\[\s*[{\[]|<[?!]|<html)', start):
        raise TableError("it is JSON, XML or HTML. Save the table as CSV.")
    return WrittenTable(
        TextCells(opener, layout, notes), layout, notes, lambda: _count_lines(opener)
    )


def _count_lines(opener: Callable[[], Any]) -> int:
    with opener() as stream:
        return sum(part.count(b"\n") for part in iter(lambda: stream.read(2**20), b""))


class TableFile:
    """An opened table, which may be read any number of times.

    Attributes
    ----------
    names : the names of its columns.
    has_header : whether those come from the file, and are not made up.
    notes : sentences on what was detected. Reading adds those about single columns.
    sep, decimal : its separator (None unless it is text) and its decimal mark.
    """

    def __init__(self, source: PathLike, layout: Layout) -> None:
        self.name = "Standard input" if str(source) == "-" else str(source)
        self.notes: list[str] = []
        if str(source) != "-" and not Path(source).exists():
            hint = " Addresses are not fetched: download it first." * ("://" in self.name)
            raise FileNotFoundError(f"There is no file {source}.{hint}")
        with self._naming_faults():
            self._table = _open(source, layout, self.notes)
        self.names: list[str] = self._table.names
        self.sep: str | None = self._table.sep
        self.decimal: str = self._table.decimal
        self.has_header: bool = self._table.has_header
        self._table.missing = layout.missing
        self._texts = spelled(layout.text, self.names)

    def estimate_rows(self) -> int | None:
        """Return about how many rows there are, or None for a sheet. It may read a text once."""
        with self._naming_faults():
            return self._table.estimate_rows()

    @contextlib.contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except TableError as error:
            raise ValueError(f"{self.name}: {error}") from None
        except PermissionError:
            raise
        except (ValueError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
            raise ValueError(f"{self.name} is damaged or is not a table: {error}") from error

    def _tables(
        self, text: Iterable[str], numbers: Iterable[str], spare: Iterable[str], *, whole: bool
    ) -> Iterator[Any]:
        kinds = dict.fromkeys(find(spare, self.names), "spare")
        kinds |= dict.fromkeys(find(numbers, self.names), "number")
        kinds |= dict.fromkeys(find([*text, *self._texts], self.names), "text")
        with self._naming_faults():
            yield from self._table.tables(kinds, whole=whole)

    def read(
        self,
        text_columns: Iterable[str] = (),
        number_columns: Iterable[str] = (),
        spare_columns: Iterable[str] = (),
    ) -> Any:
        """Return the whole table as a DataFrame, with the named columns as text or numbers.

        ``spare_columns`` will not be used. Where one is dirty it is read as text, and not refused.
        """
        (values,) = [
            values
            for values, _ in self._tables(text_columns, number_columns, spare_columns, whole=True)
        ]
        return values.to_pandas()

    def chunks(
        self,
        n_rows: int,
        text_columns: Iterable[str] = (),
        number_columns: Iterable[str] = (),
        spare_columns: Iterable[str] = (),
    ) -> Iterator[Chunk]:
        """Yield the table in order, at most ``n_rows`` rows at a time."""
        if n_rows < 1:
            raise ValueError(f"n_rows must be at least 1, not {n_rows}.")
        n_before = 0
        for values, cells in self._tables(text_columns, number_columns, spare_columns, whole=False):
            for start in range(0, len(values), n_rows):
                yield Chunk(
                    values.slice(start, n_rows), cells.slice(start, n_rows), n_before + start
                )
            n_before += len(values)


def open_table(source: PathLike, layout: Layout | None = None) -> TableFile:
    """Open a file, a folder of Parquet files, or "-" for standard input."""
    return TableFile(source, layout or Layout())


def read_table(source: PathLike, **layout: Any) -> Any:
    """Read a table into a DataFrame. The keywords are those of `Layout`."""
    return open_table(source, Layout(**layout)).read()
