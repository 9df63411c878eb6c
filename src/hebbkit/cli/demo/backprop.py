"""Layered networks learn what one layer cannot."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes, load_digits, make_moons
from sklearn.model_selection import train_test_split

from hebbkit import BackpropClassifier, BackpropRegressor
from hebbkit.cli.demo.showcase import Showcase


def show() -> Showcase:
    """Run the classifier and the regressor."""
    figure = Figure(figsize=(13, 4.2), layout="constrained")
    *planes, curves = figure.subplots(1, 3)
    points, sides = make_moons(400, noise=0.15, random_state=0)
    grid = np.stack(np.meshgrid(np.linspace(-1.5, 2.5, 120), np.linspace(-1, 1.5, 120)), axis=-1)
    for ax, hidden, name in zip(planes, ((), (100,)), ("No", "One"), strict=True):
        moons = BackpropClassifier(hidden, random_state=0).fit(points, sides)
        chance = moons.predict_proba(grid.reshape(-1, 2))[:, 1].reshape(grid.shape[:2])
        ax.contourf(grid[..., 0], grid[..., 1], chance, 10, cmap="coolwarm", alpha=0.5)
        ax.scatter(*points.T, c=sides, cmap="coolwarm", s=10)
        ax.set(title=f"{name} hidden layer: {moons.score(points, sides):.0%} right")
        ax.set_axis_off()

    rows = []
    train, test, labels, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    for optimizer in ("sgd", "momentum", "adam"):
        model = BackpropClassifier(optimizer=optimizer, n_epochs=30, random_state=0)
        result = f"{model.fit(train, labels).score(test, truth):.1%} of unseen right"
        rows.append((f"BackpropClassifier, {optimizer}", "digits, 64-100-10", result))
        curves.semilogy(np.arange(1, 31), model.history_["error"], label=optimizer)
    curves.set(title="Learning the digits", xlabel="epoch", ylabel="cross-entropy")
    curves.legend()

    table = load_diabetes(return_X_y=True, scaled=False)
    train, test, targets, truth = train_test_split(*table, random_state=0)
    score = BackpropRegressor(random_state=0).fit(train, targets).score(test, truth)
    rows.append(("BackpropRegressor", "diabetes, unscaled", f"R² of {score:.2f} on unseen rows"))
    return Showcase("Backpropagation", rows, figure)
