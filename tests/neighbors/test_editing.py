import numpy as np
import pytest

from hebbkit import KNNClassifier
from hebbkit._ops import condensing
from hebbkit.neighbors import hart_condense, wilson_edit
from tests.reference import neighbors as reference

rng = np.random.default_rng(0)
SMOOTH = rng.normal(size=(300, 4))
LABELS = np.digitize(SMOOTH[:, 0] + 0.3 * rng.normal(size=300), [-0.5, 0.5])
TIED = SMOOTH.round()
GAPPY = np.where(rng.random((300, 4)) < [0, 0.2, 0.2, 0.2], np.nan, SMOOTH)
CASES = [
    (SMOOTH, "euclidean"),
    (SMOOTH, "cosine"),
    (GAPPY, "euclidean"),
    (TIED, "euclidean"),
    (TIED, "manhattan"),
    (TIED, "hamming"),
]


@pytest.mark.parametrize("block", [37, 512])
@pytest.mark.parametrize(("X", "metric"), CASES)
def test_condensing_is_harts(X, metric, block, monkeypatch):
    monkeypatch.setattr(condensing, "_BLOCK", block)
    kept = hart_condense(X, LABELS, metric=metric)
    harts = reference.hart(X, LABELS, metric)
    # Where rows tie, the classifier lets them all vote, and so may need more.
    assert set(kept) >= set(harts) if X is TIED else kept.tolist() == harts
    model = KNNClassifier(1, metric=metric).fit(X[kept], LABELS[kept])
    assert np.delete(model.predict(X) == LABELS, kept).all()


@pytest.mark.parametrize(("X", "metric"), CASES)
def test_editing_is_wilsons(X, metric):
    assert wilson_edit(X, LABELS, metric=metric).tolist() == reference.wilson(X, LABELS, 3, metric)


@pytest.mark.parametrize("choose", [hart_condense, wilson_edit])
def test_one_row_is_kept(choose):
    assert choose([[1, 2]], ["a"]).tolist() == [0]
