"""Parts a table's targets from its other columns, and turns them into what models take."""

from typing import Any

import numpy as np
import pandas as pd

from hebbkit._engine.arrays import Array
from hebbkit.tables import columns


def split_targets(frame: Any, y: Any) -> tuple[Any, Any]:
    """Return the columns other than the targets, and a frame of those."""
    if y is None:
        return frame, None
    if are_names(y, list(frame.columns), len(frame)):
        places = columns.find([y] if isinstance(y, str) else y, list(frame.columns))
        others = np.delete(np.arange(frame.shape[1]), places)
        return frame.iloc[:, others], frame.iloc[:, places]
    if not hasattr(y, "columns") and np.ndim(y) == 1:
        name = getattr(y, "name", None) or "y"
        y = pd.DataFrame({name: y if isinstance(y, pd.Series | np.ndarray) else list(y)})
    if len(targets := columns.as_frame(y)) != len(frame):
        raise ValueError(f"X has {len(frame)} rows but y has {len(targets)}.")
    return frame, targets.set_axis(frame.index)


def are_names(y: Any, names: list[str], n_rows: int | None = None) -> bool:
    """Tell a name or a list of column names from a list of labels, one for each row."""
    is_text = isinstance(y, list | tuple) and len(y) <= len(names) and {*map(type, y)} == {str}
    return isinstance(y, str) or (is_text and (len(y) != n_rows or set(y) <= set(names)))


def has_target(targets: Any) -> Array:
    """Say for each row of a frame whether none of its cells is missing or blank."""
    present = [
        column.notna().to_numpy() if columns.is_number(column) else columns.as_words(column)[0] >= 0
        for _, column in targets.items()
    ]
    return np.logical_and.reduce(present)


def with_fractions(targets: Any) -> set[str]:
    """Return the columns of numbers that are not all whole."""
    return {
        name
        for name, column in targets.items()
        if columns.is_number(column) and (column.to_numpy(np.float64) % 1 != 0).any()
    }


def as_labels(column: Any, *, has_fractions: bool, are_classes: bool) -> Array:
    """Return a column as words, or as numbers that are integers where all can be."""
    if not columns.is_number(column):
        codes, words = columns.as_words(column)
        return np.array(words)[codes]
    if not has_fractions:
        return column.to_numpy(np.int64)
    # As classes, fractions are only names.
    return column.to_numpy(np.float64).astype(str if are_classes else np.float64)
