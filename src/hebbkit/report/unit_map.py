"""A self-organising map as shapes that answer to the pointer and the keyboard."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex
from numpy.typing import ArrayLike
from sklearn.base import is_classifier, is_regressor

from hebbkit._engine.arrays import Array
from hebbkit._view import ModelView
from hebbkit.plot import style
from hebbkit.plot.maps import Grid, patches
from hebbkit.report.page import as_text
from hebbkit.report.sample import Sample
from hebbkit.tables.wrapper import counted

# The distance between neighbours in the drawing, where whole numbers are then exact enough.
_PITCH = 100
_MOST_VALUES = 200_000
_MOST_LISTED_CELLS = 60_000
_MOST_LISTED_ROWS, _MOST_LISTED_COLUMNS = 25, 14
_MOST_MARKS = 60
# A smaller patch would vanish under its name, which its group has elsewhere.
_LEAST_MARKED_SHARE = 0.007


class UnitMap(NamedTuple):
    """The shapes for the template, and the ``data`` for the script."""

    view: str
    cells: list[str]
    borders: str
    marks: list[tuple[int, int, str]]
    mark_size: float
    caption: str
    data: dict[str, Any]

    @property
    def holds_rows(self) -> bool:
        """Whether rows of the data are listed."""
        return bool(self.data["members"])


def unit_map(sample: Sample) -> UnitMap:
    """Return the map of a `SOM`, a `SOMClassifier` or a `SOMRegressor`."""
    view = sample.view
    model, grid = view.model, Grid(view.given)
    lattice, n_units = model.lattice_, len(model.weights_)
    caption = "Point at a unit, click to keep it, or use the arrow keys."
    layers, (kind, groups, names) = [], _groups(view)
    if kind:
        # Each further round of the palette is paler.
        places = np.arange(len(names))
        colours = list(
            map(to_hex, style.colours(places, 0.5 ** (places // len(style.PALETTE) % 3)))
        )
        layers.append({"name": kind, "values": groups.tolist(), "names": names, "colours": colours})
    layers.append(_layer("U-matrix", model.u_matrix().ravel()))

    hits = view.unit_hits
    listing: dict[str, Any] = {"header": [], "members": [], "captions": []}
    if sample.rows is not None:
        winners = grid.units_of(sample.data)
        hits = np.bincount(winners + 1, minlength=n_units + 1)[1:]
        listing = _members(sample, winners, hits)
        caption += f" Hits count {sample.name_rows()}."
    elif hits is not None:
        caption += " Hits count the training rows."
    if hits is not None:
        layers.append(_layer("hits", hits))
    if is_regressor(model):
        targets = view.targets
        for place, outputs in enumerate(model.outputs_.T[:_MOST_LISTED_COLUMNS]):
            layers.append(_layer(f"predicted {targets[place] if targets else place + 1}", outputs))

    values = view.decode(model.weights_)
    varied = np.argsort(-model.weights_.var(axis=0), kind="stable")[: _MOST_VALUES // n_units + 1]
    layers += [_layer(values.columns[place], values.iloc[:, place]) for place in np.sort(varied)]
    if grid.note:
        caption += f" On this map, {grid.note}."
    if len(varied) < values.shape[1]:
        caption += f" These {len(varied)} of {values.shape[1]:,} columns vary most over the map."

    shapes = np.rint(_PITCH * grid.cells).astype(int)
    sides = _PITCH * grid.borders(groups).reshape(-1, 4)
    low, high = shapes.min(axis=(0, 1)) - _PITCH // 8, shapes.max(axis=(0, 1)) + _PITCH // 8
    ramp = [to_hex(colour) for colour in style.SEQUENTIAL(np.linspace(0, 1, 64))]
    start = 0 if hits is None else int(np.argmax(hits))
    return UnitMap(
        view=" ".join(map(str, (*low, *(high - low)))),
        cells=[" ".join(f"{x},{y}" for x, y in shape) for shape in shapes.tolist()],
        borders="".join("M{:.0f} {:.0f}L{:.0f} {:.0f}".format(*side) for side in sides),
        marks=_marks(grid, groups, names) if kind else [],
        mark_size=round(max(high - low) / 26),
        caption=caption,
        data={"layers": layers, "width": lattice.shape[1], "ramp": ramp, "start": start} | listing,
    )


def _groups(view: ModelView) -> tuple[str, Array, list[str]]:
    """Return what the units are grouped by, the group of each, and the groups' names."""
    if is_classifier(model := view.model):
        found, groups = np.unique(model.outputs_.argmax(axis=1), return_inverse=True)
        return "class", groups, [as_text(name) for name in model.classes_[found]]
    if (clusters := view.unit_clusters) is not None:
        return "cluster", clusters, [str(cluster) for cluster in range(clusters.max() + 1)]
    return "", np.zeros(len(model.weights_), int), []


def _layer(name: str, values: ArrayLike) -> dict[str, Any]:
    values = np.asarray(values, np.float64)
    # Digits follow the spread, so that a column far from zero keeps its differences.
    spread = np.ptp(values) or np.abs(values).max() or 1
    places = 2 - int(np.floor(np.log10(spread)))
    rounded = [round(value, places) + 0.0 for value in values.tolist()]
    return {"name": as_text(name), "values": rounded, "low": min(rounded), "high": max(rounded)}


def _marks(grid: Grid, groups: Array, names: list[str]) -> list[tuple[int, int, str]]:
    """Name each patch of a group on its middle unit, so that colour is not the only sign."""
    marks, named = [], set()
    for units in sorted(patches(grid, groups), key=len, reverse=True)[:_MOST_MARKS]:
        if (group := groups[units[0]]) in named and len(units) < _LEAST_MARKED_SHARE * len(groups):
            continue
        named.add(group)
        places = _PITCH * grid.centres[units]
        x, y = places[np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()]
        marks.append((round(x), round(y), names[group][:10]))
    return marks


def _members(sample: Sample, winners: Array, hits: Array) -> dict[str, Any]:
    """List the first rows of each unit, as they stand in the data."""
    frame = sample.cells(_MOST_LISTED_COLUMNS)
    most = _MOST_LISTED_CELLS // (np.count_nonzero(hits) * (frame.shape[1] + 1) or 1)
    ranks = pd.Series(winners).groupby(winners).cumcount().to_numpy()
    listed = np.flatnonzero((ranks < np.clip(most, 1, _MOST_LISTED_ROWS)) & (winners >= 0))
    # Text keeps a float32 as short as it was written.
    shown = frame.iloc[listed]
    cells = shown.astype(str).where(shown.notna(), "").replace(r"^(-?\d+)\.0$", r"\1", regex=True)
    members: list[list[list[str]]] = [[] for _ in hits]
    for place, row in zip(listed, cells.to_numpy(), strict=True):
        members[winners[place]].append([str(sample.row_numbers[place]), *map(as_text, row)])
    noun = "sampled row" if sample.is_sampled else "row"
    captions = [
        f"This unit holds {counted(n_rows, noun)}."
        + (f" These are the first {len(rows)}." if len(rows) < n_rows else "")
        for n_rows, rows in zip(hits.tolist(), members, strict=True)
    ]
    if np.ndim(sample.data) == 2 and (width := np.shape(sample.data)[1]) > _MOST_LISTED_COLUMNS:
        captions = [
            f"{text} Shown are {_MOST_LISTED_COLUMNS} of the model's {width:,} columns."
            for text in captions
        ]
    header = ["row", *map(as_text, frame.columns)]
    return {"header": header, "members": members, "captions": captions}
