"""What openpyxl leaves out when it streams a sheet: merged cells, and formulas beside results."""

import re
import zipfile
from typing import Any

from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter, range_boundaries
from openpyxl.xml.functions import iterparse

from .layout import TableError

_MERGED = re.compile(rb'<(?:\w+:)?mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[\s>/]")
_STALE = re.compile(rb'fullCalcOnLoad="(1|true)"')


class SheetParts:
    """The merged ranges and the formulas of one sheet of an open workbook."""

    def __init__(self, stream: Any, sheet: Any) -> None:
        self._archive, self._path = zipfile.ZipFile(stream), sheet._worksheet_path
        text = self._archive.read(self._path)
        self._has_formulas = bool(_FORMULA.search(text))
        #: For each line, the ranges that start on it: first column, last column and last line.
        self._merged: dict[int, list[tuple[int, int, int]]] = {}
        for found in _MERGED.findall(text):
            left, top, right, bottom = range_boundaries(found.decode())
            self._merged.setdefault(top, []).append((left - 1, right, bottom))
        self._open: list[tuple[int, int, int, Any]] = []
        #: The lines so far whose only cell is merged across columns.
        self.titles: list[int] = []

    def fill_merged(self, line: int, values: list[Any]) -> None:
        """Give each merged cell its range's value. Lines must come in order."""
        starting = self._merged.get(line, ())
        n_filled = sum(value is not None for value in values) if starting or self._open else 0
        self._open = [part for part in self._open if part[2] >= line]
        for start, stop, bottom in starting:
            if start >= len(values):
                continue
            # A row's only cell, merged across the table, is a title or a note.
            if n_filled != 1 or stop == start + 1:
                self._open.append((start, stop, bottom, values[start]))
            elif values[start] is not None:
                self.titles.append(line)
        for start, stop, _, value in self._open if n_filled else ():
            values += [None] * (stop - len(values))
            values[start:stop] = [value] * (stop - start)

    def require_results(self, skip: int) -> None:
        """Refuse a formula below line ``skip`` that no spreadsheet has calculated."""
        if not self._has_formulas:
            return
        # XlsxWriter saves 0 for each result, and asks the next program to calculate them all.
        books = [name for name in self._archive.namelist() if name.endswith("workbook.xml")]
        is_stale = any(_STALE.search(self._archive.read(name)) for name in books)
        zeros: dict[int, int] = {}
        calculated, line, column = set(), 0, 0
        with self._archive.open(self._path) as source:
            for _, row in iterparse(source):
                if not row.tag.endswith("}row"):
                    continue
                line, column = int(row.get("r", line + 1)), 0
                for cell in row if line > skip else ():
                    column = coordinate_to_tuple(cell.get("r"))[1] if cell.get("r") else column + 1
                    if cell.find("{*}f") is None:
                        continue
                    result = cell.findtext("{*}v")
                    if not result and cell.get("t", "n") == "n":
                        raise _uncalculated(line, column)
                    if is_stale and result == "0":
                        zeros.setdefault(column, line)
                    else:
                        calculated.add(column)
                row.clear()
        if stale := [(zeros[column], column) for column in zeros.keys() - calculated]:
            raise _uncalculated(*min(stale))


def _uncalculated(line: int, column: int) -> TableError:
    return TableError(
        f"line {line}: the formula in {get_column_letter(column)}{line} has no saved result. "
        "Open the workbook in a spreadsheet and save it again."
    )
