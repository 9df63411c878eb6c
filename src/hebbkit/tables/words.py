"""Categories and labels as words, which are alike whatever type or file they came in."""

import datetime
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hebbkit._engine.arrays import Array
from hebbkit.tables.numbers import is_padded

_FLAGS = {"False": "0", "True": "1"}
_WIDENED = ({"i"}, {"u", "i"}, {"f"})
_NUMBER = re.compile(r"-?\d{1,15}(\.\d+)?")


def word_of(value: Any) -> str | None:
    """Return a value as trimmed text, or None if it is blank."""
    # A column of whole numbers with a gap arrives as floats.
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        value = int(value)
    elif isinstance(value, datetime.datetime | np.datetime64):
        value = str(pd.Timestamp(value)).removesuffix(" 00:00:00")
    word = unicodedata.normalize("NFC", str(value)).strip()
    return word.capitalize() if word.casefold() in ("true", "false") else word or None


def _factorize(column: Any) -> tuple[Array, Any]:
    try:
        return pd.factorize(column)
    except (TypeError, NotImplementedError):  # Lists and records cannot be hashed.
        return pd.factorize(column.map(str, na_action="ignore"))


def as_words(column: Any) -> tuple[Array, list[str]]:
    """Return a code for each row, -1 where it is missing, and the word for each code."""
    codes, values = _factorize(column)
    merged, words = pd.factorize(pd.Series(list(map(word_of, values)), dtype=object))
    return np.append(merged, -1)[codes], list(words)


def count_values(column: Any) -> Counter[Any]:
    """Return how often each of a column's values comes."""
    codes, values = _factorize(column)
    counts = np.bincount(codes + 1, minlength=len(values) + 1)[1:]
    return Counter(dict(zip(values, counts.tolist(), strict=True)))


def count_words(values: Mapping[Any, int]) -> Counter[str]:
    """Return the counts of values as counts of their words."""
    counts: Counter[str] = Counter()
    for value, count in values.items():
        if word := word_of(value):
            counts[word] += count
    return counts


def look_alikes(words: Iterable[str]) -> list[str]:
    """Return the first words that differ only in case or a final full stop, if there are any."""
    groups: dict[str, list[str]] = {}
    for word in words:
        groups.setdefault(word.casefold().rstrip("."), []).append(word)
    return next((group for group in groups.values() if len(group) > 1), [])


def _amount(word: str) -> float:
    word = _FLAGS.get(word, word)
    return float(word) if _NUMBER.fullmatch(word) else math.nan


def match(words: Sequence[str], known: Sequence[str]) -> Array:
    """Return each word's place among the known ones, or -1.

    Other programs turn True into 1, and the code 007 into 7 or 7.0. So a word that is not known
    matches the one known word of the same amount.
    """
    exact = {word: place for place, word in enumerate(known)}
    places = np.array([exact.get(word, -1) for word in words], np.int64)
    if (strangers := np.flatnonzero(places < 0)).size:
        amounts = np.array(list(map(_amount, known)))
        for at in strangers.tolist():
            same = np.flatnonzero(amounts == _amount(words[at]))
            if len(same) == 1 and not is_padded(words[at]):
                places[at] = same[0]
    return places


class Spelling(NamedTuple):
    """A column's words, and for each the value as it came."""

    words: list[str]
    values: Array

    @classmethod
    def learn(cls, counts: Counter[Any], dtype: Any) -> "Spelling":
        """Take each word's commonest value, from the counts of a column of that dtype."""
        commonest = {word_of(value): value for value, _ in reversed(counts.most_common())}
        words = sorted(filter(None, commonest))
        values = [commonest[word] for word in words]
        if all(isinstance(value, str) for value in values):
            return cls(words, np.array(values, str))
        array = pd.Series(values).to_numpy()
        # Counting widened the values, as from int8 to int64.
        is_alike = isinstance(dtype, np.dtype) and {dtype.kind, array.dtype.kind} in _WIDENED
        return cls(words, array.astype(dtype) if is_alike else array)

    def only(self, words: Sequence[str]) -> "Spelling":
        """Return the spelling of some of the words."""
        return Spelling(list(words), self.values[match(words, self.words)])

    def to_state(self) -> tuple[list[str], Array]:
        """Return the fields, as a model file can hold them."""
        return self.words, savable(self.values)

    @classmethod
    def from_state(cls, state: Any) -> "Spelling":
        """Rebuild a spelling from `to_state`, trusting none of it."""
        words, values = state
        are_words = isinstance(words, list) and all(type(word) is str for word in words)
        if not (are_words and isinstance(values, np.ndarray) and values.shape == (len(words),)):
            raise ValueError("The spelling of a column's words is inconsistent.")
        return cls(words, values)


def savable(values: Array) -> Array:
    """Return values with words in place of objects that a model file cannot carry."""
    if values.dtype != object:
        return values
    plain = (str, int, float, np.bool_, np.number, type(None))
    kept = (value if isinstance(value, plain) else word_of(value) for value in values)
    return np.fromiter(kept, object, len(values))
