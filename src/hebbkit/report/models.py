"""The report on a fitted model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from hebbkit._core.model import Model
from hebbkit._data.device_matrix import takes_tensors
from hebbkit._view import ModelView
from hebbkit.report.odd_rows import odd_row_parts
from hebbkit.report.page import Notes, Report, Section, SettingsTable
from hebbkit.report.pictures import picture_parts
from hebbkit.report.profiles import profile_parts
from hebbkit.report.sample import Sample
from hebbkit.report.scores import score_parts
from hebbkit.report.stories import story_parts
from hebbkit.report.unit_map import unit_map
from hebbkit.tables.wrapper import counted

_MOST_NOTES = 40


@takes_tensors
def model_report(
    model: Model[Any],
    data: Any = None,
    y: Any = None,
    *,
    title: str | None = None,
    read: Sequence[str] = (),
    scores: Mapping[str, object] | None = None,
    is_training: bool = False,
    show: Any = None,
    row_numbers: ArrayLike | None = None,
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

    Returns
    -------
    Report
        It shows in a notebook, and ``save`` writes it.

    Notes
    -----
    Without data, the page shows what the model holds. ``scores`` come first, and are not measured
    again. Rows can be read from a map's lists, a memory's stored patterns, the steps of a trace,
    and the dots on a plane of one or two inputs.

    Every page lists the settings, and draws the learning curve if there is one. The rest depends on
    the model:

    - A classifier has its accuracy and balanced accuracy, confusion, decision regions and weights.
    - A regressor or filter has R² and its errors, predicted against true values, and weights.
    - A map has its quantization and topographic error, a map to explore, component planes and the
      U-matrix.
    - A quantizer, gas or ART network has its clusters in use, quantization error, profiles and
      prototypes.
    - A memory has its recall at four levels of noise, and stored, damaged and recalled patterns.
    - A Hebbian layer has the variance that it explains, and its weights.
    - A Boltzmann machine or RBM has its log-likelihood, energy or reconstruction error, and
      weights.

    A classifier's page gives the commonest class's share, and from six classes the commonest
    mistakes. A map's page adds curves, stars and the tree of units from three inputs, and the
    evidence for ``n_clusters="auto"``. It has odd rows only if the map can explain them. A
    cluster's sentence names up to three columns, and a category's share is of all the cluster's
    rows, gaps included.

    Point at a map's unit to read its values, and select it with a click, a tap or the arrow keys.
    To add or remove units, drag, click with Shift or Ctrl, tick "select several", or press Space or
    Shift and an arrow. "none" and Escape clear the selection. Each cluster or class has a button
    that selects it. "Only outliers" narrows the list to odd rows, and the 15 oddest have a section
    of their own, with the reasons.

    A map lists 200 rows at a time. "Save as CSV" adds each row's number, unit and cluster and each
    outlier's reason, and puts an apostrophe before text that a spreadsheet would run. If the page
    holds only some rows, the file's name ends in ``-sample.csv``. To place every row of a larger
    table, use ``hebbkit predict``.

    These limits bound a page's size and time, and the page says where one applies:

    - A fixed random sample of 100,000 rows is scored and counted, or fewer for a wide table or a
      large model. Of sparse rows, only that sample is made dense.
    - A map lists all of the sample, with the first 100 inputs. Of a table of over 1,000,000 cells
      it lists 100,000 cells.
    - A map is coloured by the columns that vary most, up to 200,000 values over all units.
    - The 20 largest clusters are described, by the 40 columns that part them best.
    - At most 100 stored patterns are recalled.

    Examples
    --------
    >>> from hebbkit import KNNClassifier
    >>> X, y = [[0], [1], [8], [9]], ["low", "low", "high", "high"]
    >>> report = model_report(KNNClassifier(1).fit(X, y), X, y, is_training=True)
    >>> "On 4 training rows" in report.html
    True
    """
    sample = Sample(model, data, y, show=show, row_numbers=row_numbers, n_rows=n_rows)
    sections = _sections(sample, read, scores, is_training)
    name, sizes = sample.view.name, sizes_of(sample.view)
    return Report.of(title or name, " · ".join([name, *sizes] if title else sizes), sections)


def model_sections(
    model: Model[Any],
    data: Any = None,
    y: Any = None,
    *,
    show: Any = None,
    row_numbers: ArrayLike | None = None,
    n_rows: int | None = None,
) -> dict[str, Section]:
    """Return the sections of `model_report` by title, for a page of your own.

    Returns
    -------
    dict from a title to a `Section`
        In the page's order. A section that does not apply has no parts.
    """
    sample = Sample(model, data, y, show=show, row_numbers=row_numbers, n_rows=n_rows)
    return {section.title: section for section in _sections(sample, (), {}, False)}


def _sections(
    sample: Sample, read: Sequence[str], scores: Mapping[str, object] | None, is_training: bool
) -> list[Section]:
    return [
        Section("What was read", _reading(sample, read)),
        Section("Summary", story_parts(sample)),
        Section("Scores", score_parts(sample, scores, is_training)),
        Section("Map", [unit_map(sample)] if sample.view.is_map else []),
        Section("Clusters", profile_parts(sample)),
        Section("Odd rows", odd_row_parts(sample)),
        Section("Pictures", picture_parts(sample)),
        Section("Settings", [settings(sample.view.model)]),
    ]


def sizes_of(view: ModelView) -> list[str]:
    """Return a phrase for each of the model's sizes."""
    model = view.model
    sizes = [counted(model.n_features_in_, "input")]
    if view.is_map:
        grid = "hexagonal" if model.lattice_.is_hexagonal else "rectangular"
        sizes.append("{} by {} units on a {} grid".format(*model.shape_, grid))
    elif view.traits.weights == "layers":
        widths = [model.n_features_in_, *map(len, view.layers)]
        sizes.append("layers of " + ", ".join(map(str, widths)))
    elif view.traits.weights == "filters":
        sizes.append(", ".join(str(len(layer)) for layer in view.layers) + " filters")
    elif (stored := view.stored_rows) is not None:
        sizes.append(counted(len(stored), "stored row"))
    elif not view.is_memory and view.layers:
        sizes.append(counted(len(view.layers[0]), "unit"))
    if len(view.classes):
        sizes.append(f"{len(view.classes):,} classes")
    if len(view.history):
        sizes.append(counted(len(view.history), "epoch"))
    return sizes


def settings(model: Model[Any]) -> SettingsTable:
    """Return every parameter, and which of them are not at their defaults."""
    defaults = inspect.signature(type(model)).parameters
    values = {name: _written(getattr(model, name)) for name in defaults}
    chosen = [name for name in values if values[name] != _written(defaults[name].default)]
    return SettingsTable(values, chosen)


def _written(value: Any) -> str:
    if hasattr(value, "shape") and value.shape:
        return f"array of shape {value.shape}"
    return str(getattr(value, "__name__", value))


def _reading(sample: Sample, read: Sequence[str]) -> list[Notes]:
    lines = list(dict.fromkeys([*read, *sample.view.notes]))
    if len(lines) > _MOST_NOTES:
        lines[_MOST_NOTES:] = [f"And {counted(len(lines) - _MOST_NOTES, 'more note')}."]
    if targets := sample.view.targets:
        lines.append(f"The model predicts {', '.join(map(repr, targets[:_MOST_NOTES]))}.")
    if sample.data is None:
        lines.append("No data was given, so this page shows only what the model holds.")
    else:
        lines.append(f"This page is based on {sample.name_rows()}.")
    return [Notes(lines)]
