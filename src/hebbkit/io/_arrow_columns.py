"""Columns of any type on their way into a file: from pandas to Arrow, and from Arrow to text."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def is_number(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def from_pandas(column: Any) -> Any:
    """Return a Series as an Arrow array: of its own type if there is one, and else of text."""
    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    try:
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Objects of several types, or huge integers.
        return _spelled(column)
    # Parquet has no categories of intervals, as pd.cut makes, or of periods.
    if pa.types.is_dictionary(array.type) and _is_extension(array.type.value_type):
        return pa.array(column.cat.rename_categories(str), from_pandas=True)
    return array


def register_pandas_types() -> None:
    """Have Arrow read periods and intervals as such, and not as the numbers that hold them."""
    pa.array(pd.array([], "period[D]"))  # The first use registers both.


def as_text(column: Any) -> Any:
    """Return an Arrow column as people read it."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(column.cast(kind.value_type))
    # Arrow would write these as the bare numbers that hold them, or not at all.
    if _is_extension(kind) or pa.types.is_duration(kind):
        return _spelled(column.to_pandas())
    if pa.types.is_boolean(kind):
        return pc.if_else(column, "True", "False")
    if not pa.types.is_nested(kind):
        try:
            return column.cast(pa.string())
        except pa.ArrowException:  # Such as bytes that are no UTF-8.
            pass
    return _spelled(pd.Series(column.to_pylist(), dtype=object))


def _is_extension(kind: Any) -> bool:
    return isinstance(kind, pa.BaseExtensionType)


def _spelled(column: Any) -> Any:
    return pa.array(list(map(str, column)), pa.string(), mask=np.array(column.isna()))
