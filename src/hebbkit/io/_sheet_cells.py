"""Reads the cells of one sheet of an Excel workbook."""

import datetime
import functools
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import openpyxl

from ..tables.numbers import is_unit, marked_numbers
from ._cells import SAMPLE_ROWS, CellBlock, Extent, Row, to_block
from ._numbers import usual_mark
from ._sheet_parts import SheetParts
from .layout import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, Layout, TableError

# XML cannot hold some characters, so a sheet spells them. Surrogates are no characters.
_ESCAPE = re.compile(r"_x((?![Dd][89A-Fa-f])[0-9A-Fa-f]{4})_")
# In a number format, these parts are shown as they are, and do not scale the number.
_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^]]*\]')
_CURRENCY = re.compile(r"(?<!\[)[$]|[€£¥₹]")
# The format of codes such as 00123.
_PADDED = re.compile("00+")


class _ShownAsPercent(float):
    """A fraction that is shown as a percentage."""


def _load(stream: Any) -> Any:
    book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
    for sheet in book.worksheets:
        # Some programs state a wrong size, which would cut the table short.
        sheet.reset_dimensions()
    return book


def _holds_table(sheet: Any) -> bool:
    rows = sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)
    full = (row for row in rows if sum(cell is not None for cell in row) > 1)
    return len(list(itertools.islice(full, 2))) == 2


def _choose(book: Any, wanted: str | int | None) -> Any:
    sheets = book.worksheets
    if wanted is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        found = list(filter(_holds_table, visible))
        found = found or [sheet for sheet in visible if any(map(any, sheet.values))] or sheets[:1]
        if len(found) > 1:
            names = ", ".join(repr(sheet.title) for sheet in found)
            raise TableError(f"the sheets {names} all hold tables. Choose one with --sheet.")
        return found[0]
    keys = [sheet.title.strip().casefold() for sheet in sheets]
    keys += [str(place + 1) for place in range(len(sheets))]
    if (key := str(wanted).strip().casefold()) not in keys:
        names = ", ".join(repr(sheet.title) for sheet in sheets)
        raise TableError(f"it has no sheet {wanted!r}. Give --sheet one of {names}.")
    return sheets[keys.index(key) % len(sheets)]


def _as_text(value: Any, decimal: str) -> str:
    if isinstance(value, _ShownAsPercent):
        return f"{Decimal(f'{value:.15g}').scaleb(2):f}%".replace(".", decimal)
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, str) and "_x" in value:
        value = _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value)
        return value.replace("\r\n", "\n").replace("\r", "\n")
    return "" if value is None else str(value)


@functools.lru_cache(1000)
def _unit_shown(number_format: str) -> str:
    if "%" in _LITERAL.sub("", number_format):
        return "%"
    if found := _CURRENCY.search(number_format):
        return found[0]
    words = re.findall(r'[0#] ?"\s*([^"]+)"', number_format.replace("\\", ""))
    return next(filter(is_unit, words), "")


def _rows(sheet: Any, parts: SheetParts, markers: list[float]) -> Iterator[Row]:
    """Yield the rows that are not blank, with values for cells."""
    n_cells, percent_columns = 0, set()
    for line, row in enumerate(sheet.iter_rows(), 1):
        values, units = [cell.value for cell in row], {}
        for place, cell in enumerate(row):
            if type(cell.value) in (int, float) and cell.value not in markers:
                unit = _unit_shown(cell.number_format or "")
                # A cell that lost its format is still a fraction, like those above it.
                if unit == "%" or place in percent_columns:
                    values[place] = _ShownAsPercent(cell.value)
                    percent_columns.add(place)
                elif unit:
                    units[place] = unit
                elif type(cell.value) is int and _PADDED.fullmatch(cell.number_format or ""):
                    values[place] = str(cell.value).zfill(len(cell.number_format))
        parts.fill_merged(line, values)
        n_cells += max(1, len(values))
        if n_cells > MAX_SHEET_CELLS:
            raise TableError(f"its sheet exceeds the limit of {MAX_SHEET_CELLS:,} cells.")
        while values and not _as_text(values[-1], ".").strip():
            values.pop()
        if values:
            yield Row(line, values, units=units)


class SheetCells:
    sep: str | None = None

    def __init__(self, stream: Any, layout: Layout, notes: list[str], usual: str | None) -> None:
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise TableError(
                    f"it unpacks to {size:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}. "
                    "Save the sheet as CSV."
                )
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                book = _load(stream)
                sheet = _choose(book, layout.sheet)
                skip = layout.skip or 0
                parts = SheetParts(stream, sheet)
                parts.require_results(skip)
                markers = marked_numbers(layout.missing or ())
                rows = [row for row in _rows(sheet, parts, markers) if row.line > skip]
        except TableError:
            raise
        except Exception as error:  # openpyxl passes on whatever a damaged file causes.
            raise TableError(
                f"it is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
            ) from None
        if len(book.worksheets) > 1:
            notes.append(f"Read the sheet {sheet.title!r}.")
        # Only numbers that were typed as text tell of a decimal mark. The others are given it.
        typed = (v for row in rows[:SAMPLE_ROWS] for v in row.cells if isinstance(v, str))
        self.mark: str | None = usual_mark(typed) or usual or "."
        decimal = layout.decimal or self.mark
        self._rows = [row._replace(cells=[_as_text(v, decimal) for v in row.cells]) for row in rows]
        width = max((len(row.cells) for row in self._rows[:SAMPLE_ROWS]), default=0)
        if width * len(self._rows) > MAX_SHEET_CELLS:
            raise TableError(f"its sheet exceeds the limit of {MAX_SHEET_CELLS:,} cells.")
        for row in self._rows:
            row.cells.extend([""] * (width - len(row.cells)))
        self.sample, self._titles = self._rows[:SAMPLE_ROWS], parts.titles

    def blocks(self, extent: Extent) -> Iterator[CellBlock]:
        lines = [line for line in self._titles if line >= extent.line]
        if lines and extent.stop > extent.start + 1:
            raise TableError(
                f"line {lines[0]} is one merged cell, like a heading or a note. Delete all such "
                "lines, or give what they say a column of its own."
            )
        yield to_block([row for row in self._rows if row.line >= extent.line], extent, "")
