import numpy as np

from hebbkit import AdaptiveFilter, HebbClassifier
from tests.examples import Example

rng = np.random.default_rng(0)
BITS = rng.integers(2, size=(40, 7))
ROWS = rng.normal(size=(40, 5))
DESIRED = ROWS @ rng.normal(size=5) + 0.1 * rng.normal(size=40)

EXAMPLES = [
    Example(HebbClassifier(), BITS, np.array(list("abc"))[BITS[:, 0] + BITS[:, 1]]),
    Example(HebbClassifier(readout="sum"), 2 * BITS - 1, BITS[:, :3].copy()),
    Example(HebbClassifier(threshold=0.0), ROWS, BITS[:, 0].copy()),
    Example(AdaptiveFilter(n_epochs=2), ROWS, DESIRED),
    Example(AdaptiveFilter(5, "lms"), ROWS.astype(np.float32), DESIRED),
    Example(AdaptiveFilter(rule="rls"), ROWS, DESIRED),
]

FOR_SKLEARN = [
    HebbClassifier(threshold=0.5),
    *(AdaptiveFilter(rule=rule) for rule in ("lms", "nlms", "rls")),
]
