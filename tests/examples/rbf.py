import numpy as np

from hebbkit import RBFClassifier, RBFRegressor
from tests.examples import Example

ROWS = np.random.default_rng(0).normal(size=(70, 3))

EXAMPLES = [
    Example(RBFClassifier(random_state=0), ROWS, np.array(list("abc"))[ROWS.argmax(axis=1)]),
    Example(RBFRegressor(6, width=2, random_state=0), ROWS.astype(np.float32), np.sin(ROWS[:, :2])),
]
FOR_SKLEARN = [RBFClassifier(), RBFRegressor()]
