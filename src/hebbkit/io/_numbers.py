"""The ways in which people write numbers and gaps."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
# Among words these may be labels, so they are gaps only among numbers.
MISSING_NUMBER = MISSING | {"-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "NAN"}
_SPACES = " \u00a0\u202f\u2009"
_UNIT = re.compile(r"^[-+\u2212(]?([$€£¥₹])|([$€£¥₹%])\)?$")
_MEASURE = re.compile(r"[-+]?[0-9][0-9.,]*(\s[^\W\d][\w/]{0,5})")


def _pattern(decimal: str, group: str) -> str:
    grouped = "|".join(
        rf"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+" for marks in (group, _SPACES + "'\u2019")
    )
    digits = rf"(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_POINT, _COMMA = map(re.compile, PATTERNS.values())


def unit_of(cell: str) -> str:
    """Return the currency or percent sign around a cell, if it has one."""
    found = _UNIT.search(cell)
    return (found[1] or found[2]) if found else ""


def looks_like_number(cell: str) -> bool:
    cell = cell.strip()
    cell = cell.replace(unit_of(cell), "").strip("() \u00a0").replace("\u2212", "-")
    return bool(_POINT.match(cell) or _COMMA.match(cell))


def usual_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most of the first cells prove. 1.011 proves neither."""
    some = list(map(str.strip, itertools.islice(cells, 20_000)))
    lead = sum(bool(_POINT.match(cell)) - bool(_COMMA.match(cell)) for cell in some)
    return "." if lead > 0 else "," if lead else None


def shared_unit(cells: Any) -> str:
    """Return the sign of the first cell, such as $ or %, or a unit that ends all, such as kg."""
    first = cells[0].as_py()
    found = _MEASURE.fullmatch(first)
    is_shared = found and pc.all(pc.ends_with(cells, found[1])).as_py()
    return found[1] if found and is_shared else unit_of(first)


def is_measure(cell: str) -> bool:
    return bool(_MEASURE.fullmatch(cell))


def undress(cells: Any, unit: str) -> Any:
    """Take off the unit, and write typographic and accountants' negatives with a minus."""
    if unit:
        cells = pc.replace_substring_regex(cells, f"[{_SPACES}]?\\Q{unit}\\E[{_SPACES}]?", "")
    cells = pc.replace_substring(cells, "\u2212", "-")
    if pc.any(pc.starts_with(cells, "(")).as_py():
        cells = pc.replace_substring_regex(cells, r"^\(([0-9.,]+)\)$", r"-\1")
    return cells


def to_plain(cells: Any, decimal: str) -> Any:
    """Rewrite numbers without grouping, and with a decimal point."""
    groups = _SPACES + "'\u2019+" + ("," if decimal == "." else ".")
    if pc.any(pc.match_substring_regex(cells, f"[{groups}]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[{groups}]", "")
    return pc.replace_substring(cells, decimal, ".")


def is_among(cells: Any, words: Iterable[str]) -> Any:
    """Say for each cell whether it is one of ``words``, but for padding."""
    trimmed = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    return pc.is_in(trimmed, pa.array([word.strip() for word in words], pa.string()))


def blank_out(cells: Any, words: frozenset[str]) -> Any:
    is_gap = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(is_gap, None, cells) if is_gap.true_count else cells
