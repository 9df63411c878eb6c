"""The first rows of a stream, kept until there are enough to show scales and categories."""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hebbkit._data.checks import check_sample_weight
from hebbkit.tables import columns
from hebbkit.tables.notes import Note
from hebbkit.tables.preparation import Preparation
from hebbkit.tables.reading import Reading
from hebbkit.tables.selection import LEAST_ROWS_TO_JUDGE, REASONS
from hebbkit.tables.targets import are_names, split_targets
from hebbkit.tables.words import savable

WARMUP_ROWS = 256


class Warmup(NamedTuple):
    """The arguments of one call of ``fit`` that holds all rows so far."""

    frame: Any
    #: The names of the targets in ``frame``, a frame of targets, or None.
    y: Any
    fit_params: dict[str, Any]
    #: The columns that enough rows have shown to be identifiers.
    left_out: list[str]

    @classmethod
    def start(cls, X: Any, y: Any, fit_params: dict[str, Any]) -> "Warmup":
        """Take the arguments of the first call."""
        frame = columns.as_frame(X)
        targets = split_targets(frame, y)[1]
        is_named = are_names(y, list(frame.columns), len(frame))
        return cls(frame, list(targets.columns) if is_named else targets, fit_params, [])

    def joined(
        self, preparation: Preparation, X: Any, y: Any, fit_params: dict[str, Any]
    ) -> "Warmup":
        """Add the arguments of a later call. Both parts are read, so that their units agree."""
        frame, kept = preparation.read(X), self._replace(frame=preparation.read(self.frame))
        if (targets := preparation.read_targets(frame, y)) is not None:
            kept = kept._with_targets(preparation.read_targets(kept.frame, kept.y))
        return kept._extended(frame, targets, fit_params)

    def _with_targets(self, targets: Any) -> "Warmup":
        """Put a frame of targets where these rows keep theirs."""
        if not isinstance(self.y, list):
            return self._replace(y=targets)
        frame = self.frame.assign(**{name: column.array for name, column in targets.items()})
        return self._replace(frame=_with_units(frame, targets))

    def _extended(self, frame: Any, targets: Any, fit_params: dict[str, Any]) -> "Warmup":
        names = columns.among_names(self.frame.columns, list(frame.columns))
        frame, y = frame.iloc[:, columns.find(names, list(frame.columns))], self.y
        frame = Reading.renamed(frame, names)
        if targets is not None:
            frame = self._replace(frame=frame)._with_targets(targets).frame
        if isinstance(y, pd.DataFrame):
            y = _stacked(y, targets) if targets is not None else None
        options = self.fit_params | fit_params
        if options.get("sample_weight") is not None or "sample_weight" in self.fit_params:
            parts = (self.frame, self.fit_params), (frame, fit_params)
            options["sample_weight"] = np.concatenate([_weights(*part) for part in parts])
        return Warmup(_stacked(self.frame, frame), y, options, self.left_out)

    def judged(self, notes: list[Note], preparation: Preparation) -> "Warmup":
        """Keep only the cells that a later call may use: not those of dropped columns.

        Identifiers are among those once ``fit`` has seen enough rows to tell.
        """
        is_sure = len(self.frame) >= LEAST_ROWS_TO_JUDGE
        found = [note.columns[0] for note in notes if is_sure and note.kind == "identifier"]
        useless = [note.columns[0] for note in notes if note.kind in REASONS]
        used = preparation.input_names + preparation.reader.target_names
        unused = set(self.frame.columns) - ({*used, *useless} - {*found})
        frame = self.frame.assign(**dict.fromkeys(unused))
        return self._replace(frame=frame, left_out=self.left_out + found)

    def to_state(self) -> dict[str, Any]:
        """Return the fields, as a model file can hold them."""
        y = _frame_to_state(self.y) if isinstance(self.y, pd.DataFrame) else self.y
        options = {name: np.array(value) for name, value in self.fit_params.items()}
        return Warmup(_frame_to_state(self.frame), y, options, self.left_out)._asdict()

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Warmup":
        """Undo `to_state`."""
        y = _frame_from_state(state["y"]) if isinstance(state["y"], dict) else state["y"]
        return cls(_frame_from_state(state["frame"]), y, state["fit_params"], state["left_out"])


def _weights(frame: Any, fit_params: Mapping[str, Any]) -> Any:
    weights = check_sample_weight(frame, fit_params.get("sample_weight"))
    return np.ones(len(frame)) if weights is None else weights


def _stacked(first: Any, second: Any) -> Any:
    both = pd.concat([first.astype(object), second.astype(object)], ignore_index=True)
    both = both.infer_objects().astype(dict.fromkeys(_categorical(first), "category"))
    return _with_units(Reading.of(first).attach(both), second)


def _with_units(frame: Any, other: Any) -> Any:
    """Make a frame also state the units that another does."""
    own = Reading.of(frame)
    return dataclasses.replace(own, units=Reading.of(other).units | own.units).attach(frame)


def _categorical(frame: Any) -> list[str]:
    return list(frame.select_dtypes("category"))


def _frame_to_state(frame: Any) -> dict[str, Any]:
    cells = {
        name: savable(column.to_numpy(object, na_value=None)) for name, column in frame.items()
    }
    reading = Reading.of(frame).to_state()
    return {"cells": cells, "categorical": _categorical(frame), "reading": reading}


def _frame_from_state(state: Mapping[str, Any]) -> Any:
    kinds = dict.fromkeys(state["categorical"], "category")
    frame = pd.DataFrame(state["cells"]).infer_objects().astype(kinds)
    return Reading.from_state(state["reading"]).attach(frame)
