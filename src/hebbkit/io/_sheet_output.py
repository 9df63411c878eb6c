"""Writes a table as an Excel sheet. What a sheet's numbers and dates would spoil stays text."""

import contextlib
import datetime
import errno
import io
import math
import os
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import openpyxl
import pyarrow as pa
import pyarrow.compute as pc
from openpyxl.cell import WriteOnlyCell

from ._arrow_columns import as_text, is_number
from ._as_written import TextColumns, is_text

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_576, 16_384, 32_767
_DIGITS, _FIRST_YEAR = 15, 1900
_INSTEAD = "Write .csv or .parquet instead."
# XML cannot hold these characters. The format spells them _xHHHH_, so text of that form needs its
# underscore spelled too.
_TO_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class _Hundredths(float):
    """A number of hundredths, which a sheet holds as a fraction."""


class SheetSink:
    """Holds the pieces until the end, since a later one may show that a column is text."""

    def __init__(self, stream: Any, texts: TextColumns, *, from_sheet: bool) -> None:
        self._stream, self._texts, self._from_sheet = stream, texts, from_sheet
        self._pieces: list[tuple[Any, Any]] = []
        self._n_rows = 0

    def write(self, values: Any, cells: Any) -> None:
        self._pieces.append((values, cells))
        self._n_rows += len(values)
        if self._n_rows >= _MOST_ROWS or values.num_columns > _MOST_COLUMNS:
            raise ValueError(
                f"A sheet holds {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} columns at most. "
                + _INSTEAD
            )
        self._texts.update(values, cells)

    def _rows(self) -> Iterator[Any]:
        for place, (values, cells) in enumerate(self._pieces):
            if not place:
                yield values.column_names
            columns = map(self._column, values.column_names, values, cells)
            yield from zip(*columns, strict=True)

    def _column(self, name: str, values: Any, cells: Any) -> list[Any]:
        if not is_text(cells):
            return _as_objects(cells)
        if self._from_sheet and is_number(values.type) and _are_percentages(values, cells):
            objects = [
                None if value is None else _Hundredths(value) for value in values.to_pylist()
            ]
        elif name in self._texts.names:
            return cells.to_pylist()
        else:
            objects = _as_objects(values)
        # A word for a gap, such as NA, stays.
        pairs = zip(objects, cells.to_pylist(), strict=True)
        return [cell if value is None else value for value, cell in pairs]

    def finish(self) -> None:
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        packed = io.BytesIO()  # Zipping seeks, which gzip cannot do.
        try:
            for row in self._rows():
                sheet.append([_as_cell(sheet, value) for value in row])
            sheet.close()
            book.save(packed)
        except BaseException as error:
            _discard(sheet)
            # Where lxml is installed openpyxl writes with it, and a full disk is its "IO_ENOSPC".
            if number := getattr(errno, str(error).removeprefix("IO_"), None):
                raise OSError(number, os.strerror(number)) from None
            raise
        self._stream.write(packed.getbuffer())


def _discard(sheet: Any) -> None:
    """Close and delete the temporary file of a sheet, which openpyxl has no call for.

    Left to the garbage collector, each of its open generators would print a traceback.
    """
    for part in (sheet._rows, sheet._writer):
        with contextlib.suppress(Exception):
            part.close()
    with contextlib.suppress(Exception):
        sheet._writer.cleanup()


def _are_percentages(values: Any, cells: Any) -> bool:
    return bool(pc.all(pc.ends_with(cells.filter(values.is_valid()), "%")).as_py())


def _as_objects(column: Any) -> list[Any]:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _as_objects(column.cast(kind.value_type))
    if kind == pa.float32():
        # Widened as it is, 0.1 would show as 0.100000001.
        return as_text(column).cast(pa.float64()).to_pylist()
    is_native = is_number(kind) or pa.types.is_temporal(kind) or pa.types.is_boolean(kind)
    return (column if is_native else as_text(column)).to_pylist()


def _fits(value: Any) -> bool:
    """Say whether a sheet has a number, date or time that equals ``value``."""
    if isinstance(value, int):
        return abs(value) < 10**_DIGITS
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, Decimal):
        return Decimal(f"{value:.{_DIGITS}g}") == value
    if isinstance(value, datetime.timedelta):
        return value >= datetime.timedelta(0)
    if isinstance(value, datetime.date):
        return value.year >= _FIRST_YEAR and not getattr(value, "tzinfo", None)
    return isinstance(value, datetime.time)


def _as_cell(sheet: Any, value: Any) -> Any:
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, _Hundredths):
        cell = WriteOnlyCell(sheet, float(Decimal(repr(value)).scaleb(-2)))
        cell.number_format = "0%" if value.is_integer() else "0.0#%"
        return cell
    if _fits(value):
        return value
    text = str(value)
    if isinstance(value, datetime.datetime):
        text = text.removesuffix(" 00:00:00")
    text = _TO_ESCAPE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    if len(text) > _MOST_CHARACTERS:
        raise ValueError(
            f"A sheet's cell holds {_MOST_CHARACTERS:,} characters at most. {_INSTEAD}"
        )
    cell = WriteOnlyCell(sheet, text)
    cell.data_type = "s"
    return cell
