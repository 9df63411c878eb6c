"""A record of learning, as arrays and as the table that a textbook shows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array, require_memory
from hebbkit.tracing import _matrices
from hebbkit.tracing._matrices import Column, short

# The order of a textbook's columns, and its letters for them.
_FIRST = ("step", "epoch", "row", "input", "unit", "hidden", "net", "target", "output", "error")
_LAST = ("change", "bias_change", "running_weights", "running_bias", "weights", "bias")
_BY_FEATURE = ("input", "bottom_up", "change", "running_weights", "weights")
# Beside a matrix, each of these vectors stands upright, with an entry for each of its rows.
_UPRIGHT = {
    "bias_change": "change",
    "running_bias": "running_weights",
    "bias": "weights",
    "clamped_means": "clamped",
    "free_means": "free",
}
_LETTERS = {
    "input": "x",
    "weights": "w",
    "bias": "b",
    "change": "Δw",
    "bias_change": "Δb",
    "delta": "δ",
    "energy_change": "ΔE",
    "state": "s",
}
# Where a model predicts with other weights than those that its rule changes, w is the rule's.
_RUNNING_LETTERS = {
    "running_weights": "w",
    "running_bias": "b",
    "weights": "kept.w",
    "bias": "kept.b",
}
_SHOWN_ROWS, _SHOWN_COLUMNS = 60, 30
# Of a matrix that is shown as one, and of a table of such.
_LONGEST_SIDE, _SHOWN_LINES = 10, 120
_LAYOUT = {"index": False, "max_rows": _SHOWN_ROWS, "na_rep": "", "float_format": short}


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

    "step" and "epoch" count from 1, and "bias_change" is to the bias as "change" is to the weights.
    Where a step is one row, "row" and "input" are that row of X.

    For kNN, `CAM` and `ModernHopfield`, the weights are the stored rows. In a model that grows, a
    unit is NaN until it exists. Where ``fit`` goes back to its best weights, the last entry has
    those.

    "running_weights" and "running_bias" are what an averaged or pocket perceptron corrects. The
    table shows them as w and b, and the weights that predict as ``kept.w`` and ``kept.b``. "loss"
    is the mean loss of a step's rows before it, where a step of the delta rule or of
    backpropagation has several. "delta" has each layer's deltas. "clamped" and "free" are the
    correlations of a Boltzmann machine or an RBM, and the former's biases learn from
    "clamped_means" and "free_means". `ART1` has "resets", its top-down "weights", and "bottom_up".

    In a notebook, a trace shows as an HTML table. A dataframe's columns keep their names, as in
    ``w[age]``. Weights of several units, up to 10 by 10, show as matrices with a row for each unit.
    A printed table that is wider than 120 characters then goes on below.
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
        parts = list(self._parts())
        require_memory(sum(2 * part.array.nbytes for part in parts), "This table")
        return _frame(parts, slice(None), None)

    def _parts(self) -> Iterator["_Part"]:
        letters = _LETTERS | (_RUNNING_LETTERS if "running_weights" in self._columns else {})
        features = getattr(self.model, "feature_names_in_", ())
        for name, value in self._columns.items():
            is_layered, letter = isinstance(value, list), letters.get(name, name)
            for n, array in enumerate(value if is_layered else [value], 1):
                is_named = n == 1 and name in _BY_FEATURE and array.shape[-1] == len(features)
                prefix = f"L{n}." if is_layered else ""
                yield _Part(name, prefix + letter, array, features if is_named else None)

    def __repr__(self) -> str:
        parts = list(self._parts())
        if _tallest_matrix(parts) > 1:
            return _matrices.as_text(*_with_matrices(parts))
        return _shortened(parts).to_string(**_LAYOUT)

    def _repr_html_(self) -> str:
        parts = list(self._parts())
        if _tallest_matrix(parts) > 1:
            return _matrices.as_html(*_with_matrices(parts))
        return _shortened(parts).to_html(**_LAYOUT)


class _Part(NamedTuple):
    """One array of a trace, with its letter, and the names of its last axis if it has some."""

    name: str
    letter: str
    array: Array
    features: Any

    @property
    def matrices(self) -> Array | None:
        """A small matrix for each step, if it has such."""
        array = self.array
        if self.name in _UPRIGHT and array.ndim == 2:
            array = array[:, :, None]
        is_small = array.ndim == 3 and max(array.shape[1:]) <= _LONGEST_SIDE
        return array if is_small and array.size and array.dtype.kind in "biuf" else None

    def columns(self, rows: Any, most: int | None) -> tuple[list[str], Array]:
        """Return a label and a column for each number, or for the first ``most``."""
        _, letter, array, features = self
        # A single unit needs no number of its own, but a single input keeps its.
        shape = array.shape[2:] if array.ndim > 2 and array.shape[1] == 1 else array.shape[1:]
        values = array[rows].reshape(-1, int(np.prod(shape)))[:, :most]
        places = np.transpose(np.unravel_index(np.arange(values.shape[1]), shape or (1,))) + 1
        labels = [letter + ",".join(map(str, place)) for place in places]
        if features is not None:
            labels = [
                f"{letter}{','.join(map(str, unit))}[{features[column - 1]}]"
                for *unit, column in places
            ]
        elif shape in ((), (1,)) and letter not in ("x", "w", "Δw", "kept.w"):
            labels = [letter]
        return labels, values


def _frame(parts: list[_Part], rows: Any, most_each: int | None) -> Any:
    import pandas as pd

    frames = []
    for part in parts:
        labels, values = part.columns(rows, most_each)
        frames.append(pd.DataFrame(values, columns=labels))
        if len(labels) < part.array[0].size:
            frames.append(pd.DataFrame({"...": ["..."] * len(values)}))
    return pd.concat(frames, axis=1)


def _ends(n_steps: int, most: int) -> Array:
    """Return all the steps, or if they are more than ``most``, so many from the two ends."""
    steps = np.arange(n_steps)
    return steps if n_steps <= most else np.r_[steps[: -(-most // 2)], steps[-(most // 2) :]]


def _most_each(parts: list[_Part]) -> int | None:
    return None if sum(part.array[0].size for part in parts) <= _SHOWN_COLUMNS else 4


def _shortened(parts: list[_Part]) -> Any:
    # pandas puts its dots in place of the one row too many.
    return _frame(parts, _ends(len(parts[0].array), _SHOWN_ROWS + 1), _most_each(parts))


def _tallest_matrix(parts: list[_Part]) -> int:
    """Return the most rows of a small matrix; 0 if any weights are too large to be shown so."""
    if any(part.name == "weights" and part.matrices is None for part in parts):
        return 0
    found = (part.matrices for part in parts if part.name not in _UPRIGHT)
    return max((matrices.shape[1] for matrices in found if matrices is not None), default=0)


def _with_matrices(parts: list[_Part]) -> tuple[list[Column], int | None]:
    """Return the columns to show, and the row before which steps are left out."""
    n_steps = len(parts[0].array)
    rows = _ends(n_steps, min(_SHOWN_ROWS, _SHOWN_LINES // _tallest_matrix(parts)))
    most_each, columns = _most_each([part for part in parts if part.matrices is None]), []
    for part in parts:
        group = _UPRIGHT.get(part.name, part.name)
        if part.matrices is not None:
            names = "" if part.features is None else f"[{', '.join(part.features)}]"
            columns.append(Column(part.letter + names, part.matrices[rows], group))
            continue
        labels, values = part.columns(rows, most_each)
        if part.name == "input" and values.dtype == bool:
            values = values.astype(np.int8)
        columns += [Column(*column, group) for column in zip(labels, values.T, strict=True)]
        if len(labels) < part.array[0].size:
            columns.append(Column("...", np.full(len(rows), "..."), group))
    return columns, -(-len(rows) // 2) if len(rows) < n_steps else None
