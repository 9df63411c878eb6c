import numpy as np

from hebbkit import ART1, FuzzyART, FuzzyARTMAP
from hebbkit.schedules import linear
from tests.examples import Example

rng = np.random.default_rng(0)
REALS = rng.normal(size=(90, 5))
LABELS = rng.choice(list("abc"), 90)

EXAMPLES = [
    Example(ART1(random_state=0), rng.integers(2, size=(90, 40))),
    Example(FuzzyART(random_state=0), REALS),
    Example(FuzzyART(0.8, learning_rate=linear(0.9, 0.3), n_epochs=3, random_state=0), REALS),
    Example(FuzzyARTMAP(random_state=0), REALS, LABELS),
    Example(FuzzyARTMAP(0.5, bounds=(-2, 2), max_categories=9, random_state=0), REALS, LABELS),
]

FOR_SKLEARN = [ART1(0.9, threshold=0.0), FuzzyART(), FuzzyARTMAP()]
