"""A model with a bounded sample of its data, seen alike whether it is bare or wrapped."""

import math
from typing import Any

import numpy as np
import pandas as pd

from hebbkit._schema import params
from hebbkit._engine.arrays import Array
from hebbkit.plot import subject as seen_by_plots
from hebbkit.plot.style import sample
from hebbkit.tables import PictureModel, columns
from hebbkit.tables.coding import as_numbers
from hebbkit.tables.targets import has_target, split_targets
from hebbkit.tables.wrapper import counted

_MOST_ROWS, _LEAST_ROWS = 100_000, 50
_MOST_CELLS = 4_000_000
_MOST_MULTIPLICATIONS = 10**10


def _take(table: Any, places: Array) -> Any:
    if hasattr(table, "iloc"):
        return table.iloc[places]
    if hasattr(table, "shape"):
        return table[places]
    return np.asarray([table[place] for place in places])


def require_listing(model: Any, argument: str) -> None:
    """Refuse more columns for a bare model, fitted or not, whose page lists no rows."""
    if not hasattr(type(model), "lattice_"):
        raise ValueError(
            f"{argument} adds columns to the rows that a map's report lists, but the report on a "
            f"{type(model).__name__} lists none."
        )


def _shown_columns(data: Any, show: Any) -> Any:
    if hasattr(show, "shape") and not isinstance(show, pd.Index):
        return columns.as_frame(show)
    frame = columns.as_frame(data)
    return frame.iloc[:, columns.find([show] if isinstance(show, str) else show, list(frame))]


class Subject:
    """What a report is about.

    Attributes
    ----------
    model, inner : the model as it was given, and without its wrapper
    view : the model as `hebbkit.plot` sees it
    data, rows : the sample as ``model`` takes it, and as ``inner`` does; None without data
    targets : the sample's targets as ``inner`` takes them, or its labels; None if there are none
    places : where in the data each row of the sample stands
    row_numbers : what the page calls each row of the sample
    shown : the sample's cells in the columns that were asked for, which the model need not use
    """

    def __init__(
        self,
        model: Any,
        data: Any = None,
        y: Any = None,
        *,
        show: Any = None,
        row_numbers: Any = None,
        n_rows: int | None = None,
    ) -> None:
        self.view = seen_by_plots.Subject(model)
        self.model, self.inner, self.coding = model, self.view.model, self.view.coding
        self.feature_names = self.view.names
        self.data: Any = None
        self.rows: Any = None
        self.targets: Any = None
        show = None if show is None or not len(show) else show
        if data is None:
            for name, part in {"y": y, "show": show, "row_numbers": row_numbers}.items():
                if part is not None:
                    raise ValueError(f"{name} was given without the data that it belongs to.")
            return
        if self.coding:
            data, y = self._split_table(data, y)
        if not len(data):
            raise ValueError("The data has no rows.")
        if show is not None:
            require_listing(self.inner, "show")
            show = _shown_columns(data, show)
        for name, part in {"y": y, "show": show, "row_numbers": row_numbers}.items():
            if part is not None and len(part) != len(data):
                raise ValueError(f"The data has {len(data)} rows but {name} has {len(part)}.")
        self.n_rows = len(data) if n_rows is None else n_rows
        params.Allowed(
            f"a count of at least the {len(data):,} rows given", lambda n: n >= len(data)
        ).check("n_rows", self.n_rows)
        self._sample(data, y)
        self.shown = pd.DataFrame() if show is None else show.iloc[self.places]
        numbers = np.arange(1, len(data) + 1) if row_numbers is None else np.asarray(row_numbers)
        self.row_numbers = numbers[self.places]

    def _sample(self, data: Any, y: Any) -> None:
        most = min(self._count_affordable_rows(), len(data))
        # A filter's rows may be the samples of a signal, which cannot be drawn apart.
        self.places = np.arange(most) if hasattr(self.inner, "n_taps") else sample(len(data), most)
        if y is not None and self.coding and self.model.target_names_:
            if (is_known := has_target(y.iloc[self.places])).any():
                self.places = self.places[is_known]
                self.targets = self.model.encode_targets(y.iloc[self.places])
                self.targets = self._in_target_units(self.targets)
        elif y is not None and self.coding:
            self.targets = y.iloc[self.places, 0].to_numpy()
        elif y is not None:
            self.targets = np.asarray(_take(y, self.places))
        self._y = None if y is None else _take(y, self.places)
        self.data = self._used_columns(_take(data, self.places))
        self.rows = self.data if self.model is self.inner else self.model.encode(self.data)

    def _used_columns(self, data: Any) -> Any:
        """Drop what the model does not read, here, so that no part of a page can show it."""
        if self.coding:
            names = self.model.input_names_
        elif hasattr(data, "columns") and hasattr(self.model, "feature_names_in_"):
            names = self.feature_names
        else:
            return data
        frame = columns.as_frame(data)
        return frame.iloc[:, columns.find(names, list(frame.columns))].set_axis(names, axis=1)

    def cells(self, most: int) -> Any:
        """Return the sample as it was given: the shown columns, ``most`` inputs, and targets."""
        parts = [self.shown]
        if not isinstance(self.model, PictureModel):
            parts.append(columns.as_frame(self.data).iloc[:, :most])
        if self.coding and self._y is not None:
            parts.append(self._y.iloc[:, :most])
        elif np.ndim(self.targets) == 1:
            parts.append(pd.DataFrame({"target": self.targets}))
        frame = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        return frame.loc[:, ~frame.columns.duplicated()].reindex(range(len(self.places)))

    def _in_target_units(self, values: Any) -> Any:
        offset = self.model.target_offset_ if self.coding else 0
        return values + offset if offset else values

    def predict(self) -> Array:
        """Return the bare model's answers for the sample, in the units of ``targets``."""
        return self._in_target_units(np.asarray(self.inner.predict(self.rows)))

    def _split_table(self, data: Any, y: Any) -> tuple[Any, Any]:
        frame, names = self.model.read(data), self.model.target_names_
        if not names:
            return frame, split_targets(frame, y)[1]
        if y is None and columns.among_names(names, list(frame.columns)) != names:
            return frame, None
        return frame, self.model.read_targets(frame, y)

    def _count_affordable_rows(self) -> int:
        held = ("rows_", "patterns_", "keys_", "parameters_", "weights_")
        size = max(np.size(vars(self.inner).get(name, 0)) for name in held)
        most = min(_MOST_CELLS // self.inner.n_features_in_, _MOST_MULTIPLICATIONS // max(size, 1))
        return min(max(most, _LEAST_ROWS), _MOST_ROWS)

    @property
    def is_sampled(self) -> bool:
        """Whether the page leaves some of the rows out."""
        return self.data is not None and len(self.places) < self.n_rows

    def name_rows(self, noun: str = "row", most: int = _MOST_ROWS) -> str:
        """Return such as "344 rows", or "100,000 of the 1,000,000 rows"."""
        n_used, whole = min(len(self.places), most), counted(self.n_rows, noun)
        return whole if n_used == self.n_rows else f"{n_used:,} of the {whole}"

    @property
    def picture_shape(self) -> tuple[int, ...] | None:
        """The shape of a row as a picture, if it is one or is likely to be."""
        if self.view.picture_shape:
            return self.view.picture_shape
        side = math.isqrt(self.inner.n_features_in_)
        is_square = side >= 8 and side**2 == self.inner.n_features_in_
        is_plain = not self.coding or self.coding.numbers == self.feature_names
        return (side, side) if is_square and is_plain else None

    def in_units(self, rows: Array) -> Any:
        """Return coded rows as a frame in the table's units, with each category as a share."""
        if self.coding:
            return self.coding.decode(rows, keep_shares=True)
        if isinstance(self.model, PictureModel):
            rows = self.model.decode(rows).reshape(len(rows), -1)
        return pd.DataFrame(np.asarray(rows, np.float64), columns=self.feature_names)

    def measurements(self) -> Any:
        """Return the sample as `in_units` would, but exact and with the gaps in its numbers.

        A row with a gap in a text has none of the categories, so a mean is a share of all rows.
        """
        if not self.coding:
            return self.in_units(np.asarray(self.rows))
        frame = self.in_units(self.coding.encode(self.data, keep_gaps=True)).fillna(0)
        places = columns.find(self.coding.numbers, list(self.data.columns))
        frame.iloc[:, : len(places)] = as_numbers(self.data.iloc[:, places])
        return frame
