"""Puts new tables and pictures to a saved model, whether or not it has a wrapper."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hebbkit import io
from hebbkit._base import params
from hebbkit._engine.arrays import Array
from hebbkit.cli._options import LayoutFlags
from hebbkit.io.model_file import read_model
from hebbkit.tables import PictureModel, TableModel, columns
from hebbkit.tables.coding import MOST_CATEGORIES, as_numbers
from hebbkit.tables.wrapper import Wrapper, counted

_CHUNK_ROWS, _CHUNK_CELLS = 100_000, 10_000_000
_MOST_WORDS_KEPT = 100


def usual_chunk_rows(width: int) -> int:
    """Return how many rows of this width to hold at a time."""
    return max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // width))


class Saved:
    """A model file, opened for one command."""

    def __init__(self, path: Path, jobs: int | None = None) -> None:
        self.model: Any
        self.model, progress = read_model(path)
        self._checkpoint = path if progress is not None else None
        self.inner = self.model.model_ if isinstance(self.model, Wrapper) else self.model
        self.name = type(self.inner).__name__
        params.N_JOBS.check("--jobs", jobs)
        if "n_jobs" in self.inner.get_params(deep=False):
            self.inner.n_jobs = jobs
        self._unknown: dict[str, set[str]] = {}

    @property
    def chunk_rows(self) -> int:
        """How many rows to answer at a time."""
        return usual_chunk_rows(int(self.inner.n_features_in_))

    def _refuse_checkpoint(self) -> None:
        if self._checkpoint:
            raise ValueError(
                f"{self._checkpoint} is a checkpoint, which does not say how its input was scaled. "
                "Use the file from 'fit -o', or from hebbkit.save."
            )

    def open_table(self, source: str, layout: LayoutFlags) -> tuple[Any, dict[str, list[str]]]:
        """Return a table, and the keywords that make it read each column as the model did."""
        self._refuse_checkpoint()
        if isinstance(self.model, PictureModel):
            raise ValueError(f"This {self.name} was fitted on pictures, and {source} holds none.")
        table = io.open_table(source, io.Layout(**layout))
        used = set(self.places(table))
        spare = [name for place, name in enumerate(table.names) if place not in used]
        if not isinstance(self.model, TableModel):
            return table, {"spare_columns": spare}
        own, known = table.names, self._names(table)
        coding = self.model.coding_
        texts, numbers = (columns.find(names, known) for names in (coding.texts, coding.numbers))
        return table, {
            "text_columns": [own[place] for place in texts],
            "number_columns": [own[place] for place in numbers],
            "spare_columns": spare,
        }

    def _names(self, table: Any) -> list[str]:
        if isinstance(self.model, TableModel) and not table.has_header:
            return self.model.names_by_position(len(table.names))
        return table.names

    def inputs(self, table: Any, frame: Any) -> Any:
        """Return rows of a table as the model takes them."""
        frame = frame.set_axis(self._names(table), axis=1)
        if isinstance(self.model, TableModel):
            for name, words in self.model.coding_.unknown_words(frame).items():
                if len(seen := self._unknown.setdefault(name, set())) < _MOST_WORDS_KEPT:
                    seen.update(words[:_MOST_WORDS_KEPT])
            return frame
        used = frame.iloc[:, self.places(table)]
        return self._as_fitted(as_numbers(used))

    def places(self, table: Any) -> list[int]:
        """Return where a table has each of the model's inputs."""
        if isinstance(self.model, TableModel):
            return columns.find(self.model.input_names_, self._names(table))
        if table.has_header and hasattr(self.model, "feature_names_in_"):
            return columns.find(self.model.feature_names_in_, table.names)
        if len(table.names) != self.model.n_features_in_:
            raise ValueError(
                f"This {self.name} takes {counted(self.model.n_features_in_, 'column')} by "
                f"position, but the table has {len(table.names)}."
            )
        return list(range(len(table.names)))

    def _as_fitted(self, rows: Array) -> Any:
        names = getattr(self.model, "feature_names_in_", None)
        return rows if names is None else pd.DataFrame(rows, columns=names)

    def for_pictures(self, pixels: Array) -> Any:
        """Return a model that takes pictures like these."""
        self._refuse_checkpoint()
        if isinstance(self.model, TableModel):
            raise ValueError(f"This {self.name} was fitted on a table, not on pictures.")
        if isinstance(self.model, PictureModel):
            return self.model
        return PictureModel.around(self.model, pixels.shape[1:])

    def notes(self) -> Iterator[str]:
        """Yield a sentence for each column that had words without a category."""
        for name, words in self._unknown.items():
            coding = self.model.coding_
            is_full = len(coding.categories[coding.texts.index(name)]) == MOST_CATEGORIES
            yield (
                f"Column {name!r} has {'rare or ' * is_full}unknown categories, which count as "
                f"none of the known ones: {columns.listed(sorted(words))}."
            )


def as_columns(answers: Any, names: list[str]) -> Any:
    """Return answers as ``prediction``, or several as ``prediction_`` and a name or number."""
    frame = pd.DataFrame(answers).reset_index(drop=True)
    if frame.shape[1] == 1:
        return frame.set_axis(["prediction"], axis=1)
    if not isinstance(answers, pd.DataFrame):
        frame.columns = names if len(names) == frame.shape[1] else np.arange(frame.shape[1]) + 1
    return frame.add_prefix("prediction_")


class _Collected:
    """Keeps the added columns, or the whole rows if there are none."""

    def __init__(self) -> None:
        self.frames: list[Any] = []

    def write(self, frame: Any, beside: Any = None) -> None:
        self.frames.append(frame if frame.shape[1] else beside.frame)


@contextlib.contextmanager
def answer_writer(output: Path | None, like: Any, result: dict[str, Any] | None) -> Iterator[Any]:
    """Yield a table writer. With no file to write, a JSON ``result`` gets the columns instead."""
    if output or result is None:
        with io.table_writer(output, like=like) as writer:
            yield writer
        return
    yield (collected := _Collected())
    frame = pd.concat(collected.frames).astype(object)
    result["columns"] = frame.where(frame.notna(), None).to_dict("list")
