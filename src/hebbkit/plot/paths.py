"""The way down a function, and the way round a set of cities."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hebbkit._engine.arrays import Array
from hebbkit.error_correction.descent import Descent
from hebbkit.optimize import TourProblem, TourSolution
from hebbkit.plot import style
from hebbkit.plot._plane import bounds, dot_size, mesh, principal_plane
from hebbkit.tables.columns import as_frame

_MESH_SIDE, _N_CONTOURS, _MOST_MARKED_STEPS, _MOST_MARKED_CITIES = 60, 14, 200, 2000
# A diverging path is drawn until it is this many times as far out as its first step.
_MOST_GROWTH = 30


def _heights(f: Callable[[Any], Any], points: Array, shape: tuple[int, ...]) -> Array:
    """Return f at each point, and NaN where it is not defined."""

    def height(point: Array) -> float:
        try:
            return float(np.asarray(f(point.reshape(shape) if shape else point.item())).item())
        except (ArithmeticError, TypeError, ValueError):
            return np.nan

    with np.errstate(all="ignore"):
        heights = np.array([height(point) for point in points])
    return np.where(np.isfinite(heights), heights, np.nan)


def descent_path(f: Callable[[Any], Any], descent: Descent, *, ax: Axes | None = None) -> Axes:
    """Draw the steps of `gradient_descent` on the contours of f, or for one variable on its graph.

    With more than two variables, the contours are those on the plane of the path's two principal
    axes, through its last point. Of a diverging path only the start is drawn.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    if not isinstance(descent, Descent):
        raise ValueError(f"Give a result of gradient_descent, not {type(descent).__name__}.")
    shape, path = descent.path.shape[1:], descent.path.reshape(len(descent.path), -1)
    title = f"{descent.status.replace('_', ' ').capitalize()} after {descent.n_steps:,} steps"
    if descent.diverged and len(path) > 2:
        reach = np.abs(path - path[0]).max(axis=1)
        if n_near := int(np.argmax(reach > _MOST_GROWTH * reach[1])):
            path, title = path[:n_near], f"{title}; the first {n_near - 1} are drawn"
    ax, width = style.axes_or_new(ax), path.shape[1]
    if width == 1:
        points = np.column_stack([path[:, 0], descent.values[: len(path)]])
        reach = np.abs(path - path[-1]).max()
        around = path if descent.diverged else np.vstack([path, path[-1] + reach, path[-1] - reach])
        left, right = bounds(around, 0.1)[:, 0]
        x = np.linspace(left, right, 300)
        ax.plot(x, _heights(f, x[:, None], shape), color=style.BLUE, lw=1.2)
        style.name_axes(ax, "x", "f(x)", title)
    else:
        origin, axes, names = np.zeros(2), np.eye(2), ["x1", "x2"]
        if width > 2:
            origin, axes = path[-1], principal_plane(path - path[-1])[0]
            names = [f"principal axis {place} of the path" for place in (1, 2)]
        points = (path - origin) @ axes.T
        corners = bounds(points, 0.25)
        # A nearly straight path still needs a landscape on both sides.
        halves = np.maximum(spans := np.ptp(corners, axis=0), spans.max() / 3) / 2
        cells = mesh(corners.mean(axis=0) + np.array([-halves, halves]), _MESH_SIDE)
        heights = _heights(f, origin + cells @ axes, shape)
        if len(finite := np.unique(heights[np.isfinite(heights)])) > 1:
            levels = np.unique(np.quantile(finite, np.linspace(0.07, 0.97, _N_CONTOURS) ** 2))
            grids = (part.reshape(_MESH_SIDE, -1) for part in (*cells.T, heights))
            ax.contour(*grids, levels, colors=style.BLUE, linewidths=0.6, linestyles="-", alpha=0.6)
        style.name_axes(ax, names[0], names[1], title)
    dots = "." if len(points) <= _MOST_MARKED_STEPS else ""
    ax.plot(*points.T, color=style.RED, lw=1.2, marker=dots)
    (start,) = ax.plot(*points[0], "o", mfc="white", mec=style.INK, ms=8)
    (end,) = ax.plot(*points[-1], "*", mfc=style.ORANGE, mec=style.INK, mew=0.6, ms=13)
    style.legend(ax, [(start, "start"), (end, "last")])
    return ax


def tour(
    points: TourProblem | ArrayLike, tour: TourSolution | ArrayLike, *, ax: Axes | None = None
) -> Axes:
    """Draw a round trip. ``tour`` is a result of `solve_tsp`, or the cities' order.

    ``points`` has a row for each city, or is a `TourProblem` with coordinates. Of more than two
    coordinates, the first two principal components are drawn.

    Returns
    -------
    Axes
        ``ax``, or the axes of a new figure.
    """
    cities = points.points if isinstance(points, TourProblem) else points
    if cities is None:
        raise ValueError("A tour can be drawn only for cities with coordinates.")
    frame = as_frame(cities)
    order = tour.tour if isinstance(tour, TourSolution) else np.asarray(tour)
    places, names = frame.to_numpy(np.float64), [style.short(name) for name in frame.columns]
    if order.dtype.kind not in "iu" or not np.array_equal(np.sort(order), np.arange(len(places))):
        raise ValueError(f"The tour must visit each of the {len(places):,} cities once.")
    if places.shape[1] > 2:
        places = places - places.mean(axis=0)
        places = places @ principal_plane(places)[0].T
        names = ["principal component 1", "principal component 2"]
    elif places.shape[1] == 1:
        places, names = np.pad(places, ((0, 0), (0, 1))), [*names, ""]
    ax, count = style.axes_or_new(ax), len(places)
    ax.plot(
        *places[np.r_[order, order[0]]].T,
        color=style.BLUE,
        lw=float(np.clip(25 / np.sqrt(count), 0.3, 1.5)),
        marker="o" if count <= _MOST_MARKED_CITIES else "",
        ms=np.sqrt(dot_size(count)) / 2,
        mfc=style.INK,
        mew=0,
        rasterized=count > _MOST_MARKED_CITIES,
    )
    ax.plot(*places[order[0]], "*", mfc=style.ORANGE, mec=style.INK, mew=0.6, ms=13)
    ax.set_aspect("equal", adjustable="datalim")
    length = f", {style.number(tour.length, 5)} long" if isinstance(tour, TourSolution) else ""
    style.name_axes(ax, names[0], names[1], f"A tour of {count:,} cities{length}")
    return ax
