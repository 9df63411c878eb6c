"""Takes a table in any container, and finds its columns by name."""

import difflib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from scipy import sparse

from hebbkit._data import is_dask


def as_frame(table: Any) -> Any:
    """Return a table as a pandas frame with text as its names. An array's are x1, x2 and so on."""
    if is_dask(table):
        raise ValueError("This call needs the table in memory. Load a part of it with compute().")
    frame = with_own_names(table)
    if frame is None:
        frame = _numbered(table)
    if not len(frame):
        raise ValueError("The table has no rows.")
    if not frame.shape[1]:
        raise ValueError(
            f"The table has 0 feature(s) (shape={frame.shape}) while a minimum of 1 is required."
        )
    return frame.set_axis([str(name) for name in frame.columns], axis=1)


def with_own_names(table: Any) -> Any:
    """Return a table as a pandas frame if its columns have names, and else None."""
    if isinstance(table, pd.DataFrame):
        return table
    if sparse.issparse(table):
        raise ValueError("A sparse matrix is not taken as a table. Give it to a bare model.")
    if type(table).__module__.startswith("polars"):
        table = table.collect() if hasattr(type(table), "collect") else table
        table = (table.to_frame() if hasattr(type(table), "to_frame") else table).to_arrow()
    if isinstance(table, pa.Table | pa.RecordBatch):
        return _from_arrow(table)
    if isinstance(table, pd.Series):
        return table.to_frame()
    if isinstance(table, Mapping):
        is_one_row = not any(map(types.is_list_like, table.values()))
        return pd.DataFrame([table] if is_one_row else dict(table))
    if isinstance(table, list | tuple) and table and _is_record(table[0]):
        return pd.DataFrame(list(table))
    return pd.DataFrame(table) if isinstance(table, np.ndarray) and table.dtype.names else None


def _from_arrow(table: Any) -> Any:
    """Return a pandas frame in which integers with gaps stay integers, as they may be labels."""
    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count and name in frame:
            frame[name] = pd.arrays.ArrowExtensionArray(column)
    return frame


def _is_record(row: Any) -> bool:
    return isinstance(row, Mapping) or hasattr(row, "_fields")


def _numbered(table: Any) -> Any:
    # As objects, the numbers in lists of mixed cells stay numbers.
    array = np.asanyarray(table, object if isinstance(table, list | tuple) else None)
    if array.ndim != 2:
        raise ValueError(
            "A table must be a dataframe, a dict, a list of dicts, or an array of rows and "
            f"columns, but this has {array.ndim} dimensions. Reshape your data."
        )
    return pd.DataFrame(array).rename(columns=lambda place: f"x{place + 1}").infer_objects()


def are_made_up(names: Sequence[str]) -> bool:
    """Say whether names are x1, x2, ..., as a table without a header gets."""
    return all(name == f"x{place}" for place, name in enumerate(names, 1))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def among_names(names: Iterable[str], among: Sequence[str]) -> list[str]:
    """Return those names that `find` would look at a column for."""
    present = set(map(_plain, among))
    return [name for name in names if _plain(name) in present]


def find(names: Iterable[str], among: Sequence[str]) -> list[int]:
    """Return the place of each name: as it is written, or else in another case or padding."""
    names, only = list(names), {name: place for place, name in enumerate(among)}
    if len(only) == len(among) and all(name in only for name in names):
        return [only[name] for name in names]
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
    return ", ".join(map(repr, names[:12])) + (" and more" if len(names) > 12 else "")


def is_number(column: Any) -> bool:
    """Say whether a column holds quantities. Booleans are read as the words True and False."""
    column = column.infer_objects() if column.dtype == object else column
    return types.is_numeric_dtype(column) and not types.is_bool_dtype(column)
