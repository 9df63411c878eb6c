"""A model as pictures see it: with or without a wrapper, and with its columns' names and units."""

from typing import Any

import numpy as np
import pandas as pd

from hebbkit._schema import params
from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit.tables import columns

# More distinct numbers than this are a quantity, and no set of classes.
_MOST_WHOLE_CLASSES, _MOST_FRACTIONAL_CLASSES = 100, 12


class Subject:
    """Unwraps a `TableModel` or a `PictureModel`, and translates to and from its coded rows."""

    def __init__(self, model: Any) -> None:
        params.instance("a fitted hebbkit model", Model).check("model", model)
        model._require_fitted()
        self.model = getattr(model, "model_", model)
        self.wrapper: Any = None if self.model is model else model
        self.coding = getattr(self.wrapper, "coding_", None)
        self.picture_shape = getattr(self.wrapper, "shape_", None)
        self.kind = type(self.model).__name__

    @property
    def names(self) -> list[str]:
        """The name of each feature of the bare model."""
        if self.coding is not None:
            return self.coding.feature_names
        if hasattr(self.model, "feature_names_in_"):
            return list(self.model.feature_names_in_)
        return [f"x{place + 1}" for place in range(self.model.n_features_in_)]

    @property
    def prototypes(self) -> Array | None:
        """The weights, if they are points among the coded rows."""
        if hasattr(self.model, "boxes_"):
            return self.model.boxes_.mean(axis=1)
        if hasattr(self.model, "quantize") or hasattr(self.model, "prototype_labels_"):
            return self.model.weights_
        return None

    def find(self, wanted: Any) -> list[int]:
        """Return the places of features given by name or number. A text column has several."""
        names, places = self.names, []
        for name in [wanted] if isinstance(wanted, str | int) else wanted:
            if isinstance(name, int | np.integer):
                params.Allowed(
                    f"a name, or a number below {len(names)}", lambda at: 0 <= at < len(names)
                ).check("Each column", name)
                places.append(int(name))
            else:
                parts = [at for at, full in enumerate(names) if full.startswith(f"{name} = ")]
                places += parts if parts and name not in names else columns.find([name], names)
        return places

    def encode(self, X: Any) -> Array:
        """Return a user's rows as the bare model takes them."""
        if self.wrapper is not None:
            return np.asarray(self.wrapper.encode(X), np.float64)
        if hasattr(X, "columns") and hasattr(self.model, "feature_names_in_"):
            frame = columns.as_frame(X)
            X = frame.iloc[:, columns.find(self.names, list(frame.columns))]
        rows = np.asarray(X, np.float64)
        if rows.ndim != 2 or rows.shape[1] != self.model.n_features_in_ or not len(rows):
            raise ValueError(
                f"X must have rows of {self.model.n_features_in_} features, "
                f"but its shape is {rows.shape}."
            )
        return rows

    def named(self, rows: Array) -> Any:
        """Return coded rows under the names that the bare model was fitted with, if any."""
        names = getattr(self.model, "feature_names_in_", None)
        return rows if names is None else pd.DataFrame(rows, columns=names)

    def in_units(self, rows: Array) -> Array:
        """Return coded rows in the table's units. Bits and categories stay shares from 0 to 1."""
        if self.coding is None or self.coding.form == "bits":
            return np.asarray(rows, np.float64)
        return self.coding.decode(rows, keep_shares=True).to_numpy(np.float64)


def labels_of(X: Any, labels: Any) -> Any:
    """Return one label a row as a Series. ``labels`` may name a column of X."""
    if isinstance(labels, str):
        frame = columns.as_frame(X)
        return frame.iloc[:, columns.find([labels], list(frame.columns))[0]]
    series = as_series(labels)
    if len(series) != len(X):
        raise ValueError(f"There are {len(X):,} rows but {len(series):,} labels.")
    return series


def as_series(labels: Any) -> Any:
    if isinstance(labels, pd.Series):
        return labels
    array = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if array.ndim == 0 or array.size != len(array):
        raise ValueError(f"Give one label for each row, not an array of shape {array.shape}.")
    return pd.Series(array.ravel()).infer_objects()


def is_quantity(labels: Any) -> bool:
    """Say whether labels are measurements, which get a scale of colours in place of a legend."""
    if labels.dtype.kind not in "fiu":
        return False
    distinct = labels.dropna().unique().astype(np.float64)
    is_whole = (distinct == np.rint(distinct)).all()
    return len(distinct) > (_MOST_WHOLE_CLASSES if is_whole else _MOST_FRACTIONAL_CLASSES)


def classes_of(*parts: Any) -> tuple[list[Array], list[Any]]:
    """Number the classes of several sets of labels alike, in sorted order. A gap becomes -1."""
    found = [pd.factorize(as_series(part)) for part in parts]
    plain = [[_plain(label) for label in labels] for _, labels in found]
    distinct = {label for labels in plain for label in labels} - {""}
    names = sorted(distinct, key=lambda label: (isinstance(label, str), label))
    places = {name: place for place, name in enumerate(names)}
    tables = [np.array([*(places.get(label, -1) for label in labels), -1]) for labels in plain]
    return [table[codes] for table, (codes, _) in zip(tables, found, strict=True)], names


def _plain(label: Any) -> Any:
    """Match labels as a `TableModel` does: without padding, and 1.0 as 1."""
    value = label.item() if isinstance(label, np.generic) else label
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int | float) else str(value).strip()
