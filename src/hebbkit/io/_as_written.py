"""Tells which columns a file with types must hold as text, for their cells to stay unchanged."""

import re
from collections.abc import Collection
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ._arrow_columns import is_number
from ._numbers import PATTERNS

# A number as programs print it, with no zero, sign or unit that its value would lose.
_PLAIN = r"^-?((0|[1-9]\d*)({mark}(0|\d*[1-9]))?|\d({mark}\d+)?[eE][-+]\d+)$"


def is_text(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


class TextColumns:
    """Collects, over all pieces of a table, the ``names`` of columns that values would spoil.

    In the ``number_columns`` only a unit is worth keeping, and not the way a number is written.
    """

    def __init__(self, decimal: str, number_columns: Collection[str]) -> None:
        self._plain, self._bare = _PLAIN.format(mark=re.escape(decimal)), PATTERNS[decimal]
        self._number_columns = set(number_columns)
        self.names: set[str] = set()

    def update(self, values: Any, cells: Any) -> None:
        for name, value, cell in zip(values.column_names, values, cells, strict=True):
            if name not in self.names and is_text(cell) and self._spoils(name, value, cell):
                self.names.add(name)

    def _spoils(self, name: str, values: Any, cells: Any) -> bool:
        if not is_number(values.type):
            return is_text(values)
        pattern = self._bare if name in self._number_columns else self._plain
        numbers = pc.utf8_trim_whitespace(cells.filter(values.is_valid()))
        return pc.all(pc.match_substring_regex(numbers, pattern)).as_py() is False
