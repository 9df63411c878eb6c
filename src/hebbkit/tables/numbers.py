"""The ways in which people write numbers, units and gaps. Cells are Arrow arrays of text."""

import contextlib
import re
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

MISSING = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"})
# Among words these may be labels, so they are gaps only among numbers.
MISSING_NUMBER = MISSING | {"-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "NAN"}
# Any short word is a unit if a whole column ends in it after a space. These are units anywhere.
_SYMBOLS = re.compile(
    r"[nµμumck]?(m[23²³]?|g|s|[lL]|Hz|Wh?|Pa|mol)|[mk][VAJN]|MWh?|[MG]Hz|[hM]Pa|[kKMGT]B|d[lLB]|"
    r"°[CF]?|deg[CF]?|lbs?|oz|ft|in|yd|mi|gal|min|sec|h|hrs?|mph|mpg|kph|rpm|psi|bar|mmHg|k?cal|"
    r"ppm|ha|hp|USD|EUR|GBP|CHF|JPY|[$€£¥₹%]"
)
_SPACES = " \u00a0\u202f\u2009"
_SIGN = re.compile(r"^[-+\u2212(]?([$€£¥₹])|([$€£¥₹%])[-)]?$")
_MEASURE = re.compile(r"[-+\u2212]?[0-9][0-9.,]*-?(\s?)((?:°|[^\W\d])[\w/]{0,5})")


def _pattern(decimal: str, group: str) -> str:
    grouped = "|".join(
        rf"[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+" for marks in (group, _SPACES + "'\u2019")
    )
    digits = rf"(?:[0-9]+|{grouped})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return rf"^[-+]?(?:(?:{digits})(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))$"


#: What a number looks like, by its decimal mark.
PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_POINT, _COMMA = map(re.compile, PATTERNS.values())


def is_unit(word: str) -> bool:
    """Say whether a word is a usual unit, such as kg or mg/dl."""
    return all(map(_SYMBOLS.fullmatch, word.split("/")))


def _sign_of(cell: str) -> str:
    found = _SIGN.search(cell)
    return (found[1] or found[2]) if found else ""


def unit_of(cell: str) -> str:
    """Return the currency or percent sign around a cell, or the word after its number."""
    found = _MEASURE.fullmatch(cell)
    return found[2] if found and (found[1] or is_unit(found[2])) else _sign_of(cell)


def shared_unit(cells: Any) -> str:
    """Return the unit of the first cell. Unless it is a usual one, all cells must end in it."""
    unit = unit_of(cells[0].as_py())
    return unit if is_unit(unit) or pc.all(pc.ends_with(cells, unit)).as_py() else ""


def looks_like_number(cell: str) -> bool:
    """Say whether a cell is a number with either decimal mark, and perhaps a sign such as $."""
    cell = cell.strip()
    cell = cell.replace(_sign_of(cell), "").strip("() \u00a0").replace("\u2212", "-")
    cell = cell.removesuffix("-")
    return bool(_POINT.match(cell) or _COMMA.match(cell))


def is_measure(cell: str) -> bool:
    """Say whether a cell is a number, bare or with a usual unit."""
    unit = unit_of(cell)
    return looks_like_number(cell.removesuffix(unit) if is_unit(unit) else cell)


def proven_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark that most cells prove. 1.011 proves neither."""
    bare = (cell.replace(unit_of(cell), "").strip(f"()-{_SPACES}") for cell in cells)
    lead = sum(bool(_POINT.match(cell)) - bool(_COMMA.match(cell)) for cell in bare)
    if not lead:
        return None
    return "." if lead > 0 else ","


def undress(cells: Any, unit: str) -> Any:
    """Take off the unit, and write typographic and accountants' negatives with a minus."""
    if unit:
        cells = pc.replace_substring_regex(cells, f"[{_SPACES}]?\\Q{unit}\\E[{_SPACES}]?", "")
    cells = pc.replace_substring(cells, "\u2212", "-")
    if pc.any(pc.or_(pc.starts_with(cells, "("), pc.ends_with(cells, "-"))).as_py():
        digits = f"([0-9.,'{_SPACES}]+)"
        cells = pc.replace_substring_regex(cells, rf"^(?:\({digits}\)|{digits}-)$", r"-\1\2")
    return cells


def are_numbers(cells: Any, bare: Any, unit: str, decimal: str) -> Any:
    """Say for each cell whether it is a number. ``bare`` is what `undress` made of the cells."""
    fits = pc.match_substring_regex(bare, PATTERNS[decimal])
    # Beside 5%, a bare 0.5 may be a half or half a percent.
    return pc.and_(fits, pc.match_substring(cells, "%")) if unit == "%" else fits


def to_plain(cells: Any, decimal: str) -> Any:
    """Rewrite numbers without grouping, and with a decimal point."""
    groups = _SPACES + "'\u2019+" + ("," if decimal == "." else ".")
    if pc.any(pc.match_substring_regex(cells, f"[{groups}]")).as_py():
        cells = pc.replace_substring_regex(cells, f"[{groups}]", "")
    return pc.replace_substring(cells, decimal, ".")


def flags_as_digits(cells: Any) -> Any:
    """Write true and false, in any case, as 1 and 0."""
    cells = pc.replace_substring_regex(cells, "^(?i:true)$", "1")
    return pc.replace_substring_regex(cells, "^(?i:false)$", "0")


def marked_numbers(markers: Iterable[str]) -> list[float]:
    """Return the values of those gap markers that are numbers, such as -999."""
    values = []
    for marker in markers:
        with contextlib.suppress(ValueError):
            values.append(float(marker.replace(",", ".")))
    return values


def is_among(cells: Any, markers: Iterable[str]) -> Any:
    """Say for each cell whether it is one of ``markers``, but for padding and zeros, as -999.0."""
    markers = [marker.strip() for marker in markers]
    if pa.types.is_floating(cells.type):
        return pc.is_in(cells, pa.array(marked_numbers(markers), pa.float64()).cast(cells.type))
    trimmed = pc.utf8_trim_whitespace(cells.cast(pa.string()))
    is_marker = pc.is_in(trimmed, pa.array(markers, pa.string()))
    for value in marked_numbers(markers):
        whole, _, fraction = f"{value:.15g}".partition(".")
        # Three zeros may be thousands, as in 99.000.
        end = f"[.,]{fraction}0*" if fraction else "([.,](0{0,2}|0{4,}))?"
        pattern = f"^{re.escape(whole)}{end}$"
        is_marker = pc.or_(is_marker, pc.match_substring_regex(trimmed, pattern))
    return is_marker


def blank_out(cells: Any, words: Iterable[str]) -> Any:
    """Return the cells with a null in place of each of ``words``."""
    is_gap = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(is_gap, None, cells) if is_gap.true_count else cells


def is_currency(unit: str) -> bool:
    """Say whether a unit is the sign of money, which is not counted in thousandths."""
    return unit in set("$€£¥₹")


def is_padded(word: str) -> bool:
    """Say whether a word is digits with a leading zero, which a number would lose."""
    return len(word) > 1 and word.isdigit() and word[0] == "0"
