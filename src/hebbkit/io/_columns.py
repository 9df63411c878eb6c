"""Turns a column of cells into numbers or words, the same way in every block of a file."""

import contextlib
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from .._engine.random import sample_rows
from ..tables import numbers as written
from ..tables.notes import Note
from ..tables.numbers import MISSING, MISSING_NUMBER, blank_out
from ._cells import SAMPLE_ROWS
from .layout import TableError

_PROBE = 64


@dataclass(frozen=True)
class Marks:
    """What is known of a file's decimal mark: ``given`` by the user, or ``seen`` in its cells."""

    given: str | None
    seen: str | None
    sep: str | None

    def settle(self, cell: str) -> str | None:
        """Return the decimal mark for a cell such as 1.011, or None if it may be either."""
        if "." in cell:
            return "." if self.seen == "." or (not self.seen and self.sep != ";") else None
        if self.seen == "." and self.sep in (",", None):
            return "."
        return "," if self.seen == "," else None


def _first(mask: Any) -> int:
    return int(pc.index(mask, True).as_py())


def _cast(cells: Any, kind: Any) -> Any:
    """Return the cells in that type, or None. A failure is slow, so a few are tried first."""
    with contextlib.suppress(pa.ArrowInvalid):
        cells[:_PROBE].cast(kind)
        return cells.cast(kind)
    return None


def _is_whole(numbers: Any) -> bool:
    return all(
        pc.all(pc.equal(pc.floor(n), n)).as_py() is not False for n in (numbers[:_PROBE], numbers)
    )


class ColumnReader:
    """Remembers the ``kind`` of a column, "number" or "text", once a block has shown it.

    A column that is given as "spare" is of no use to the caller. It turns to text where it would
    else be refused, and has no note. In one that is given as "text", NA and the like are words.
    """

    def __init__(self, name: str, kind: str | None, marks: Marks) -> None:
        self._is_spare = kind == "spare"
        self.name, self.kind, self._marks = name, None if self._is_spare else kind, marks
        self.note: str | None = None
        self._is_forced = self.kind is not None
        self._decimal = marks.given
        self._unit: str | None = None

    def read(self, cells: Any, lines: Any) -> Any:
        # Arrow's ordinary strings hold 2 GiB at most.
        cells = (cells.cast(pa.large_string()) if cells.nbytes >= 2**31 else cells).combine_chunks()
        if self.kind != "text":
            try:
                numbers = self._read_numbers(cells, lines)
            except TableError:
                if not self._is_spare:
                    raise
                numbers = None
            if numbers is not None:
                if numbers.null_count < len(numbers):
                    self.kind = "number"
                return numbers
            self.kind = "text"
        return self._read_words(pc.utf8_trim_whitespace(cells))

    def _read_words(self, cells: Any) -> Any:
        if self._is_forced:
            return blank_out(cells, [""])
        words = blank_out(cells, MISSING)
        if words.null_count and pc.any(pc.equal(cells, "NA")).as_py():
            cure = f"--text {self.name!r} keeps it as a word"
            self._note(f"has NA among its words, which is read as a gap. {cure}.", "NA")
        return words

    def _note(self, sentence: str, kind: str, value: str | None = None) -> None:
        if not self._is_spare:
            self.note = Note(f"Column {self.name!r} {sentence}", kind, [self.name], value)

    def _read_plain(self, cells: Any) -> tuple[Any, Any]:
        """The quick way: return the cells with points, and their numbers if Arrow can parse all."""
        mark = self._decimal or self._marks.seen or self._marks.settle(".")
        if self._unit or (mark != "." and pc.any(pc.match_substring(cells, ".")).as_py()):
            return cells, None
        plain = pc.replace_substring(cells, ",", ".") if mark == "," else cells
        numbers = _cast(plain, pa.float64())
        if numbers is not None and not _is_whole(numbers):
            self._decimal = mark
        return plain, numbers

    def _read_numbers(self, cells: Any, lines: Any) -> Any:
        plain, numbers = self._read_plain(cells)
        if numbers is None:
            trimmed = pc.utf8_trim_whitespace(cells)
            cells = blank_out(trimmed, MISSING_NUMBER)
            if cells.null_count == len(cells):
                is_gaps = self.kind or blank_out(trimmed, MISSING).null_count == len(cells)
                return pa.nulls(len(cells), pa.float64()) if is_gaps else None
            plain, numbers = self._read_plain(cells)
        if numbers is None:
            if (plain := self._rewrite(cells, lines)) is None:
                return None
            numbers = plain.cast(pa.float64())
        self._unit = self._unit or ""
        return self._read_whole(plain, numbers, lines) if _is_whole(numbers) else numbers

    def _read_whole(self, plain: Any, numbers: Any, lines: Any) -> Any:
        """Return whole numbers as integers, or None if they are codes that a number would spoil."""
        whole = None if plain.null_count else _cast(plain, pa.int64())
        is_digits = pc.ascii_is_decimal(plain)
        length = pc.binary_length(plain)
        is_code = pc.and_(pc.starts_with(plain, "0"), pc.greater(length, 1))
        if whole is None:
            is_code = pc.or_(is_code, pc.greater(numbers, 2.0**53))
        is_code = pc.and_(is_code, is_digits)
        if self._is_forced or not is_code.true_count:
            return numbers if whole is None else whole
        place = _first(is_code)
        what = f"{plain[place].as_py()!r}, which would lose digits as a number"
        if self.kind:
            raise TableError(
                f"line {lines[place]}: column {self.name!r} held numbers so far, but now has "
                f"{what}. Correct the cell, or give --text {self.name!r} if it holds codes."
            )
        self._note(f"is read as text: line {lines[place]} has {what}.", "text")
        return None

    def _rewrite(self, cells: Any, lines: Any) -> Any:
        """Return the cells as plain numbers, or None if the column is one of words."""
        present = cells.drop_null()
        unit = written.shared_unit(present) if self._unit is None else self._unit
        if not self.kind and not unit:
            spread = present.take(sample_rows(len(present), min(len(present), _PROBE), 0))
            if not any(map(written.is_measure, spread.to_pylist())):
                return None
        bare = written.undress(written.flags_as_digits(cells) if self._is_forced else cells, unit)
        marks = self._decimal or ".,"
        fits = {mark: written.are_numbers(cells, bare, unit, mark) for mark in marks}
        mark = max(fits, key=lambda mark: fits[mark].true_count)
        if fits[mark].true_count < len(present):
            self._judge_words(cells, pc.invert(fits[mark]), lines)
            return None
        if len(marks) == 1 or fits["."].true_count != fits[","].true_count:
            self._decimal = mark
        elif (is_marked := pc.match_substring_regex(bare, "[.,]")).true_count:
            place = _first(is_marked)
            cell = bare[place].as_py()
            self._decimal = self._marks.settle(cell)
            if not self._decimal:
                own, other = ".," if "." in cell else ",."
                raise TableError(
                    f"line {lines[place]}: {cell!r} in column {self.name!r} may be a fraction or "
                    f"{cell.replace(own, '')}. Give --decimal '{own}' for the first, or "
                    f"--decimal '{other}' for the second."
                )
        self._unit = unit
        if unit:
            self._note(f"is read as numbers, without the unit {unit}.", "unit", unit)
        return written.to_plain(bare, self._decimal or ".")

    def _judge_words(self, cells: Any, is_word: Any, lines: Any) -> None:
        """Refuse a few words among numbers. Many different ones make a column of codes."""
        n_words, n_cells = is_word.true_count, len(cells) - cells.null_count
        place = _first(is_word)
        cell = cells[place].as_py()
        n_kinds = pc.count_distinct(cells.filter(is_word)).as_py()
        n_values = pc.count_distinct(cells).as_py() - n_kinds
        is_few = n_words <= max(0.1 * n_cells, min(2, n_cells / 2))
        is_stray = is_few or (n_kinds <= 3 and n_values > 12)
        if written.is_measure(cell):
            is_stray = is_stray or all(map(written.is_measure, _some(cells, is_word)))
            cause = "is not written like the other numbers of"
            cure = "Use one unit and one decimal mark, and name the mark with --decimal."
        else:
            cause = "is not a number, unlike the rest of"
            cure = "Correct it, leave it empty, or delete the line if it holds names or totals."
        cure += f" Give --missing={cell[:60]!r} if it is a gap"
        cure += "." if self._is_forced else f", or --text {self.name!r} if the column holds codes."
        if self.kind or is_stray or place >= SAMPLE_ROWS:
            raise TableError(
                f"line {lines[place]}: {cell[:60]!r} {cause} column {self.name!r}. {cure}"
            )
        self._note(f"is read as text: line {lines[place]} has {cell[:60]!r}.", "text")


def _some(cells: Any, mask: Any) -> list[str]:
    return cells.filter(mask).unique()[:1000].to_pylist()
