"""The report on a fitted model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hebbkit.report.page import Notes, Report, Section, Settings
from hebbkit.report.pictures import picture_parts
from hebbkit.report.profiles import profile_parts
from hebbkit.report.scores import score_parts
from hebbkit.report.subject import Subject
from hebbkit.report.unit_map import unit_map
from hebbkit.tables.wrapper import counted

_MOST_NOTES = 40


def model_report(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    title: str | None = None,
    read: Sequence[str] = (),
    scores: Mapping[str, Any] | None = None,
    is_training: bool = False,
    show: Any = None,
    row_numbers: Any = None,
    n_rows: int | None = None,
) -> Report:
    """Return a page about a fitted model: what it read, its scores, pictures and settings.

    Of the data, the page holds only the model's inputs, ``y``, and what ``show`` asks for. Its
    ``holds_rows`` says whether single rows can be read from it.

    Parameters
    ----------
    model : a fitted model, bare or in a `TableModel` or a `PictureModel`
    data, y : optional
        As the model's ``fit`` takes them. A table that holds its targets needs no ``y``. For a
        model that learns without targets, ``y`` is labels to compare its clusters with.
    read : sentences on where the data came from
    scores : dict from a name to a number, such as a held-out score
    is_training : bool
        Whether the model was fitted on ``data``. The page says so above the scores.
    show : a name or a list of names, or a table with a row for each row of ``data``
        More columns for the rows that a map lists, such as an identifier.
    row_numbers : array with a number for each row of ``data``
        Where the rows stand in their file. By default they are numbered from 1.
    n_rows : int
        How many rows there are in all, if ``data`` is only some of them.

    Examples
    --------
    >>> from hebbkit import KNNClassifier
    >>> X, y = [[0], [1], [8], [9]], ["low", "low", "high", "high"]
    >>> report = model_report(KNNClassifier(1).fit(X, y), X, y, is_training=True)
    >>> "On 4 training rows" in report.html
    True
    """
    subject = Subject(model, data, y, show=show, row_numbers=row_numbers, n_rows=n_rows)
    sections = _sections(subject, read, scores, is_training)
    name, summary = type(subject.inner).__name__, summarise(subject.inner)
    return Report.of(title or name, summary if title else summary.partition(" · ")[2], sections)


def model_sections(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    show: Any = None,
    row_numbers: Any = None,
    n_rows: int | None = None,
) -> dict[str, Section]:
    """Return the sections of `model_report` by title, for a page of your own."""
    subject = Subject(model, data, y, show=show, row_numbers=row_numbers, n_rows=n_rows)
    return {section.title: section for section in _sections(subject, (), {}, False)}


def _sections(
    subject: Subject, read: Sequence[str], scores: Any, is_training: bool
) -> list[Section]:
    model, predicted = subject.inner, None
    if subject.rows is not None and hasattr(model, "predict") and not hasattr(model, "recall"):
        predicted = subject.predict()
    return [
        Section("What was read", _reading(subject, read)),
        Section("Scores", score_parts(subject, predicted, scores, is_training)),
        Section("Map", [unit_map(subject)] if hasattr(model, "lattice_") else []),
        Section("Clusters", profile_parts(subject, predicted)),
        Section("Pictures", picture_parts(subject, predicted)),
        Section("Settings", [settings(model)]),
    ]


def summarise(model: Any) -> str:
    """Return the model's class and size in a line."""
    sizes = [counted(model.n_features_in_, "input")]
    if hasattr(model, "lattice_"):
        sizes.append("{} by {} units on a {} grid".format(*model.shape_, model.grid_))
    elif hasattr(model, "layer_sizes_"):
        sizes.append("layers of " + ", ".join(map(str, model.layer_sizes_)))
    elif hasattr(model, "rows_"):
        sizes.append(counted(len(model.rows_), "stored row"))
    elif not hasattr(model, "recall") and np.ndim(vars(model).get("weights_")) == 2:
        sizes.append(counted(len(model.weights_), "unit"))
    if hasattr(model, "classes_"):
        sizes.append(f"{len(model.classes_):,} classes")
    if n_epochs := len(getattr(model, "history_", ())):
        sizes.append(counted(n_epochs, "epoch"))
    return " · ".join([type(model).__name__, *sizes])


def settings(model: Any) -> Settings:
    """Return every parameter, and which of them are not at their defaults."""
    defaults = inspect.signature(type(model)).parameters
    values = {name: _written(getattr(model, name)) for name in defaults}
    chosen = [name for name in values if values[name] != _written(defaults[name].default)]
    return Settings(values, chosen)


def _written(value: Any) -> str:
    if hasattr(value, "shape") and value.shape:
        return f"array of shape {value.shape}"
    return str(getattr(value, "__name__", value))


def _reading(subject: Subject, read: Sequence[str]) -> list[Notes]:
    lines = list(dict.fromkeys([*read, *getattr(subject.model, "notes_", ())]))
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES:] = [f"And {counted(len(lines) - _MOST_NOTES, 'more note')}."]
    if targets := getattr(subject.model, "target_names_", None):
        lines.append(f"The model predicts {', '.join(map(repr, targets[:_MOST_NOTES]))}.")
    if subject.data is None:
        lines.append("No data was given, so this page shows only what the model holds.")
    else:
        lines.append(f"This page is based on {subject.name_rows()}.")
    return [Notes(lines)]
