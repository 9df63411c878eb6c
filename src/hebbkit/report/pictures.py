"""Chooses and draws the pictures that suit a model."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import is_classifier, is_regressor

from hebbkit import plot
from hebbkit.memory import flip_bits
from hebbkit.report.page import Picture
from hebbkit.report.subject import Subject

USUAL, WIDE = (5.4, 4.2), (10.0, 3.4)
_MOST_CLASSES_OF_A_SMALL_PICTURE = 12
_MOST_SQUARES_A_SIDE = 40
# A memory forms its square matrix of weights on request.
_MOST_UNITS_OF_A_MATRIX = 1600
_N_CUES, _NOISE = 8, 0.15


def drawn(
    caption: str,
    draw: Callable[..., Any],
    *arguments: Any,
    size: tuple[float, float] = USUAL,
    narrow: tuple[float, float] | None = None,
) -> Picture:
    """Return what a function of `hebbkit.plot` draws, with a ``narrow`` one for phones if given."""
    figure = Figure(figsize=size, layout="constrained")
    with warnings.catch_warnings():
        # The page's own text shows any name that Matplotlib's font cannot.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        draw(*arguments, ax=figure.subplots())
        picture = Picture.of(figure, caption)
    if narrow is None:
        return picture
    return picture._replace(narrow_png=drawn(caption, draw, *arguments, size=narrow).png)


def picture_parts(subject: Subject, predicted: Any) -> list[Picture]:
    """Return every picture that says something of this model, the wide ones first."""
    model = subject.inner
    pictures = [*_answers(subject, predicted)]
    if hasattr(model, "lattice_"):
        pictures += _map(subject)
    else:
        pictures += [*_recall(subject), *_space(subject, predicted), *_weights(subject)]
    if len(getattr(model, "history_", ())) > 1:
        pictures.append(drawn("How learning went, epoch by epoch.", plot.learning_curve, model))
    return sorted(pictures, key=lambda picture: not picture.is_wide)


def _answers(subject: Subject, predicted: Any) -> Iterator[Picture]:
    if (true := subject.targets) is None:
        return
    if is_classifier(subject.inner) and predicted.ndim == 1:
        caption = "The rows of each class, by the class that was predicted. Mistakes are orange."
        if len(subject.inner.classes_) <= _MOST_CLASSES_OF_A_SMALL_PICTURE:
            yield drawn(caption, plot.confusion, true, predicted)
        else:
            yield drawn(caption, plot.confusion, true, predicted, size=(10, 7.5), narrow=(5.4, 5.2))
    elif is_regressor(subject.inner):
        caption = "Predicted against true values. On the dashed line they are equal."
        caption += " This is the first target." * (predicted.size > len(predicted))
        firsts = (part.reshape(len(true), -1)[:, 0] for part in (true, predicted))
        yield drawn(caption, plot.prediction_error, *firsts)


def _labels(subject: Subject) -> Any:
    return subject.targets if np.ndim(subject.targets) == 1 else None


def _map(subject: Subject) -> Iterator[Picture]:
    som = subject.model
    if subject.picture_shape:
        yield drawn("Each unit as a picture, in its place.", plot.weight_images, som, size=(10, 7))
    else:
        caption = "One map for each column. Columns that look alike vary together."
        count = len(subject.feature_names)
        size, narrow = (10, 3.2 if count <= 4 else 5.4), (4.6, np.clip(0.7 * count, 3.6, 10))
        yield drawn(caption, plot.component_planes, som, size=size, narrow=narrow)
    yield drawn("Bright ridges part groups of similar rows.", plot.u_matrix, som)
    if (labels := _labels(subject)) is not None:
        yield drawn("Where the labels lie on the map.", plot.label_map, som, subject.data, labels)


def _space(subject: Subject, predicted: Any) -> Iterator[Picture]:
    model = subject.inner
    # With more features, a dot is a projection, from which its row cannot be read.
    holds_rows = subject.data is not None and model.n_features_in_ <= 2
    if hasattr(model, "quantize"):
        caption = "The prototypes, among any rows."
        picture = drawn(caption, plot.gas_graph, subject.model, subject.data)
        yield picture._replace(holds_rows=holds_rows)
    elif (
        np.ndim(predicted) == 1
        and not (hasattr(model, "n_taps") or subject.picture_shape)
        and model.n_features_in_ <= _MOST_SQUARES_A_SIDE
    ):
        caption = "What the model predicts across a plane."
        if model.n_features_in_ > 2:
            caption += " Rows off the plane may show in another's region."
        labels = _labels(subject)
        picture = drawn(caption, plot.decision_regions, subject.model, subject.data, labels)
        yield picture._replace(holds_rows=holds_rows)


def _weights(subject: Subject) -> Iterator[Picture]:
    model = subject.inner
    if "weights_" not in dir(model):
        return
    if hasattr(model, "recall") and model.n_features_in_ > _MOST_UNITS_OF_A_MATRIX:
        return
    weights = model.weights_[0] if isinstance(model.weights_, list) else model.weights_
    caption = "The weights into each unit" + " of the first layer" * hasattr(model, "layer_sizes_")
    if subject.view.prototypes is not None:
        yield drawn("Each unit's prototype.", plot.weight_images, subject.model)
    elif subject.picture_shape or max(weights.shape) > _MOST_SQUARES_A_SIDE:
        yield drawn(caption + ".", plot.weight_images, subject.model)
    else:
        yield drawn(caption + ". A square's area is a weight's size.", plot.hinton, subject.model)


def _recall(subject: Subject) -> Iterator[Picture]:
    if not hasattr(subject.inner, "diagnose") or not len((probe := subject.inner._probe()).cues):
        return
    stored = probe.cues[:_N_CUES]
    if stored.dtype == bool:
        cues = flip_bits(stored, _NOISE, 0)
    else:
        cues = stored + np.random.default_rng(0).normal(0, _NOISE * stored.std(), stored.shape)
    rows = {"stored": stored, "damaged": cues}
    if (recalled := probe.answer(cues)[0]).shape == stored.shape:
        rows["recalled"] = recalled
    shape, width = subject.picture_shape, stored.shape[1]
    caption = f"Stored patterns, and cues with {_NOISE:.0%} noise."
    if shape is None or np.prod(shape) != width:
        side = int(np.ceil(np.sqrt(width)))
        shape, padding = (side, side), ((0, 0), (0, side**2 - width))
        rows = {name: np.pad(row, padding) for name, row in rows.items()}
        caption += " Each is folded into a square."
    elif subject.view.picture_shape:
        rows = {name: subject.model.decode(row) for name, row in rows.items()}
    picture = drawn(caption, plot.pattern_grid, rows, shape, size=WIDE, narrow=(5.4, 2.4))
    yield picture._replace(holds_rows=True)
