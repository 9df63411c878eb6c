"""Finds a table's columns by name, and tells what kind each is and whether it is worth learning."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from hebbkit._large import is_dask

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|index|idx|key|no|nr|row)$|^unnamed)|^$|[a-z]I[Dd]$"
)
# With fewer rows, distinct values and a run of whole numbers happen by chance.
_LEAST_ROWS_TO_JUDGE = 20


def as_frame(table: Any) -> Any:
    """Return a pandas or Polars frame, or an array, as a pandas frame with text as its names."""
    if is_dask(table):
        raise ValueError("This call needs the table in memory. Load a part of it with compute().")
    if type(table).__module__.startswith("polars"):
        table = pd.DataFrame({name: table[name].to_numpy() for name in table.columns})
    elif isinstance(table, pd.Series):
        table = table.to_frame()
    elif not isinstance(table, pd.DataFrame):
        if np.ndim(table) != 2:
            raise ValueError("A table must be a dataframe, or an array of rows and columns.")
        table = pd.DataFrame(table).rename(columns=lambda place: f"x{place + 1}").infer_objects()
    if not len(table):
        raise ValueError("The table has no rows.")
    return table.set_axis([str(name) for name in table.columns], axis=1)


def are_made_up(names: Sequence[str]) -> bool:
    """Say whether names are x1, x2, ..., as a table without a header gets."""
    return all(name == f"x{place}" for place, name in enumerate(names, 1))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def find(names: Iterable[str], among: Sequence[str]) -> list[int]:
    """Return the place of each name: as it is written, or else in another case or padding."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, name in enumerate(among):
        exact.setdefault(name, []).append(place)
        loose.setdefault(_plain(name), []).append(place)
    places = []
    for name in map(str, names):
        found = exact.get(name) or loose.get(_plain(name))
        if not found:
            close = difflib.get_close_matches(_plain(name), loose, 1)
            hint = (
                f"Did you mean {among[loose[close[0]][0]]!r}?"
                if close
                else f"It has {listed(among)}."
            )
            raise ValueError(f"The table has no column {name!r}. {hint}")
        if len(found) > 1:
            raise ValueError(f"The table has {len(found)} columns called {name!r}. Rename one.")
        places.append(found[0])
    return places


def spelled(given: Iterable[str] | None, among: Sequence[str]) -> list[str]:
    """Return names as the table spells them. Commas part names, unless a name has one."""
    names = [
        name for text in given or () for name in ([text] if text in among else text.split(","))
    ]
    return [among[place] for place in dict.fromkeys(find(names, among))]


def listed(names: Sequence[str]) -> str:
    """Return the first few names, in quotes."""
    return ", ".join(map(repr, names[:12])) + " and more" * (len(names) > 12)


def is_number(column: Any) -> bool:
    """Say whether a column holds quantities. Booleans are read as the words True and False."""
    column = column.infer_objects() if column.dtype == object else column
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)


def _word(value: Any) -> str | None:
    # A column of whole numbers with a gap arrives as floats.
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    word = unicodedata.normalize("NFC", str(value)).strip()
    return word.capitalize() if word.casefold() in ("true", "false") else word or None


def as_words(column: Any) -> tuple[Any, list[str]]:
    """Return a code for each row, -1 where it is missing, and the trimmed word for each code."""
    codes, values = pd.factorize(column)
    merged, words = pd.factorize(pd.Series(list(map(_word, values)), dtype=object))
    return np.append(merged, -1)[codes], list(words)


def look_alikes(words: Iterable[str]) -> list[str]:
    """Return the first words that differ only in case or a final full stop, if there are any."""
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault(word.casefold().rstrip("."), []).append(word)
    return next((group for group in groups.values() if len(group) > 1), [])


def count_words(column: Any) -> Counter[str]:
    """Return how often each of a column's words comes."""
    codes, words = as_words(column)
    counts = np.bincount(codes + 1, minlength=len(words) + 1)[1:]
    return Counter(dict(zip(words, counts.tolist(), strict=True)))


def choose(
    frame: Any, wanted: Sequence[str] | None, unwanted: Sequence[str] | None
) -> tuple[Any, list[str]]:
    """Return the columns to learn from, and a sentence for each that was left out unasked."""
    names = list(frame.columns)
    dropped = set(find(unwanted or (), names))
    asked = dict.fromkeys(find(names if wanted is None else wanted, names))
    places = [place for place in asked if place not in dropped]
    is_alone = wanted is not None or len(places) == 1
    kept, notes = [], []
    for place in places:
        if reason := _reason_to_leave_out(names[place], frame.iloc[:, place], is_alone=is_alone):
            notes.append(f"Left out {names[place]!r}: {reason}.")
        else:
            kept.append(place)
    if not kept:
        raise ValueError(" ".join(["No column is left to learn from.", *notes[:5]]))
    return frame.iloc[:, kept], notes


def _reason_to_leave_out(name: str, column: Any, *, is_alone: bool) -> str | None:
    """Return why a column says nothing about new rows, or None if it may."""
    present = column.dropna()
    if present.empty:
        return "it is empty"
    if types.is_datetime64_any_dtype(column) or types.is_timedelta64_dtype(column):
        return "it holds dates or times"
    if is_alone:
        return None
    is_named_so = bool(_IDENTIFIER_NAME.search(name.strip()))
    is_long = len(present) >= _LEAST_ROWS_TO_JUDGE
    if not is_number(column):
        share = present.nunique() / len(present)
        is_identifier = share > 0.5 if is_long else share == 1 and (is_named_so or len(present) > 5)
    else:
        head = present.iloc[:1000].to_numpy(float)
        is_whole = len(head) > 2 and bool((head == np.rint(head)).all())
        is_counter = is_long and bool((np.diff(head) == 1).all())
        is_identifier = (
            is_whole and (is_counter or is_named_so) and present.nunique() > 0.9 * len(present)
        )
    return "it looks like an identifier" if is_identifier else None
