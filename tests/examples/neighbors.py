import numpy as np

from hebbkit import KNNClassifier, KNNRegressor
from tests.examples import Example

rng = np.random.default_rng(0)
ROWS = rng.normal(size=(40, 4))
GAPPY = np.where(rng.random(ROWS.shape) < 0.2, np.nan, ROWS)
PIXELS = rng.integers(256, size=(40, 36))
LABELS = np.array(["ant", "bee", "cicada"])[rng.integers(3, size=40)]

EXAMPLES = [
    Example(KNNClassifier(), ROWS, LABELS),
    Example(KNNClassifier("auto", weights="gaussian", metric="manhattan"), PIXELS, LABELS),
    Example(KNNRegressor(weights="distance"), GAPPY, ROWS[:, :2] ** 2),
    Example(KNNRegressor("auto", weights="gaussian"), ROWS, ROWS.sum(axis=1)),
]

FOR_SKLEARN = [KNNClassifier(), KNNRegressor(), KNNClassifier("auto", weights="gaussian")]
