"""Opens a table in any of the formats that people save."""

import codecs
import contextlib
import dataclasses
import functools
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..tables.columns import among_names, find, spelled
from ..tables.notes import Note
from ..tables.reading import Reading
from . import _typed_table
from ._cells import CellSource
from ._folders import parquet_files
from ._text_cells import TextCells
from ._written_table import WrittenTable
from .atomic import PathLike
from .layout import Layout, TableError

_TITLE_ROWS = 20


@dataclasses.dataclass(frozen=True)
class Chunk:
    """Some rows of a table: Arrow tables of their ``values`` and of the ``cells`` as written."""

    values: Any
    cells: Any
    #: How many of the table's rows come before.
    n_before: int = 0
    reading: Reading = dataclasses.field(default_factory=Reading)

    @functools.cached_property
    def frame(self) -> Any:
        return self.reading.attach(self.values.to_pandas())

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


def _fitted_layout(layout: Layout, cells: CellSource, like: Any) -> Layout:
    """Settle what a file leaves open by how the table of the model ``like`` was read."""
    reading, names = like.reading_, like.input_names_
    if not layout.decimal and cells.sep == reading.sep and cells.mark in (None, reading.decimal):
        layout = dataclasses.replace(layout, decimal=reading.decimal)
    rows = (row.cells for row in cells.sample[:_TITLE_ROWS] if not row.cells[0].startswith("#"))
    has_names = any(among_names(names, row) == names for row in rows)
    if layout.header is None and has_names:
        layout = dataclasses.replace(layout, header=True)
    return layout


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
    has_byte_order_mark : whether it is text that starts with one.
    is_typed : whether its format states each column's type, as Parquet does.
    is_sheet : whether it is a sheet of a workbook.
    """

    def __init__(self, source: PathLike, layout: Layout, like: Any = None) -> None:
        self.name = "Standard input" if str(source) == "-" else str(source)
        self.notes: list[str] = []
        self.has_byte_order_mark = False
        self._known_mark: str | None = None
        if str(source) != "-" and not Path(source).exists():
            hint = " Addresses are not fetched: download it first." if "://" in self.name else ""
            raise FileNotFoundError(f"There is no file {source}.{hint}")
        if like is not None:
            missing = dict.fromkeys([*like.reading_.missing, *(layout.missing or ())])
            layout = dataclasses.replace(layout, missing=tuple(missing))
        with self._naming_faults():
            self._table = self._open(source, layout, like)
        self.names: list[str] = self._table.names
        self.sep: str | None = self._table.sep
        self.decimal: str = self._table.decimal
        self.has_header: bool = self._table.has_header
        self.is_typed = isinstance(self._table, _typed_table.TypedTable)
        self.is_sheet = self.sep is None and not self.is_typed
        self._table.missing = layout.missing
        self._texts = spelled(layout.text, self.names)
        self._kinds = {} if like is None else self._kinds_for(like)

    def _open(self, source: PathLike, layout: Layout, like: Any) -> Any:
        if str(source) != "-" and (folder := Path(source)).is_dir():
            files = parquet_files(folder)
            openers = {file.relative_to(folder).as_posix(): _opener(file) for file in files}
            return _typed_table.from_parquet(openers)
        opener = _opener(source)
        with opener() as stream:
            start = stream.read(8)
            stream.seek(0)
            if start.startswith(b"PK\x03\x04"):
                from ._sheet_cells import SheetCells  # openpyxl is slow to import.

                usual = like.reading_.decimal if like and like.reading_.sep is None else None
                sheet = SheetCells(stream, layout, self.notes, usual)
                return self._written(sheet, layout, like, lambda: None)
            if start.startswith(b"\x93NUMPY"):
                return _typed_table.from_array(_typed_table.read_npy(stream), self.notes)
            if len(start) > 3 and start[:2] == b"\0\0" and start[2] in _typed_table.IDX_TYPES:
                return _typed_table.from_array(_typed_table.read_idx(stream), self.notes)
        if start.startswith(b"PAR1\x15"):
            return _typed_table.from_parquet({"": opener})
        if start.startswith(b"\xd0\xcf\x11\xe0"):
            raise TableError(
                "it is an old or locked Excel workbook. Save it as plain .xlsx or CSV."
            )
        if re.match(rb'\s*(\{\s*"|\[\s*[{\[]|<[?!]|<html)', start):
            raise TableError("it is JSON, XML or HTML. Save the table as CSV.")
        self.has_byte_order_mark = start.startswith(
            (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        )
        text = TextCells(opener, layout, self.notes)
        return self._written(text, layout, like, lambda: _count_lines(opener))

    def _written(
        self, cells: CellSource, layout: Layout, like: Any, count_lines: Callable[[], int | None]
    ) -> WrittenTable:
        if like is not None:
            layout = _fitted_layout(layout, cells, like)
        self._known_mark = layout.decimal or cells.mark
        return WrittenTable(cells, layout, self.notes, count_lines)

    def names_for(self, model: Any) -> list[str]:
        """Return the columns' names as a fitted `TableModel` knows them."""
        return self.names if self.has_header else model.names_by_position(len(self.names))

    def _kinds_for(self, model: Any) -> dict[int, str]:
        names, coding = self.names_for(model), model.coding_
        kinds = dict.fromkeys(range(len(names)), "spare")
        # The model itself brings typed columns to the types that it was fitted on.
        kinds |= dict.fromkeys(find(coding.numbers, names), "" if self.is_typed else "number")
        kinds |= dict.fromkeys(find(coding.texts, names), "" if self.is_typed else "text")
        targets = among_names(set(model.target_names_) & set(model.reading_.text), names)
        return kinds | dict.fromkeys(find(targets, names), "text")

    @property
    def reading(self) -> Reading:
        """How the cells have been read so far. Frames carry this along to a `TableModel`."""
        notes = [note for note in self.notes if isinstance(note, Note)]
        return Reading(
            missing=list(self._table.missing),
            decimal=self._known_mark,
            sep=self.sep,
            text=[*self._texts, *(note.columns[0] for note in notes if note.kind == "text")],
            units={note.columns[0]: note.value for note in notes if note.kind == "unit"},
        )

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
        kinds = self._kinds | dict.fromkeys(find(spare, self.names), "spare")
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
        return self.reading.attach(values.to_pandas())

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
                parts = values.slice(start, n_rows), cells.slice(start, n_rows)
                yield Chunk(*parts, n_before + start, self.reading)
            n_before += len(values)


def open_table(source: PathLike, layout: Layout | None = None, *, like: Any = None) -> TableFile:
    """Open a file, a folder of Parquet files, or "-" for standard input.

    With a fitted `TableModel` as ``like``, cells are read as those of its own table were.
    """
    return TableFile(source, layout or Layout(), like)


def read_table(source: PathLike, *, like: Any = None, **layout: Any) -> Any:
    """Read a table into a DataFrame. The keywords are those of `open_table` and `Layout`."""
    return open_table(source, Layout(**layout), like=like).read()
