"""Chooses the columns that are worth learning from."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from pandas.api import types

from hebbkit.tables import columns
from hebbkit.tables.notes import Note
from hebbkit.tables.numbers import MISSING
from hebbkit.tables.words import as_words

_IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|index|idx|key|no|nr|row)$|^unnamed)|^$|[a-z]I[Dd]$"
)
# With fewer rows, distinct values and a run of whole numbers happen by chance.
LEAST_ROWS_TO_JUDGE = 20
REASONS = {
    "empty": "it is empty",
    "dates": "it holds dates or times",
    "identifier": "it looks like an identifier",
}
_TEMPORAL = ("datetime64", "datetime", "date", "time", "timedelta64", "timedelta", "period")

_DAY, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(1[6-9]|2[01])\d\d"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATES = (
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_YEAR}-(0[1-9]|1[0-2])",
    rf"{_DAY}[-/.] ?{_DAY}[-/.] ?{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d|[0-3]\d[-.][0-3]\d[-.]\d\d",
    rf"([a-z]{{3,9}},? )?({_DAY}\.?[- ]?{_MONTH}|{_MONTH} {_DAY}),?[- ]?({_YEAR}|\d\d)",
)
_TIME = r"[0-2]?\d:[0-5]\d(:[0-6]\d([.,]\d+)?)?( ?[ap]m)?( ?(z|utc|gmt|[-+]\d\d(:?\d\d)?))?"
_MOMENT = re.compile(rf"({'|'.join(_DATES)})(,?[ t]{_TIME})?|(\d+ days )?{_TIME}", re.IGNORECASE)


def candidates(
    names: Sequence[str], wanted: Sequence[str] | None, unwanted: Sequence[str] | None
) -> list[int]:
    """Return the places of the columns that the user has not ruled out."""
    dropped = set(columns.find(unwanted or (), names))
    asked = dict.fromkeys(columns.find(names if wanted is None else wanted, names))
    return [place for place in asked if place not in dropped]


def choose(frame: Any, *, are_wanted: bool) -> tuple[Any, list[Note]]:
    """Return the columns to learn from, and a note on each of the others."""
    is_alone = are_wanted or frame.shape[1] == 1
    kinds = [_useless_as(name, column, is_alone=is_alone) for name, column in frame.items()]
    notes = [
        Note(f"Left out {name!r}: {REASONS[kind]}.", kind, [name])
        for name, kind in zip(frame.columns, kinds, strict=True)
        if kind
    ]
    if all(kinds):
        raise ValueError(" ".join(["No column is left to learn from.", *notes[:5]]))
    return frame.loc[:, [not kind for kind in kinds]], notes


def is_named_as_identifier(name: str) -> bool:
    """Say whether a name is such as "id" or "Row No"."""
    return bool(_IDENTIFIER_NAME.search(name.strip()))


def _useless_as(name: str, column: Any, *, is_alone: bool) -> str | None:
    """Return why a column says nothing about new rows, or None if it may."""
    present = column.dropna()
    if present.empty:
        return "empty"
    if columns.is_number(column):
        return "identifier" if not is_alone and _numbers_identify(name, present) else None
    if column.dtype.kind in "mM":
        return "dates"
    if not (words := as_words(present)[1]):
        return "empty"
    if is_alone:
        return None
    if types.infer_dtype(present) in _TEMPORAL or _are_moments(words):
        return "dates"
    share = len(words) / len(present)
    if len(present) >= LEAST_ROWS_TO_JUDGE:
        return "identifier" if share > 0.5 else None
    is_suspect = is_named_as_identifier(name) or len(present) > 5
    return "identifier" if share == 1 and is_suspect else None


def _are_moments(words: list[str]) -> bool:
    """Say whether words are dates or times, but for a stray one in ten, such as "unknown"."""
    some = [word for word in words[:1000] if word not in MISSING]
    return sum(map(bool, map(_MOMENT.fullmatch, some))) > 0.9 * len(some)


def _numbers_identify(name: str, present: Any) -> bool:
    head = present.iloc[:1000].to_numpy(float)
    if len(head) <= 2 or (head != np.rint(head)).any():
        return False
    is_counter = len(head) >= LEAST_ROWS_TO_JUDGE and bool((np.diff(head) == 1).all())
    return (is_counter or is_named_as_identifier(name)) and present.nunique() > 0.9 * len(present)
