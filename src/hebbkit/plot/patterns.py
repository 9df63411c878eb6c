"""Patterns drawn as pictures."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike


def pattern_grid(
    rows: Mapping[str, ArrayLike], shape: tuple[int, int] | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw labelled rows of patterns, such as stored, cue and recalled, one below the other.

    Parameters
    ----------
    rows : dict from a label to an array of shape (patterns, features)
        High values are dark. NaN is drawn in orange.
    shape : (height, width), optional
        Of one picture. By default, a square.
    """
    patterns = [np.atleast_2d(np.asarray(row, np.float64)) for row in rows.values()]
    n_features = patterns[0].shape[1]
    height, width = shape or (math.isqrt(n_features),) * 2
    if any(row.shape[1] != height * width for row in patterns):
        raise ValueError(
            f"Patterns of {n_features} values do not fill {height} x {width}. Set shape=."
        )
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    style: dict[str, Any] = {
        "cmap": colormaps["gray_r"].with_extremes(bad="#E69F00"),
        "vmin": min(np.nanmin(row) for row in patterns),
        "vmax": max(np.nanmax(row) for row in patterns),
    }
    gap = 0.12 * max(height, width)
    for line, row in enumerate(patterns):
        for column, pattern in enumerate(row):
            left, top = column * (width + gap), line * (height + gap)
            extent = (left, left + width, top + height, top)
            ax.imshow(pattern.reshape(height, width), extent=extent, **style)
            ax.add_patch(Rectangle((left, top), width, height, fill=False, ec="0.7"))
    ax.set_xlim(-gap, max(map(len, patterns)) * (width + gap))
    ax.set_ylim(len(patterns) * (height + gap), -gap)
    middles = np.arange(len(patterns)) * (height + gap) + height / 2
    ax.set_yticks(middles, list(rows), parse_math=False)
    ax.set_xticks([])
    ax.tick_params(length=0)
    ax.set_frame_on(False)
    return ax
