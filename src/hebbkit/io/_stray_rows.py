"""Refuses rows among the data that are not data: subtotals, unlabelled sums and comments."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._engine.arrays import Array
from ._arrow_columns import is_number
from ._cells import CellBlock
from .layout import TableError

_WORD = r"(sub[- ]?total|zwischensumme|sous[- ]total|subtotaal|subtotale)"
# The word begins or ends a short label. In a longer text it is just a word.
_SUBTOTAL = rf"(?i)^\W*({_WORD}\b\S*( \S+){{0,3}}|(\S+ ){{1,3}}{_WORD}\W*)\s*$"
_TOTAL = r"(?i)\b(totals?|totale?s?|totaal|sum|summe|gesamt|ergebnis)\b|^all$"
_MOST_COLUMNS, _ROWS_AT_ONCE = 12, 50_000
# Sums are often written with fewer digits than they have.
_ROUNDING = 1e-3
# Whole numbers below this add up to the next by chance.
_LEAST_TELLING = 20


def _flags(mask: Any) -> Array:
    return mask.to_numpy(zero_copy_only=False)


def _is_blank(column: Any) -> Array:
    return _flags(pc.equal(pc.utf8_trim_whitespace(column), ""))


def _has(pattern: str, column: Any) -> Array:
    return _flags(pc.match_substring_regex(column, pattern))


def check_comments(block: CellBlock) -> None:
    first, *others = block.columns
    rows = np.flatnonzero(_has(r"^\s*(#|//)\s*\pL.* ", first))
    for column in others:
        rows = rows[_is_blank(column.take(rows))] if len(rows) else rows
    if others and len(rows):
        raise TableError(f"line {block.lines[rows[0]]} looks like a comment. Delete the line.")


class SubtotalCheck:
    """Follows a table from block to block, and refuses a row that holds the sums of all above.

    That finds the first subtotal, and one is enough to stop.
    """

    def __init__(self, width: int) -> None:
        half, places = _MOST_COLUMNS // 2, list(range(width))
        self._places = places[:half] + places[half:][-half:]
        # Of each of those columns, in the rows so far.
        self._sums, self._greatest, self._n_given = np.zeros((3, len(self._places)))
        self._had_blank = [False] * len(self._places)
        self._n_rows = self._n_labelled = 0
        #: The line and the numbers of a first row that is labelled as a total.
        self._top: tuple[int, Array] | None = None

    def check(self, block: CellBlock, values: list[Any]) -> None:
        """Take the next cells, and their values."""
        cells, values = ([parts[at] for at in self._places] for parts in (block.columns, values))
        for start in range(0, len(block.lines), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            with np.errstate(over="ignore", invalid="ignore"):
                self._check(block.lines[rows], [c[rows] for c in cells], [v[rows] for v in values])

    def _check(self, lines: Array, cells: list[Any], values: list[Any]) -> None:
        numbers = np.zeros((len(values), len(lines)))
        for at, column in enumerate(values):
            if is_number(column.type):
                numbers[at] = column.fill_null(0).to_numpy()
        numbers[~np.isfinite(numbers)] = 0
        if not (is_filled := np.count_nonzero(numbers, axis=0) > 0).any():
            return
        is_labelled, is_subtotal, is_first_blank = self._labels(cells, values, is_filled)
        lines, numbers = lines[is_filled], numbers.compress(is_filled, axis=1)
        if is_labelled[0] and not self._n_rows:
            self._top = lines[0], numbers[:, :1]
        sums = self._sums[:, None] + np.cumsum(numbers, axis=1)
        self._check_top(sums)
        is_sum = (numbers != 0) & (np.abs(sums - 2 * numbers) <= _ROUNDING * np.abs(numbers))
        is_total = is_subtotal
        if is_sum.any():
            is_total = is_total | self._are_totals(numbers, is_sum, is_labelled, is_first_blank)
        if is_total.any():
            raise _refusal(lines[is_total.argmax()])
        self._sums, self._n_rows = sums[:, -1], self._n_rows + len(lines)
        self._greatest = np.maximum(self._greatest, np.abs(numbers).max(axis=1))
        self._n_given += np.count_nonzero(numbers, axis=1)
        self._n_labelled += is_labelled.sum()

    def _labels(self, cells: list[Any], values: list[Any], is_filled: Array) -> Array:
        """Say which filled rows have a word for a total, one for a subtotal, and a first blank."""
        is_labelled, is_subtotal, is_first_blank = found = np.zeros((3, len(is_filled)), bool)
        for at, (column, read) in enumerate(zip(cells, values, strict=True)):
            is_text = not is_number(read.type)
            if is_text and (is_named := _has(f"{_TOTAL}|{_WORD}", column)).any():
                is_labelled |= is_named
                is_subtotal |= _has(_SUBTOTAL, column)
            # The first column names the rows, even if it does so with numbers.
            may_be_first = (is_text or not at) and read.null_count and not self._had_blank[at]
            if may_be_first and (is_blank := _is_blank(column) & is_filled).any():
                is_first_blank[is_blank.argmax()] = self._had_blank[at] = True
        return found[:, is_filled]

    def _check_top(self, sums: Array) -> None:
        """Refuse a total that stands above two or more rows of its own."""
        if self._top is not None:
            line, top = self._top
            below = sums[:, max(2 - self._n_rows, 0) :] - top
            is_sum = (top != 0) & np.isclose(below, top, _ROUNDING, 0)
            if (2 * is_sum.sum(axis=0) > np.count_nonzero(top)).any():
                raise _refusal(line)

    def _are_totals(
        self, numbers: Array, is_sum: Array, is_labelled: Array, is_first_blank: Array
    ) -> Array:
        """Say for each row whether it holds the sums of all rows above, beyond chance."""
        sizes, is_given = np.abs(numbers), numbers != 0
        n_parts = self._n_given[:, None] + np.cumsum(is_given, axis=1) - 1
        greatest = np.maximum.accumulate(np.column_stack([self._greatest, sizes]), axis=1)
        n_labelled = self._n_labelled + np.cumsum(is_labelled)
        n_sums, n_given = is_sum.sum(axis=0), is_given.sum(axis=0)
        # A word that comes again and again, as "Total loss", would meet a sum by chance.
        is_total = is_labelled & (n_labelled == 1) & (2 * n_sums > n_given)
        # Any other row must tower over all before it.
        is_telling = (sizes >= _LEAST_TELLING) | (numbers != np.rint(numbers)) | (n_parts > 4)
        is_telling[:, -1] |= n_parts[:, -1] > 2
        n_telling = (is_sum & (sizes > greatest[:, :-1]) & is_telling).sum(axis=0)
        is_total |= (is_labelled | is_first_blank) & (n_telling > 0) & (2 * n_sums >= n_given)
        is_long = n_parts.max(axis=0) > 2
        return is_total | (is_long & (n_telling > 1) & (2 * n_sums > n_given))


def _refusal(line: int) -> TableError:
    return TableError(
        f"line {line} holds the sums of other rows, like a totals row. Delete all such lines, or "
        "move this one if it is data."
    )
