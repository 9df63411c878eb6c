"""Whether a column holds classes or quantities, and which labels are the same class."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hebbkit._engine.arrays import Array
from hebbkit.tables import columns
from hebbkit.tables.words import as_words, match

_MOST_NUMBERED_CLASSES, _LEAST_ROWS_A_CLASS = 30, 3


def as_series(labels: ArrayLike) -> pd.Series:
    if isinstance(labels, pd.Series):
        return labels
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"Give one label for each row, not an array of shape {array.shape}.")
    return pd.Series(array.ravel()).infer_objects()


def labels_of(X: Any, labels: str | ArrayLike) -> pd.Series:
    """Return one label a row. ``labels`` may name a column of X."""
    if isinstance(labels, str):
        frame = columns.as_frame(X)
        return frame.iloc[:, columns.find([labels], list(frame.columns))[0]]
    series = as_series(labels)
    if len(series) != len(X):
        raise ValueError(f"There are {len(X):,} rows but {len(series):,} labels.")
    return series


def are_whole(numbers: pd.Series) -> bool:
    values = numbers.dropna().to_numpy(float)
    return bool((values == np.rint(values)).all())


def is_quantity(column: pd.Series) -> bool:
    """Say whether a column holds measurements. Text and a few whole numbers are classes."""
    if not columns.is_number(column := column.dropna()):
        return False
    most = max(2, min(_MOST_NUMBERED_CLASSES, len(column) / _LEAST_ROWS_A_CLASS))
    return not are_whole(column) or column.nunique() > most


def classes_of(*parts: ArrayLike) -> tuple[list[Array], list[str]]:
    """Number the classes of several sets of labels alike, and name them. A gap becomes -1.

    Labels match as they do in a `TableModel`. Numbers come first, in their order, and then text.

    >>> classes_of([10.0, 2, None], [" 2", "b"])
    ([array([ 1,  0, -1]), array([0, 2])], ['2', '10', 'b'])
    """
    words: list[str] = []
    numbered = []
    for part in parts:
        codes, own = as_words(as_series(part))
        places = match(own, words)
        new = np.flatnonzero(places < 0)
        places[new] = len(words) + np.arange(len(new))
        words += [own[at] for at in new]
        numbered.append(np.append(places, -1)[codes])
    names = sorted(words, key=_numbers_first)
    ranks = np.append(match(words, names), -1)
    return [ranks[codes] for codes in numbered], names


def _numbers_first(word: str) -> tuple[float, str]:
    try:
        number = float(word)
    except ValueError:
        return math.inf, word
    return math.inf if math.isnan(number) else number, word
