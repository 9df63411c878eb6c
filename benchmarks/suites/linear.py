"""The perceptron and the delta rule."""

import numpy as np
import pandas as pd
from sklearn import linear_model

from benchmarks.harness import benchmark, figure, race, require, speedup, versioned
from hebbkit import DeltaRegressor, Perceptron

_FIVE_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}


def _excess_error(model, X, y):
    best = linear_model.LinearRegression().fit(X, y)
    return np.mean((model.predict(X) - y) ** 2) / np.mean((best.predict(X) - y) ** 2) - 1


@benchmark
def perceptron(data):
    """MNIST, 60,000 x 784, 10 classes, 5 epochs, all cores"""
    (pixels, y), (unseen, truth) = data.mnist(), data.mnist("t10k")
    for dtype in (np.float32, np.float64):
        X = pixels.astype(dtype) / 255
        ours, theirs = race(
            lambda X=X: Perceptron(n_epochs=5, random_state=0).fit(X, y),
            lambda X=X: linear_model.Perceptron(n_jobs=-1, **_FIVE_EPOCHS).fit(X, y),
            rounds=2,
        )
        scores = [timing.answer.score(unseen / 255, truth) for timing in (ours, theirs)]
        require(scores[0] >= scores[1], "less accurate than the peer")
        line = speedup(versioned("scikit-learn"), ours.seconds, theirs.seconds, 4)
        yield f"{X.dtype}, accuracy {scores[0]:.1%} against {scores[1]:.1%}: {line}"


@benchmark
def letter(data):
    """standardised letter, defaults, 16,000 rows to train and 4,000 to test"""
    X, y = data.letter()
    model = Perceptron(random_state=0).fit(X[:16_000], y[:16_000])
    yield figure("Perceptron, accuracy", model.score(X[16_000:], y[16_000:]), ".1%", least=0.69)


@benchmark
def delta(data):
    """1,000,000 x 32, 5 epochs"""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 32))
    y = X @ rng.normal(size=32) + rng.normal(size=len(X))
    for name, rows in (("independent", X), ("correlated", (X + X[:, :1]) / 2)):
        ours, theirs = race(
            lambda X=rows: DeltaRegressor(n_epochs=5, random_state=0).fit(X, y),
            lambda X=rows: linear_model.SGDRegressor(**_FIVE_EPOCHS).fit(X, y),
            rounds=2,
        )
        require(_excess_error(ours.answer, rows, y) < 0.01, "far from least squares")
        line = speedup(versioned("scikit-learn"), ours.seconds, theirs.seconds, 2)
        yield f"{name} columns: {line}"


@benchmark
def unscaled(data):
    """DeltaRegressor's defaults on raw tables: squared error above that of least squares"""
    wine = pd.read_csv(data.path("tabular/winequality-white.csv"), sep=";").to_numpy(float)
    cars = pd.read_csv(data.path("tabular/auto-mpg.data"), sep=r"\s+", header=None, na_values="?")
    cars = cars.iloc[:, :8].dropna().to_numpy(float)
    for name, X, y in (("wine", wine[:, :-1], wine[:, -1]), ("auto-mpg", cars[:, 1:], cars[:, 0])):
        model = DeltaRegressor(random_state=0).fit(X, y)
        yield figure(name, _excess_error(model, X, y), ".4%", most=0.01)
