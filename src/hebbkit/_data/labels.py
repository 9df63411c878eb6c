"""The one coder of labels: each becomes its place among the sorted classes."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from hebbkit._data.checks import as_floats
from hebbkit._engine.arrays import Array, read_only


def _are_small_counts(labels: Array) -> bool:
    """Say whether a table with an entry for each value is quicker than sorting and searching."""
    is_whole = labels.dtype.kind in "iu" and np.can_cast(labels.dtype, np.intp)
    return bool(is_whole and len(labels) > 256 and labels.min() >= 0 and labels.max() < len(labels))


def find_classes(labels: Array) -> Array:
    """Return the different labels in order, or refuse what cannot be a class."""
    if _are_small_counts(labels):
        return np.flatnonzero(np.bincount(labels)).astype(labels.dtype)
    if labels.dtype.kind in "fO" and any(
        label is None or label != label for label in _distinct(labels)
    ):
        raise ValueError("y contains a missing label (NaN or None). Drop those rows.")
    if labels.dtype.kind == "f":
        as_floats(labels[:, None], "y")
    try:
        classes = np.unique(labels)
    except TypeError:
        raise ValueError("y mixes text and numbers. Use labels of one type.") from None
    if classes.dtype.kind == "O" and not isinstance(classes[0], str):
        classes = np.array(classes.tolist())
    if classes.dtype.kind not in "biuUSO":
        check_classification_targets(classes)
    return classes


def _distinct(labels: Array) -> list[Any]:
    # pandas' NA is neither equal nor unequal to itself.
    return [None if type(label).__name__ == "NAType" else label for label in set(labels.tolist())]


def encode(labels: Array, classes: Array) -> Array | None:
    """Return each label's place among the classes, or None if one of them has none."""
    if labels.dtype.kind == classes.dtype.kind != "O":
        if _are_small_counts(labels):
            codes = classes.searchsorted(np.arange(int(labels.max()) + 1)).take(labels)
        else:
            codes = classes.searchsorted(labels)
        if (classes.take(codes, mode="clip") == labels).all():
            return read_only(codes, np.int64)
    if strangers(labels, classes):
        return None
    places = {label: place for place, label in enumerate(classes.tolist())}
    return read_only(np.array([places[label] for label in labels.tolist()]), np.int64)


def strangers(labels: Array, classes: Array) -> list[Any]:
    """Return the labels that are not among the classes."""
    known = set(classes.tolist())
    return [label for label in find_classes(labels).tolist() if label not in known]


def is_lone_class_on(classes: Array) -> bool:
    """Say whether there is one class only, and its unit is on: so unless it is 0, False or -1."""
    return len(classes) == 1 and classes.tolist()[0] not in (0, -1)
