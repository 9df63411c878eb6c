"""Checks of labels, numeric targets and sample weights."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from hebbkit._base import params
from hebbkit._base.inputs import as_floats, check_matrix, check_same_length
from hebbkit._base.state import Tensor
from hebbkit._engine.arrays import Array, read_only

#: The state that `encode_labels` keeps.
CLASSIFIER_STATE = {"classes_": Tensor("any", "classes")}
#: The state that `check_targets` keeps. ``target_ndim_`` is 1 if y was a vector.
REGRESSOR_STATE = {"n_outputs_": params.integer(1), "target_ndim_": params.integer(1)}


def require_y(model: Any, y: Any) -> None:
    """Raise scikit-learn's error for a supervised model that was given no y."""
    if y is None:
        raise ValueError(
            f"{type(model).__name__} requires y to be passed, but the target y is None."
        )


def _are_small_counts(labels: Array) -> bool:
    """Say whether a table with an entry for each value is quicker than sorting and searching."""
    is_whole = labels.dtype.kind in "iu" and np.can_cast(labels.dtype, np.intp)
    return bool(is_whole and len(labels) > 256 and labels.min() >= 0 and labels.max() < len(labels))


def _sorted_labels(labels: Array) -> Array:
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


def encode_labels(
    model: Any, X: Array, y: Any, *, reset: bool, classes: Any = None, grow: bool = False
) -> Array:
    """Return each label's place in ``model.classes_``, which ``reset`` sets from ``classes`` or y.

    With ``grow``, a new label joins ``classes_`` unless ``classes`` is given. The caller must then
    renumber the codes that it has kept.
    """
    require_y(model, y)
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    check_same_length(X, labels, "y")
    if reset:
        model.classes_ = _sorted_labels(labels if classes is None else np.ravel(classes))
    elif classes is not None and not np.array_equal(np.unique(classes), model.classes_):
        raise ValueError(
            f"classes={classes!r} is not the same as on the first call, {model.classes_}."
        )
    known = model.classes_
    if labels.dtype.kind == known.dtype.kind != "O":
        if _are_small_counts(labels):
            codes = known.searchsorted(np.arange(int(labels.max()) + 1)).take(labels)
        else:
            codes = known.searchsorted(labels)
        if (known.take(codes, mode="clip") == labels).all():
            return read_only(codes, np.int64)
    places = {label: place for place, label in enumerate(known.tolist())}
    if unknown := [label for label in _sorted_labels(labels).tolist() if label not in places]:
        if not grow or classes is not None:
            raise ValueError(
                f"y has the label {unknown[0]!r}, which is not among the classes {known}. Pass all "
                "labels as classes= in the first call of partial_fit."
            )
        model.classes_ = _sorted_labels(np.array([*places, *unknown], object))
        return encode_labels(model, X, labels, reset=False)
    return read_only(np.array([places[label] for label in labels.tolist()]), np.int64)


def is_lone_class_on(classes: Array) -> bool:
    """Say whether there is one class only, and its unit is on: so unless it is 0, False or -1."""
    return len(classes) == 1 and classes.tolist()[0] not in (0, -1)


def check_targets(model: Any, X: Array, y: Any, *, reset: bool, dtype: Any = np.float64) -> Array:
    """Return numeric targets as a finite matrix with one column for each output."""
    require_y(model, y)
    y = np.asanyarray(y)
    Y = check_matrix(y[:, None] if y.ndim == 1 else y, "y", None if reset else model.n_outputs_)
    check_same_length(X, Y, "y")
    if reset:
        model.n_outputs_, model.target_ndim_ = Y.shape[1], y.ndim
    return as_floats(Y, "y", dtype=dtype)


def like_targets(model: Any, outputs: Array) -> Array:
    """Return a matrix of outputs as a vector, if the targets were one."""
    return outputs[:, 0] if model.target_ndim_ == 1 else outputs


def check_sample_weight(X: Array, sample_weight: Any) -> Array | None:
    """Return one float64 weight of 0 or more for each row, or None for none."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape not in ((), (len(X),)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {len(X)} rows.")
    if not ((weights >= 0) & (weights < np.inf)).all():
        raise ValueError("sample_weight must be finite, and not negative.")
    if not weights.any():
        raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
    return read_only(np.broadcast_to(weights, len(X)))
