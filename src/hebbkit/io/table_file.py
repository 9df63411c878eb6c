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
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from scipy import sparse

from .._engine.arrays import Array
from .._engine.random import sample_rows
from ..tables.columns import among_names, find, spelled
from ..tables.notes import Note
from ..tables.reading import Reading
from . import _anndata, _arff, _libsvm, _som_pak, _typed_table
from ._cells import CellSource
from ._fcs import FcsTable
from ._folders import fcs_files, parquet_files
from ._text_cells import TextCells
from ._text_lines import TextFile
from ._written_table import WrittenTable
from .atomic import PathLike
from .layout import Layout, Opener, TableError

if TYPE_CHECKING:
    from anndata import AnnData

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


def _opener(source: PathLike) -> Opener:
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


def _name_of(source: PathLike) -> str:
    """Return what messages call a source, which must exist."""
    if str(source) == "-":
        return "Standard input"
    if not Path(source).exists():
        hint = " Addresses are not fetched: download it first." if "://" in str(source) else ""
        raise FileNotFoundError(f"There is no file {source}.{hint}")
    return str(source)


@contextlib.contextmanager
def _naming_faults(name: str) -> Iterator[None]:
    try:
        yield
    except TableError as error:
        raise ValueError(f"{name}: {error}") from None
    except PermissionError:
        raise
    except (ValueError, OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise ValueError(f"{name} is damaged or is not a table: {error}") from error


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
    is_fcs : whether it holds a cytometer's events.
    annotations : the columns that its format sets apart from the measurements, such as labels.
    """

    def __init__(self, source: "PathLike | AnnData", layout: Layout, like: Any = None) -> None:
        self.name = "The AnnData" if _anndata.is_anndata(source) else _name_of(source)
        self.notes: list[str] = []
        self.has_byte_order_mark = False
        self._known_mark: str | None = None
        if like is not None:
            missing = dict.fromkeys([*like.reading_.missing, *(layout.missing or ())])
            layout = dataclasses.replace(layout, missing=tuple(missing))
        with _naming_faults(self.name):
            self._table = self._open(source, layout, like)
        self.names: list[str] = self._table.names
        self.sep: str | None = self._table.sep
        self.decimal: str = self._table.decimal
        self.has_header: bool = self._table.has_header
        self.is_typed = isinstance(self._table, _typed_table.TypedTable)
        self.is_sheet = self.sep is None and not self.is_typed
        self.is_fcs = isinstance(self._table, FcsTable)
        self.annotations = list(self._table.annotations)
        self._table.missing = layout.missing
        self._texts = spelled(layout.text, self.names)
        self._kinds = {} if like is None else self._kinds_for(like)

    def _open(self, source: "PathLike | AnnData", layout: Layout, like: Any) -> Any:
        if _anndata.is_anndata(source):
            return _anndata.AnnDataTable(source)
        compensate = layout.compensate is not False
        if str(source) != "-" and (folder := Path(source)).is_dir():
            events = fcs_files(folder)
            files = events or parquet_files(folder)
            openers = {file.relative_to(folder).as_posix(): _opener(file) for file in files}
            if events:
                return FcsTable(openers, self.notes, compensate=compensate)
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
            if start.startswith(b"\x89HDF"):
                return _anndata.AnnDataTable(_anndata.read_h5ad(stream))
        if re.match(rb"FCS\d\.\d  ", start):
            return FcsTable({"": opener}, self.notes, compensate=compensate)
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
        return self._open_text(TextFile(opener, layout.encoding), layout, like)

    def _open_text(self, text: TextFile, layout: Layout, like: Any) -> Any:
        if _arff.is_arff(text):
            return _arff.from_arff(text)
        # These two have no signature, so whoever lays the text out as a table is believed.
        if layout.sep is None and layout.skip is None:
            if _libsvm.is_libsvm(text):
                self.notes.append("It is in libsvm's format.")
                return _libsvm.from_libsvm(text, like.input_names_ if like else ())
            if _som_pak.is_som_pak(text, layout.missing or ()):
                self.notes.append("It is in SOM_PAK's format.")
                return _som_pak.from_som_pak(text, layout.missing or ())
        cells = TextCells(text.opener, layout, self.notes)
        return self._written(cells, layout, like, text.count_lines)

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
        with _naming_faults(self.name):
            return self._table.estimate_rows()

    def _kinds_with(
        self, text: Iterable[str], numbers: Iterable[str], spare: Iterable[str]
    ) -> dict[int, str]:
        kinds = self._kinds | dict.fromkeys(find(spare, self.names), "spare")
        kinds |= dict.fromkeys(find(numbers, self.names), "number")
        return kinds | dict.fromkeys(find([*text, *self._texts], self.names), "text")

    def _tables(
        self, text: Iterable[str], numbers: Iterable[str], spare: Iterable[str], *, whole: bool
    ) -> Iterator[Any]:
        kinds = self._kinds_with(text, numbers, spare)
        with _naming_faults(self.name):
            yield from self._table.tables(kinds, whole=whole)

    def _frame(self, values: Any) -> Any:
        frame = self.reading.attach(values.to_pandas())
        if self.annotations:
            frame.attrs["annotations"] = list(self.annotations)
        return frame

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
        return self._frame(values)

    def sample(
        self, n_rows: int, seed: int = 0, spare_columns: Iterable[str] = ()
    ) -> tuple[Any, int]:
        """Draw at most ``n_rows`` rows at random, without holding the whole table.

        Returns
        -------
        frame : the rows in their order, with their numbers from 1 as its index
        total : how many rows the table has
        """
        if n_rows < 1:
            raise ValueError(f"n_rows must be at least 1, not {n_rows}.")
        kinds = self._kinds_with((), (), spare_columns)
        with _naming_faults(self.name):
            total = self._table.estimate_rows() if self.is_typed else 0
            total = total or sum(len(part) for part, _ in self._table.tables(kinds, whole=False))
            rows = sample_rows(total, n_rows, seed)
            values = self._table.take(kinds, rows)
        return self._frame(values).set_axis(rows + 1), total

    def chunks(
        self,
        n_rows: int,
        text_columns: Iterable[str] = (),
        number_columns: Iterable[str] = (),
        spare_columns: Iterable[str] = (),
    ) -> Iterator[Chunk]:
        """Yield the table in order, at most ``n_rows`` rows at a time.

        The columns are named as for `read`. A fault is raised when it is reached, so earlier chunks
        may have been yielded.
        """
        if n_rows < 1:
            raise ValueError(f"n_rows must be at least 1, not {n_rows}.")
        n_before = 0
        for values, cells in self._tables(text_columns, number_columns, spare_columns, whole=False):
            for start in range(0, len(values), n_rows):
                parts = values.slice(start, n_rows), cells.slice(start, n_rows)
                yield Chunk(*parts, n_before + start, self.reading)
            n_before += len(values)


def open_table(
    source: "PathLike | AnnData", layout: Layout | None = None, *, like: Any = None
) -> TableFile:
    """Open a file, a folder of Parquet or FCS files, an AnnData, or "-" for standard input.

    With a fitted `TableModel` as ``like``, cells are read as those of its own table were.

    Notes
    -----
    **Formats.** The content decides the format, and any file may be gzipped. A path is never
    fetched as a URL. Standard input is held in memory.

    - Text: cells are separated by commas, semicolons, tabs, bars or spaces.
    - xlsx: the one visible sheet that holds a table is read, with its formulas' saved results.
      Merged cells give their one value, and booleans and dates keep their types. Number formats
      give units, as in ``0.0 "kg"``, and leading zeros. 12% is 12, as in text.
    - Parquet: a folder's files must have the same columns, and a subfolder ``site=oslo`` adds a
      text column. Delta, Iceberg and Hudi tables are refused.
    - npy and idx: the first axis has the rows, and the others are flattened. Pickled objects are
      refused.
    - ARFF: numeric, nominal, string and date attributes are read, and dates stay text. Sparse rows
      and relational attributes are refused.
    - libsvm and SVMlight: the columns are ``label``, and ``f1``, ``f2`` and so on by the file's
      indices. ``qid`` is left out. Several labels in a row are refused, and so is a file too large
      to be dense: use `read_libsvm`.
    - SOM_PAK: a line with the dimension, then vectors with ``x`` for a gap. Words after a vector
      give ``label``, ``label_2`` and so on. ``weight=`` and ``fixed=`` give columns that do not
      affect training, and ``#n`` and ``#l`` lines give names.
    - AnnData: an object or .h5ad file is read whole. The columns are ``obs_name``, those of
      ``obs``, and those of ``X``.

    libsvm and SOM_PAK have no signature, so give ``sep`` or ``skip`` for plain text that looks like
    them. Their labels, AnnData's ``obs`` and some FCS columns are annotations, which are also in a
    frame's ``attrs["annotations"]``. The commands take them as ``--target`` or ``--show``.

    **FCS files** of versions 2.0 to 3.1 are read if they hold one list of integers or floats.
    Histograms, text and several data sets are refused.

    - A column has its marker's name (``$PnS``), or else its channel's (``$PnN``). A marker on
      several channels gives "GFP (B1-A)".
    - Logarithmic amplification (``$PnE``) and gain (``$PnG``) are undone, and ``Time`` is
      multiplied by ``$TIMESTEP``. No arcsinh or logicle is applied.
    - Each file is compensated by its ``$SPILLOVER`` or ``SPILL``, and the notes say so. ``$COMP``
      and ``$DFCiTOj`` are not applied, nor is a matrix whose channels were all renamed, as to
      "Comp-FITC-A". For a file that was saved compensated under its old names, give
      ``compensate=False``.
    - The annotations are ``sample``, ``Time``, counters such as "Event #", and a mass cytometer's
      ``Event_length``, ``Center``, ``Offset``, ``Width`` and ``Residual``.
    - A folder's .fcs files, at any depth, are matched by their markers' names.

    **Cells** of text and sheets lose their padding.

    - Titles, blank rows and empty margins are left out. A row of units under the names gives the
      units.
    - An empty cell, ``?``, ``NA``, ``N/A``, ``#N/A``, ``NaN`` and ``null`` are gaps. Among numbers,
      so are ``-``, ``.`` and ``None``.
    - Names may be one cell short, as R's ``write.table`` leaves them, or stand in a comment, as in
      NumPy's ``savetxt``. Without names, the columns are x1, x2 and so on.
    - Among words, NA may be a name, so the notes say that ``text`` keeps it.
    - Numbers may have grouped thousands, brackets for a minus, and a currency or unit that the
      column shares. A minus may follow its number.
    - Leading zeros, too many digits to keep, or many words among the numbers make a column text.
      Dates in text files stay text, which a `TableModel` recognises.

    **Refused**, with the setting that settles it:

    - 1,011, or 1.011 between semicolons, where no other cell shows the decimal mark, and 1.011
      beside decimal commas: ``decimal``.
    - A first row of years, or of words above words that never repeat: ``header``.
    - A short line directly above a table without names, or a comment with as many cells as the
      names below it: ``skip``.
    - A row with too few or too many cells, or an unclosed quote: ``sep``, or an edit.
    - A few words among numbers, or a column that turns to words after 1,000 rows: ``missing`` or
      ``text``.
    - Mixed units in a column: ``text``, or an edit.
    - Totals or subtotals, with a label or without; a note, a comment or a merged heading among or
      below the rows; a second header; two columns of one name: an edit.
    - A formula that was never calculated, as XlsxWriter leaves them: save the workbook in a
      spreadsheet.

    **Limits.** A table may have 100,000 columns, and a line of text 16,777,216 characters. A
    workbook may unpack to 1 GiB, with 50 million cells in the sheet. An npy or idx array may take 8
    GiB. With its zeros, a libsvm file or sparse AnnData may take 8 GiB, and at most a third of the
    free memory.
    """
    return TableFile(source, layout or Layout(), like)


def read_table(source: "PathLike | AnnData", *, like: Any = None, **layout: Any) -> Any:
    """Read a table into a DataFrame. The keywords are those of `open_table` and `Layout`."""
    return open_table(source, Layout(**layout), like=like).read()


def read_libsvm(
    source: PathLike, n_features: int | None = None, *, zero_based: bool = False
) -> tuple[sparse.csr_matrix, Array]:
    """Read a file in the format of libsvm or SVMlight, without making it dense.

    Parameters
    ----------
    n_features : int, optional
        The width, such as that of a training file. Features beyond it are left out.
    zero_based : bool
        Whether the file counts its features from 0, as scikit-learn writes them, and not from 1.

    Returns
    -------
    X : CSR matrix
    y : array of the labels
    """
    with _naming_faults(_name_of(source)):
        X, y = _libsvm.read_rows(TextFile(_opener(source), None))
        if not zero_based and 0 in X.indices:
            raise TableError("it counts its features from 0. Give zero_based=True or --zero-based.")
    X = X if zero_based else X[:, 1:]
    if n_features is not None:
        X.resize(len(y), n_features)
    return X, y
