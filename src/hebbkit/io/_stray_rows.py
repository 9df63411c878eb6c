"""Refuses rows among the data that are not data: subtotals, unlabelled sums and comments."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._engine.arrays import Array
from ..tables import numbers
from ._cells import Block, Cells, Extent
from .layout import TableError

_SUBTOTAL = r"(?i)\b(sub[- ]?total|zwischensumme|sous[- ]total|subtotaal|subtotale)\b"
_TOTAL = r"(?i)\b(totals?|totale?s?|totaal|sum|summe|gesamt|ergebnis)\b|^all$"
_MOST_COLUMNS, _ROWS_JUDGED, _ROWS_SUMMED = 12, 30, 20_000
# Sums are often written with fewer digits than they have.
_ROUNDING = 1e-3
# Whole numbers below this add up to the next by chance.
_LEAST_TELLING = 20


class CheckedCells:
    """Cells that are checked as they are read."""

    def __init__(self, cells: Cells, decimal: str | None) -> None:
        self._cells, self._decimal = cells, decimal or cells.mark or "."
        self.sep, self.mark, self.sample = cells.sep, cells.mark, cells.sample

    def blocks(self, extent: Extent) -> Iterator[Block]:
        for place, block in enumerate(self._cells.blocks(extent)):
            # The first subtotal is that of the rows at the top, and one is enough to stop.
            if not place and len(block.lines):
                top = [column[:_ROWS_SUMMED] for column in block.columns]
                _check_totals(Block(block.lines[:_ROWS_SUMMED], top), self._decimal)
            _check_comments(block)
            yield block


def _flags(mask: Any) -> Array:
    return mask.to_numpy(zero_copy_only=False)


def _is_blank(column: Any) -> Array:
    return _flags(pc.equal(pc.utf8_trim_whitespace(column), ""))


def _check_comments(block: Block) -> None:
    first, *others = block.columns
    rows = np.flatnonzero(_flags(pc.match_substring_regex(first, r"^\s*(#|//)\s*\pL.* ")))
    for column in others:
        rows = rows[_is_blank(column.take(rows))] if len(rows) else rows
    if others and len(rows):
        raise TableError(f"line {block.lines[rows[0]]} looks like a comment. Delete the line.")


def _holds_numbers(column: Any) -> bool:
    top = [cell.strip() for cell in column[:_ROWS_JUDGED].to_pylist()]
    present = [cell for cell in top if cell not in numbers.MISSING_NUMBER]
    return 2 * sum(map(numbers.is_measure, present)) > len(present)


def _values(column: Any, decimal: str) -> Array:
    """Return a column's numbers, and 0 for any other cell."""
    cells = pc.utf8_trim_whitespace(column)
    top = cells[:_ROWS_JUDGED].to_pylist()
    bare = numbers.undress(cells, max(map(numbers.unit_of, top)))
    fits = pc.match_substring_regex(bare, numbers.PATTERNS[decimal])
    plain = numbers.to_plain(pc.if_else(fits, bare, "0"), decimal)
    return np.nan_to_num(plain.cast(pa.float64()).to_numpy(), posinf=0, neginf=0)


def _check_totals(block: Block, decimal: str) -> None:
    half = _MOST_COLUMNS // 2
    judged = block.columns[:half] + block.columns[half:][-half:]
    are_numbers = list(map(_holds_numbers, judged))
    if not any(are_numbers):
        return
    pairs = list(zip(judged, are_numbers, strict=True))
    values = np.column_stack([_values(column, decimal) for column, is_kept in pairs if is_kept])
    labels = [judged[0], *(column for column, is_number in pairs[1:] if not is_number)]

    def is_labelled(pattern: str) -> Array:
        return np.any([_flags(pc.match_substring_regex(cells, pattern)) for cells in labels], 0)

    is_blank = np.column_stack(list(map(_is_blank, labels)))[is_filled := values.any(axis=1)]
    with np.errstate(over="ignore", invalid="ignore"):
        is_total = _are_totals(values[is_filled], is_labelled(_TOTAL)[is_filled], is_blank)
    if (is_total := is_total | is_labelled(_SUBTOTAL)[is_filled]).any():
        raise TableError(
            f"line {block.lines[is_filled][is_total.argmax()]} holds the sums of other rows, like "
            "a totals row. Delete all such lines, or move this one if it is data."
        )


def _are_totals(values: Array, is_labelled: Array, is_blank: Array) -> Array:
    """Say for each row whether it holds the sums of all rows above, beyond chance."""
    sizes, is_given = np.abs(values), values != 0
    is_sum = is_given & np.isclose(np.cumsum(values, axis=0) - values, values, _ROUNDING, 0)
    n_given, n_parts = is_given.sum(axis=1), np.cumsum(is_given, axis=0) - 1
    is_total = is_labelled & (2 * is_sum.sum(axis=1) > n_given)
    # A total may also stand above its rows.
    if len(values) > 2 and is_labelled[0]:
        below = is_given[0] & np.isclose(np.cumsum(values[1:], axis=0), values[0], _ROUNDING, 0)
        is_total[0] = (2 * below[1:].sum(axis=1) > n_given[0]).any()
    # Without a word for it, the row must tower over all before it.
    is_record = sizes > np.roll(np.maximum.accumulate(sizes, axis=0), 1, axis=0)
    is_telling = (sizes >= _LEAST_TELLING) | (values % 1 != 0) | (n_parts > 4)
    is_telling[-1:] |= n_parts[-1:] > 2
    n_telling = (is_sum & is_record & is_telling).sum(axis=1)
    is_first_blank = (is_blank & (np.cumsum(is_blank, axis=0) == 1)).any(axis=1)
    is_marked = is_labelled | is_first_blank
    is_total |= is_marked & (n_telling > 0) & (2 * is_sum.sum(axis=1) >= n_given)
    is_long = n_parts.max(axis=1, initial=0) > 2
    return is_total | (is_long & (n_telling > 1) & (2 * is_sum.sum(axis=1) > n_given))
