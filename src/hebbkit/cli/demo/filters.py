"""Filters learn an echo, a ball rolls down a valley, and the Hebb net reads digits."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from hebbkit import AdaptiveFilter, HebbClassifier, gradient_descent
from hebbkit._engine.arrays import Array
from hebbkit.cli.demo.showcase import Showcase

Rows = list[tuple[str, str, str]]


def _cancel_echo(ax: Axes) -> Rows:
    rng, rows = np.random.default_rng(0), []
    x = np.convolve(rng.normal(size=4000), [1, 0.6], "same")
    rooms = rng.normal(size=(2, 16)) * 0.8 ** np.arange(16)
    before, after = (np.convolve(x, room)[:4000] for room in rooms)
    d = np.where(np.arange(4000) < 2000, before, after) + 0.01 * rng.normal(size=4000)
    for rule in ("lms", "nlms", "rls"):
        _, error = AdaptiveFilter(16, rule, forgetting=0.99).filter(x, d)
        level = 10 * np.log10((error**2).reshape(-1, 50).mean(axis=1) / d.var())
        ax.plot(np.arange(25, 4000, 50), level, label=rule)
        result = f"{-level[-4:].mean():.0f} dB quieter"
        rows.append((f"AdaptiveFilter, {rule}", "cancel an echo that changes", result))
    ax.set(title="The echo changes at sample 2,000", xlabel="sample", ylabel="error (dB)")
    ax.legend()
    return rows


def _valley(point: Array) -> Array:
    return (point[0] ** 2 + 10 * point[1] ** 2) / 2


def _descend(ax: Axes) -> Rows:
    grid, rows = np.array(np.meshgrid(np.linspace(-10, 2), np.linspace(-3, 3))), []
    ax.contour(*grid, _valley(grid), 12, colors="0.85")
    for rate in (0.21, 0.2, 0.15):
        descent = gradient_descent(_valley, [-9, 1], learning_rate=rate)
        ax.plot(*descent.path[:12].T, ".-", label=f"{rate}: {descent.status}")
        rows.append(("gradient_descent", f"rate {rate}, stability bound 0.2", descent.status))
    ax.set_title("Three rates in one valley")
    ax.legend()
    return rows


def _read_digits(ax: Axes) -> Rows:
    train, test, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    net = HebbClassifier(threshold=7).fit(train, labels)
    tiles = (net.weights_ - net.weights_.mean(axis=0)).reshape(10, 8, 8)
    limit = np.abs(tiles).max()
    ax.imshow(np.hstack(list(tiles)), cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.set_title("The Hebb net's weights, less what all ten units share")
    ax.set_axis_off()
    return [("HebbClassifier", "digits, one pass", f"{net.score(test, truth):.1%} of unseen right")]


def show() -> Showcase:
    """Run the adaptive filters, gradient descent and the Hebb net."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    axes = figure.subplot_mosaic("AB;CC", height_ratios=(3, 1))
    rows = _cancel_echo(axes["A"]) + _descend(axes["B"]) + _read_digits(axes["C"])
    return Showcase("Filters, gradient descent and the Hebb net", rows, figure)
