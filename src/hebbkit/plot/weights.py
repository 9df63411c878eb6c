"""A model's weights, as images and as Hinton diagrams."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection

from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit.plot import patterns, style
from hebbkit.plot.subject import Subject

_MOST_TILES, _MOST_CAPTIONS, _MOST_SQUARES_A_SIDE, _MOST_CELLS_A_SIDE = 400, 60, 64, 1000
# Fewer features than this are hardly a picture, even if their number is a square.
_LEAST_PIXELS = 25


def by_unit(subject: Subject, weights: Any, layer: int = 0) -> Array:
    """Return one layer of weights with a row for each unit. Leading axes, such as steps, stay."""
    layers = weights if isinstance(weights, list) else [weights]
    if not -len(layers) <= layer < len(layers):
        raise ValueError(f"layer is {layer}, but {subject.kind} has {len(layers)}, from 0.")
    matrix = np.asarray(layers[layer])
    return matrix.swapaxes(-1, -2) if subject.kind == "BAM" else matrix


def picture_shape(subject: Subject, width: int) -> Sequence[int] | None:
    """Return the shape of the picture that so many weights form, if they seem to form one."""
    if subject.picture_shape and math.prod(subject.picture_shape) == width:
        return subject.picture_shape
    is_pixels = width >= _LEAST_PIXELS and not getattr(subject.coding, "texts", ())
    return patterns.square_shape(width) if is_pixels else None


def _weights(subject: Subject, layer: int = 0) -> Array:
    for name in ("layer_weights_", "weights_", "patterns_"):
        if (weights := getattr(subject.model, name, None)) is not None:
            return by_unit(subject, weights, layer)
    raise ValueError(f"{subject.kind} has no weights to draw.")


def _unit_names(subject: Subject, count: int) -> list[Any] | None:
    """Return the class or the target that each unit stands for, if they do."""
    model = subject.model
    if hasattr(model, "prototype_labels_"):
        return list(model.prototype_labels_)
    if hasattr(model, "lattice_") or hasattr(model, "boxes_"):
        return None
    names = list(getattr(model, "classes_", getattr(subject.wrapper, "target_names_", ())))
    if len(names) == 2 and count == 1:
        return names[1:]
    return names if len(names) == count else None


def _is_last_layer(subject: Subject, layer: int) -> bool:
    sizes = getattr(subject.model, "layer_sizes_", (0, 0))
    return layer % (len(sizes) - 1) == len(sizes) - 2


def weight_images(
    model: Any, shape: Sequence[int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw each unit of the first layer as a picture of its weights.

    Prototypes look like the data, and a map's lie as on its grid. Other weights are blue above
    zero and red below. ``shape`` is (height, width) or (height, width, 3); by default that of a
    `PictureModel`, or a square. Features that form no picture give one image, with a row a unit.
    """
    subject = Subject(model)
    is_signed = (weights := subject.prototypes) is None
    if weights is None:
        weights = _weights(subject)
        is_signed = weights.dtype != bool and hasattr(subject.model, "weights_")
    names = _unit_names(subject, len(weights)) if _is_last_layer(subject, 0) else None
    ax, width = style.axes_or_new(ax), weights.shape[1]
    if shape is None and (shape := picture_shape(subject, width)) is None:
        _draw_matrix(ax, subject, weights, names, is_signed)
        return ax

    units = arrange(ax, subject, len(weights), shape)
    shown = weights[np.concatenate(units)]
    if is_signed:
        pictures = patterns.as_pictures(shown, shape)
        scale = ScalarMappable(style.scale_of(pictures, is_signed=True), style.DIVERGING)
    else:
        shown = subject.wrapper.decode(shown) if subject.picture_shape else subject.in_units(shown)
        scale = patterns.shading([pictures := patterns.as_pictures(shown, shape)])
    tiles = np.split(patterns.paint(pictures, scale), np.cumsum([len(row) for row in units])[:-1])
    has_captions = names is not None and len(shown) <= _MOST_CAPTIONS
    corners = patterns.draw_mosaic(ax, tiles, 0.25 * has_captions)
    if names is not None and has_captions:
        room = np.ptp(corners[0], axis=0) * style.points_per_unit(ax, *corners.max(axis=(0, 1)))
        size = float(np.clip(0.2 * room[1], style.SMALLEST_FONT, 10))
        look: dict[str, Any] = {"ha": "center", "va": "top", "size": size, "parse_math": False}
        for tile, name in zip(corners, names, strict=False):
            caption = style.short(name, max(3, int(room[0] / (style.LETTER_WIDTH * size))))
            ax.text(tile[:, 0].mean(), tile[2, 1] + 0.05 * np.ptp(tile[:, 1]), caption, **look)
    if pictures.ndim == 3:
        style.colour_bar(ax, scale, "weight" if is_signed else "value", pictures)
    part = f": {len(shown):,} of {len(weights):,} units" * (len(shown) < len(weights))
    style.name_axes(ax, title=("Weights" if is_signed else "Prototypes") + part)
    return ax


def arrange(ax: Axes, subject: Subject, count: int, shape: Sequence[int]) -> list[Array]:
    """Return the units to draw, in rows that fill the axes."""
    most = int(np.clip(500_000 // math.prod(shape), 16, _MOST_TILES))
    if hasattr(subject.model, "lattice_") and min(subject.model.shape_) > 1:
        stride = math.ceil(math.sqrt(count / most))
        return list(np.arange(count).reshape(subject.model.shape_)[::stride, ::stride])
    count = min(count, most)
    n_across = max(
        range(1, count + 1),
        key=lambda n: style.points_per_unit(ax, n * shape[1], math.ceil(count / n) * shape[0]),
    )
    return np.split(np.arange(count), range(n_across, count, n_across))


def _draw_matrix(
    ax: Axes, subject: Subject, weights: Array, names: list[Any] | None, is_signed: bool
) -> None:
    height, width = weights.shape
    down, across = (style.spread(length, _MOST_CELLS_A_SIDE) for length in weights.shape)
    shown = weights[np.ix_(down, across)].astype(np.float64)
    image = ax.imshow(
        shown,
        cmap=style.DIVERGING if is_signed else style.SEQUENTIAL,
        norm=style.scale_of(shown, is_signed=is_signed),
        aspect="auto",
        interpolation="nearest",
        extent=(-0.5, width - 0.5, height - 0.5, -0.5),
    )
    style.name_ticks(ax, "x", subject.names if width == len(subject.names) else range(width))
    style.name_ticks(ax, "y", names or range(height))
    scaled = ", on scaled columns" * (getattr(subject.coding, "form", "raw") not in ("raw", "bits"))
    style.colour_bar(ax, image, ("weight" if is_signed else "value") + scaled, shown)
    style.name_axes(ax, y="" if names else "unit", title="Weights" if is_signed else "Prototypes")


def hinton(model: Any, *, layer: int = 0, ax: Axes | None = None) -> Axes:
    """Draw each weight as a square whose area is its size: filled if positive, hollow if negative.

    ``model`` may also be a matrix or a dataframe. Rows are units and columns are their inputs. Of
    a large matrix the first 64 of each are drawn. ``layer`` counts from the inputs.
    """
    rows = columns = None
    if isinstance(model, Model):
        matrix = _weights(subject := Subject(model), layer)
        if layer == 0 and matrix.shape[1] == len(subject.names):
            columns = subject.names
        if "Hopfield" in subject.kind and matrix.shape[0] == matrix.shape[1]:
            rows = columns
        elif _is_last_layer(subject, layer):
            rows = _unit_names(subject, len(matrix))
    else:
        matrix = np.atleast_2d(np.asarray(model, np.float64))
        if hasattr(model, "columns"):
            rows, columns = list(getattr(model, "index", ())), list(model.columns)
    if matrix.ndim != 2 or not matrix.size:
        raise ValueError(f"A Hinton diagram needs a matrix, not an array of shape {matrix.shape}.")
    shown = matrix[:_MOST_SQUARES_A_SIDE, :_MOST_SQUARES_A_SIDE].astype(np.float64)
    shown[~np.isfinite(shown)] = 0
    ax, (height, width), largest = style.axes_or_new(ax), shown.shape, np.abs(shown).max()
    line_width = float(np.clip(style.points_per_unit(ax, width, height) / 14, 0.4, 1.5))
    for sign, face, edge in ((1, style.BLUE, "none"), (-1, "white", style.RED)):
        places = np.argwhere(sign * shown > 0)
        halves = 0.45 * np.sqrt(np.abs(shown[*places.T]) / (largest or 1))
        outline = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * halves[:, None, None]
        squares: Any = places[:, None, ::-1] + outline
        is_large = shown.size > style.MOST_VECTOR_MARKS
        drawn = PolyCollection(squares, fc=face, ec=edge, lw=line_width, rasterized=is_large)
        ax.add_collection(drawn, autolim=False)
    ax.set(xlim=(-0.5, width - 0.5), ylim=(height - 0.5, -0.5), aspect="equal")
    style.name_ticks(ax, "x", (columns or range(width))[:width])
    style.name_ticks(ax, "y", (rows or range(height))[:height])
    title = f"Weights up to {style.number(largest)}: filled above 0, hollow below"
    if shown.shape != matrix.shape:
        title += "\nthe first {} x {} of {:,} x {:,}".format(*shown.shape, *matrix.shape)
    style.name_axes(ax, y="" if rows else "unit", title=title)
    return ax
