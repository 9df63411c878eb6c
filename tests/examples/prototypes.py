import numpy as np

from hebbkit import LVQ, CompetitiveNetwork
from tests.examples import Example

rng = np.random.default_rng(0)
CODES = rng.integers(3, size=45)
ROWS = rng.normal(size=(45, 6)) + CODES[:, None]
LABELS = np.array(list("abc"))[CODES]
BITS = rng.integers(2, size=(30, 9))

EXAMPLES = [
    Example(LVQ(n_epochs=3, random_state=0), ROWS, LABELS),
    Example(LVQ([1, 3, 2], "lvq3", n_epochs=3, random_state=0), ROWS.astype(np.float32), CODES),
    Example(LVQ(2, "gmlvq", rank=4, n_epochs=3, random_state=0), ROWS, LABELS),
    Example(CompetitiveNetwork([[3, 4], [2]], leak=0.05, n_epochs=3, random_state=0), BITS),
    Example(CompetitiveNetwork([3], init="random", threshold=1, n_epochs=3, random_state=0), ROWS),
]

FOR_SKLEARN = [LVQ(n_epochs=10), LVQ(rule="gmlvq", n_epochs=10), CompetitiveNetwork(threshold=0.5)]

EXPECTED_FAILURES = {
    "LVQ": {
        "check_sample_weight_equivalence_on_dense_data": (
            "One step of twice the rate is not two steps: online updates do not commute."
        ),
        "check_class_weight_classifiers": (
            "Every class keeps the region around its prototypes, however little it weighs."
        ),
    }
}
