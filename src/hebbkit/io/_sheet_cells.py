"""Reads the cells of one sheet of an Excel workbook."""

import datetime
import itertools
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from ._cells import SAMPLE_ROWS, Block, Extent, Row, to_block
from ._numbers import usual_mark
from .layout import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, Layout, TableError


def _load(stream: Any, *, results: bool) -> Any:
    book = openpyxl.load_workbook(stream, read_only=True, data_only=results, keep_links=False)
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
    if isinstance(value, float):
        return repr(value).removesuffix(".0").replace(".", decimal)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def _rows(stream: Any, sheet: Any, layout: Layout) -> Iterator[tuple[int, list[Any]]]:
    formulas, n_cells = None, 0
    for line, row in enumerate(sheet.iter_rows(), 1):
        n_cells += max(1, len(row))
        if n_cells > MAX_SHEET_CELLS:
            raise TableError(f"its sheet exceeds the limit of {MAX_SHEET_CELLS:,} cells.")
        if line <= (layout.skip or 0):
            continue
        # A formula that was never calculated looks like an empty cell with a style.
        if any(c.value is None and c.data_type == "n" and c is not EMPTY_CELL for c in row):
            formulas = formulas or enumerate(_load(stream, results=False)[sheet.title].rows, 1)
            written = next(cells for place, cells in formulas if place == line)
            for cell, source in zip(row, written, strict=True):
                if source.data_type == "f" and cell.value is None and cell.data_type == "n":
                    raise TableError(
                        f"line {line}: the formula in {cell.coordinate} has no saved result. "
                        "Open the workbook in a spreadsheet and save it again."
                    )
        values = [cell.value for cell in row]
        while values and not _as_text(values[-1], ".").strip():
            values.pop()
        if values:
            yield line, values


class SheetCells:
    sep: str | None = None

    def __init__(self, stream: Any, layout: Layout, notes: list[str]) -> None:
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise TableError(
                    f"it unpacks to {size:,} bytes, and the limit is {MAX_WORKBOOK_BYTES:,}. "
                    "Save the sheet as CSV."
                )
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                book = _load(stream, results=True)
                sheet = _choose(book, layout.sheet)
                rows = list(_rows(stream, sheet, layout))
        except TableError:
            raise
        except Exception as error:  # openpyxl passes on whatever a damaged file causes.
            raise TableError(
                f"it is not a whole .xlsx workbook ({error}). Save it as .xlsx or CSV."
            ) from None
        if len(book.worksheets) > 1:
            notes.append(f"Read the sheet {sheet.title!r}.")
        # Only numbers that were typed as text tell of a decimal mark. The others are given it.
        typed = (v for _, values in rows[:SAMPLE_ROWS] for v in values if isinstance(v, str))
        self.mark: str | None = usual_mark(typed) or "."
        decimal = layout.decimal or self.mark
        self._rows = [Row(line, [_as_text(v, decimal) for v in values]) for line, values in rows]
        width = max((len(row.cells) for row in self._rows[:SAMPLE_ROWS]), default=0)
        if width * len(self._rows) > MAX_SHEET_CELLS:
            raise TableError(f"its sheet exceeds the limit of {MAX_SHEET_CELLS:,} cells.")
        for row in self._rows:
            row.cells.extend([""] * (width - len(row.cells)))
        self.sample = self._rows[:SAMPLE_ROWS]

    def blocks(self, extent: Extent) -> Iterator[Block]:
        yield to_block([row for row in self._rows if row.line >= extent.line], extent, "")
