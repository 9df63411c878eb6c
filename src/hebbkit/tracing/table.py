"""A record of learning, as arrays and as the table that a textbook shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hebbkit._engine.arrays import Array, require_memory

# The order of a textbook's columns, and its letters for them.
_FIRST = ("step", "epoch", "row", "input", "hidden", "net", "target", "output", "error")
_LAST = ("change", "bias_change", "running_weights", "running_bias", "weights", "bias")
_BY_FEATURE = ("input", "change", "running_weights", "weights")
_LETTERS = {"input": "x", "weights": "w", "bias": "b", "change": "Δw", "bias_change": "Δb"}
# Where a model predicts with other weights than those that its rule changes, w is the rule's.
_RUNNING_LETTERS = {
    "running_weights": "w",
    "running_bias": "b",
    "weights": "kept.w",
    "bias": "kept.b",
}
_SHOWN_ROWS, _SHOWN_COLUMNS = 60, 30


def _stack(values: list[Any]) -> Any:
    """Stack one value a step. Units that do not exist at a step are NaN there."""
    if isinstance(values[0], list):
        return [_stack(list(layer)) for layer in zip(*values, strict=True)]
    if len(shapes := {value.shape for value in values}) == 1:
        return np.stack(values)
    dtype = np.result_type(values[-1].dtype, np.float32)
    stacked = np.full((len(values), *np.max(list(shapes), axis=0)), np.nan, dtype)
    for slot, value in zip(stacked, values, strict=True):
        slot[tuple(map(slice, value.shape))] = value
    return stacked


def _changes(stacked: Any, start: Any) -> Any:
    if isinstance(stacked, list):
        return [_changes(layer, start[place]) for place, layer in enumerate(stacked)]
    before = np.zeros(stacked.shape, np.result_type(stacked.dtype, np.float32))
    before[1:] = np.nan_to_num(stacked[:-1])
    if start is not None:
        shared = tuple(map(slice, np.minimum(start.shape, stacked.shape[1:])))
        before[0][shared] = start[shared]
    return np.subtract(stacked, before, out=before)


class Trace:
    """What `hebbkit.trace` recorded. ``t[name]`` has one entry for each step that was kept.

    ``t["weights"]`` and ``t["bias"]`` are those after the step, and ``t["change"]`` is the change
    in the weights since the entry before, or in "running_weights" if the rule changes those. For
    a network of several layers each is a list, with one array for each layer. ``keys()`` lists
    what else the rule has, such as "error" or "winner".
    """

    def __init__(self, model: Any, entries: list[dict[str, Any]], start: dict[str, Any]) -> None:
        #: The fitted model.
        self.model = model
        names = [name for name in entries[-1] if all(name in entry for entry in entries)]
        columns = {name: _stack([entry[name] for entry in entries]) for name in names}
        for name, change in (("weights", "change"), ("bias", "bias_change")):
            source = f"running_{name}" if f"running_{name}" in columns else name
            if source in columns:
                columns[change] = _changes(columns[source], start.get(source))
        middle = [name for name in columns if name not in _FIRST + _LAST]
        self._columns = {
            name: columns[name] for name in (*_FIRST, *middle, *_LAST) if name in columns
        }

    def __len__(self) -> int:
        return len(self._columns["step"])

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise KeyError(f"This trace has no {name!r}. It has {self.keys()}.")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def keys(self) -> list[str]:
        """Return the names of what was recorded."""
        return list(self._columns)

    def animate(self, path: Any = None, **options: Any) -> Any:
        """Return a GIF of the steps, written to ``path`` if given. See `hebbkit.plot.animate`."""
        from hebbkit.plot.animation import animate

        return animate(self, path, **options)

    def to_frame(self) -> Any:
        """Return a pandas table with one row a step, and one column for each number."""
        require_memory(sum(2 * array.nbytes for _, array, _ in self._arrays()), "This table")
        return self._frame(slice(None), None)

    def _arrays(self) -> Iterator[tuple[str, Array, Any]]:
        """Yield each array with its letter, and the names of its last axis if it has some."""
        letters = _LETTERS | (_RUNNING_LETTERS if "running_weights" in self._columns else {})
        features = getattr(self.model, "feature_names_in_", ())
        for name, value in self._columns.items():
            is_layered, letter = isinstance(value, list), letters.get(name, name)
            for n, array in enumerate(value if is_layered else [value], 1):
                is_named = n == 1 and name in _BY_FEATURE and array.shape[-1] == len(features)
                prefix = f"L{n}." if is_layered else ""
                yield prefix + letter, array, features if is_named else None

    def _frame(self, rows: Any, most_each: int | None) -> Any:
        import pandas as pd

        parts = []
        for letter, array, features in self._arrays():
            # A single unit needs no number of its own, but a single input keeps its.
            shape = array.shape[2:] if array.ndim > 2 and array.shape[1] == 1 else array.shape[1:]
            values = array[rows].reshape(-1, int(np.prod(shape)))[:, :most_each]
            places = np.transpose(np.unravel_index(np.arange(values.shape[1]), shape or (1,))) + 1
            labels = [letter + ",".join(map(str, place)) for place in places]
            if features is not None:
                labels = [
                    f"{letter}{','.join(map(str, unit))}[{features[column - 1]}]"
                    for *unit, column in places
                ]
            elif shape in ((), (1,)) and letter not in ("x", "w", "Δw", "kept.w"):
                labels = [letter]
            parts.append(pd.DataFrame(values, columns=labels))
            if values.shape[1] < np.prod(shape):
                parts.append(pd.DataFrame({"...": ["..."] * len(values)}))
        return pd.concat(parts, axis=1)

    def _shown(self) -> tuple[Any, dict[str, Any]]:
        n_columns = sum(array[0].size for _, array, _ in self._arrays())
        rows = np.arange(len(self))
        if len(self) > _SHOWN_ROWS:
            rows = np.r_[rows[: _SHOWN_ROWS // 2 + 1], rows[-_SHOWN_ROWS // 2 :]]
        frame = self._frame(rows, None if n_columns <= _SHOWN_COLUMNS else 4)
        layout = {"index": False, "max_rows": _SHOWN_ROWS, "na_rep": "", "float_format": _short}
        return frame, layout

    def __repr__(self) -> str:
        frame, layout = self._shown()
        return frame.to_string(**layout)

    def _repr_html_(self) -> str:
        frame, layout = self._shown()
        return frame.to_html(**layout)


def _short(value: float) -> str:
    return f"{value + 0.0:.4g}"
