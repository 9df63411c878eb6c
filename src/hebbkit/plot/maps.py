"""A self-organising map's grid, coloured by what its units hold."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import Normalize
from numpy.typing import ArrayLike
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit._labels import classes_of, is_quantity, labels_of
from hebbkit._view import ModelView
from hebbkit.competitive.lattice import Lattice
from hebbkit.plot import style
from hebbkit.plot._plane import scatter_classes

_ANGLES = np.radians(np.arange(30, 390, 60))
_HEXAGON = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.sqrt(3)
_SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
_MOST_PLANES, _MOST_NUMBERS, _MOST_PLANE_CELLS = 24, 400, 20_000
# A long chain's cells are stretched until it is this many times as long as it is wide.
_CHAIN_RATIO = 6


class Grid:
    """Where each unit's cell is drawn. Row 0 is at the top, as in the arrays."""

    def __init__(self, som: Model[Any]) -> None:
        self.view = ModelView(som)
        if not self.view.is_map:
            raise ValueError(f"This picture needs a self-organising map, not {self.view.name}.")
        self.som = self.view.model
        self.lattice: Lattice = self.som.lattice_
        shape = self.lattice.shape
        self.is_hexagonal = self.lattice.is_hexagonal and min(shape) > 1
        self.stretch = np.ones(2)
        if min(shape) == 1:
            self.stretch[int(shape[0] == 1)] = max(1, max(shape) / _CHAIN_RATIO)
        self.centres = self.lattice.positions
        outline = (_HEXAGON if self.is_hexagonal else _SQUARE) * self.stretch
        self.cells = self.centres[:, None] + outline
        self.low, self.high = self.cells.min(axis=(0, 1)), self.cells.max(axis=(0, 1))

    def units_of(self, X: Any) -> Array:
        """Return each row's unit; -1 for an empty row."""
        rows, columns = self.som.winners(self.view.named(self.view.encode(X))).T
        return np.where(rows < 0, -1, rows * self.lattice.shape[1] + columns)

    def cell_points(self, ax: Axes) -> float:
        return style.points_per_unit(ax, *(self.high - self.low))

    def draw(self, ax: Axes, title: str, **look: Any) -> PolyCollection:
        is_roomy = self.cell_points(ax) > 6
        look = {"edgecolors": "white" if is_roomy else "face", "linewidths": 0.4} | look
        is_large = len(self.cells) > style.MOST_VECTOR_MARKS
        cells = PolyCollection(self.cells, rasterized=is_large, **look)
        ax.add_collection(cells, autolim=False)
        low, high = self.low - 0.05, self.high + 0.05
        ax.set(xlim=(low[0], high[0]), ylim=(high[1], low[1]), aspect="equal")
        style.bare(ax)
        style.name_axes(ax, self.note, title=title)
        return cells

    @property
    def note(self) -> str:
        if not self.lattice.is_torus:
            return ""
        return "the two ends join" if min(self.lattice.shape) == 1 else "opposite edges join"

    def borders(self, groups: Array) -> Array:
        """Return the sides that cells of different groups share."""
        pairs = self.lattice.edges[np.not_equal(*groups[self.lattice.edges].T)]
        first, second = self.centres[pairs.T]
        shares_side = np.isclose(np.linalg.norm(second - first, axis=1), 1)
        middles, steps = (first + second)[shares_side] / 2, (second - first)[shares_side]
        half_side = 0.5 / np.sqrt(3) if self.is_hexagonal else 0.5
        along = steps[:, ::-1] * [-half_side, half_side] * self.stretch
        return np.stack([middles - along, middles + along], axis=1)


def u_matrix(som: Model[Any], *, ax: Axes | None = None) -> Axes:
    """Colour each unit by its mean distance to its neighbours. Bright ridges part the clusters.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    grid = Grid(som)
    ax, heights = style.axes_or_new(ax), grid.som.u_matrix().ravel()
    look = {"array": heights, "cmap": style.SEQUENTIAL, "norm": style.scale_of(heights)}
    style.colour_bar(ax, grid.draw(ax, "U-matrix", **look), "distance to neighbours", heights)
    return ax


def hits(som: Model[Any], X: Any, *, ax: Axes | None = None) -> Axes:
    """Colour each unit by how many rows of X it wins, and write the number where it fits.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    grid = Grid(som)
    units = grid.units_of(X)
    ax, counts = style.axes_or_new(ax), np.bincount(units[units >= 0], minlength=len(grid.cells))
    scale = Normalize(0, max(counts.max(), 1))
    cells = grid.draw(ax, "Rows in each unit", array=counts, cmap=style.COUNTS, norm=scale)
    style.colour_bar(ax, cells, "rows", counts)
    size = min(9, grid.cell_points(ax) / max(1.8, 0.85 * len(str(counts.max()))))
    if size >= style.SMALLEST_FONT and np.count_nonzero(counts) <= _MOST_NUMBERS:
        inks = style.ink_on(cells.to_rgba(counts))
        for unit in np.flatnonzero(counts):
            _write(ax, grid.centres[unit], str(counts[unit]), size, color=inks[unit])
    return ax


def label_map(som: Model[Any], X: Any, labels: str | ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Mark each unit with the commonest label of its rows. The more mixed they are, the paler.

    ``labels`` has one entry a row, or names a column of X. Measurements are shown by their mean.
    Numbers are measurements, unless they are the map's own classes, two whole numbers, or up to 30
    with three rows each on average. A unit that wins no labelled row is white.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    grid, series = Grid(som), labels_of(X, labels)
    units, n_units = grid.units_of(X), len(grid.cells)
    ax = style.axes_or_new(ax)
    name = "label" if series.name is None else style.short(series.name)
    if is_quantity(series) and not series.dropna().isin(grid.view.classes).all():
        means = series.astype(float).groupby(units).mean().reindex(range(n_units)).to_numpy()
        look = {"array": means, "cmap": style.SEQUENTIAL, "norm": style.scale_of(means)}
        cells = grid.draw(ax, f"Mean {name} in each unit", edgecolors=style.FAINT, **look)
        style.colour_bar(ax, cells, name, means)
        return ax
    (codes,), classes = classes_of(series)
    is_placed, width = (units >= 0) & (codes >= 0), max(len(classes), 1)
    pairs, counts = np.unique((units * width + codes)[is_placed], return_counts=True)
    order = np.argsort(-counts, kind="stable")
    won, firsts = np.unique(pairs[order] // width, return_index=True)
    commonest = pairs[order][firsts] % width
    shares = counts[order][firsts] / np.bincount(units[is_placed], minlength=n_units)[won]
    faces = np.ones((n_units, 4))
    faces[won] = style.colours(commonest, 0.6 * shares**2)
    grid.draw(ax, f"Commonest {name} in each unit", facecolors=faces, edgecolors="0.85")
    size = min(0.42 * grid.cell_points(ax), 12) ** 2
    scatter_classes(ax, grid.centres[won], commonest, size * np.maximum(shares, 0.3))
    style.legend(ax, ((style.key(code), classes[code]) for code in np.unique(commonest)))
    return ax


def cluster_map(som: Model[Any], *, ax: Axes | None = None) -> Axes:
    """Outline and number the clusters of a map that was fitted with ``n_clusters``.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    grid = Grid(som)
    if (clusters := grid.view.unit_clusters) is None:
        raise ValueError("This map has no clusters. Fit a SOM with n_clusters set.")
    ax = style.axes_or_new(ax)
    grid.draw(ax, "Clusters", facecolors=style.colours(clusters, 0.7))
    borders: Any = grid.borders(clusters)
    ax.add_collection(LineCollection(borders, colors=style.INK, capstyle="round"), autolim=False)
    size = float(np.clip(0.6 * grid.cell_points(ax), 8, 12))
    badge = {"boxstyle": "round,pad=0.2", "fc": "white", "ec": "none", "alpha": 0.9}
    for units in patches(grid, clusters):
        places = grid.centres[units]
        middle = places[np.linalg.norm(places - places.mean(axis=0), axis=1).argmin()]
        _write(ax, middle, str(clusters[units[0]]), size, bbox=badge, weight="bold")
    return ax


def patches(grid: Grid, clusters: Array) -> list[Array]:
    """Return the units of each piece of a cluster, since one may lie in several places."""
    first, second = grid.lattice.edges.T
    gaps = np.linalg.norm(grid.centres[first] - grid.centres[second], axis=1)
    joins = (clusters[first] == clusters[second]) & (gaps < 1.5)
    graph = coo_array((gaps[joins], (first[joins], second[joins])), (len(clusters),) * 2)
    count, pieces = connected_components(graph, directed=False)
    return [np.flatnonzero(pieces == piece) for piece in range(count)]


def component_planes(
    som: Model[Any], columns: Sequence[str | int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw one small map for each feature, with its range in the data's units below it.

    ``columns`` picks features by name or number. By default all are drawn, or of more than 24
    those that vary most over the map. All planes share one axes, which keeps them quick.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    grid = Grid(som)
    names, weights = grid.view.features, grid.som.weights_
    title = "Component planes"
    if columns is None:
        most = int(np.clip(_MOST_PLANE_CELLS // len(weights), 6, _MOST_PLANES))
        places = sorted(np.argsort(-weights.std(axis=0), kind="stable")[:most].tolist())
        if len(names) > most:
            title += f": the {most} of {len(names):,} that vary most"
    elif not (places := grid.view.find(columns)):
        raise ValueError("columns is empty. Name at least one.")
    values = grid.view.unscale(weights)[:, places].T
    lows, highs = values.min(axis=1), values.max(axis=1)
    is_varied = highs - lows > 1e-9 * np.abs(highs)
    shares = (values - lows[:, None]) / np.where(is_varied, highs - lows, np.inf)[:, None]

    ax = style.axes_or_new(ax, (9, 6))
    # A tile is 1 wide. It has its name above the map, and its scale below.
    size = grid.high - grid.low
    zoom = 0.9 / size.max()
    height = zoom * size[1]
    pitch = np.array([1.0, height + 0.36])
    n_across = max(
        range(1, len(places) + 1),
        key=lambda n: style.points_per_unit(ax, *pitch * [n, math.ceil(len(places) / n)]),
    )
    extent = pitch * [n_across, math.ceil(len(places) / n_across)]
    origins = np.column_stack(np.divmod(np.arange(len(places)), n_across)[::-1]) * pitch
    tile = (grid.cells - grid.low) * zoom + [0.5 - zoom * size[0] / 2, 0.13]
    look: dict[str, Any] = {"cmap": style.SEQUENTIAL, "norm": Normalize(0, 1), "lw": 0, "aa": False}
    steps = np.linspace(0, 1, 24)
    strip = (_SQUARE + 0.5 + np.arange(24)[:, None, None] * [1, 0]) * [0.9 / 24, 0.035]
    for shapes, shades in (
        (tile, shares),
        (strip + np.array([0.05, height + 0.155]), np.tile(steps, len(places))),
    ):
        polygons: Any = (origins[:, None, None] + shapes).reshape(-1, *shapes.shape[1:])
        is_large = len(polygons) > style.MOST_VECTOR_MARKS
        drawn = PolyCollection(polygons, array=shades.ravel(), rasterized=is_large, **look)
        ax.add_collection(drawn, autolim=False)
    points = style.points_per_unit(ax, *extent)
    font = float(np.clip(0.09 * points, style.SMALLEST_FONT, 11))
    n_letters = max(6, int(points / (style.LETTER_WIDTH * font)))
    for origin, place, low, high in zip(origins, places, lows, highs, strict=True):
        _write(ax, origin + np.array([0.5, 0.065]), style.short(names[place], n_letters), font)
        for x, side, text in zip((0.05, 0.95), ("left", "right"), _ends(low, high), strict=True):
            _write(ax, origin + np.array([x, height + 0.255]), text, 0.9 * font, ha=side)
    ax.set(xlim=(0, extent[0]), ylim=(extent[1], 0), aspect="equal")
    style.bare(ax)
    style.name_axes(ax, grid.note, title=title)
    return ax


def _ends(low: float, high: float) -> list[str]:
    """Write the ends of a range to three digits of its width, so that they differ."""
    if high - low <= 1e-9 * abs(high):
        return [style.number(low)] * 2
    decimals = 2 - math.floor(math.log10(high - low) + 0.5)
    ends = [round(float(end), decimals) for end in (low, high)]
    return [
        style.number(end, max(4, decimals + 1 + math.floor(math.log10(abs(end) or 1))))
        for end in ends
    ]


def _write(ax: Axes, at: Array, text: str, size: float, **look: Any) -> None:
    look = {"ha": "center", "va": "center", "color": style.INK} | look
    ax.text(at[0], at[1], text, fontsize=size, parse_math=False, in_layout=False, **look)
