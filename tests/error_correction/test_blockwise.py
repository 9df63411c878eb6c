import numpy as np
import pytest
from sklearn.base import clone

import hebbkit
from hebbkit._data.domain import Domain
from hebbkit._ops import Ops


def test_blocks_give_the_whole_answer_and_name_the_first_bad_row():
    X = np.random.default_rng(0).normal(size=(40_001, 3))
    np.testing.assert_array_equal(Ops(2).map_floats(np.negative, X, 3), -X)
    X[[20_000, 39_000], 1] = np.nan
    with pytest.raises(ValueError, match="row 20000, column 1"):
        Ops(2).map_floats(np.negative, X, 3)


@pytest.mark.parametrize(
    "model",
    [
        hebbkit.Perceptron(),
        hebbkit.DeltaClassifier(),
        hebbkit.BackpropClassifier(()),
        hebbkit.HebbianLayer(2),
    ],
    ids=repr,
)
def test_bytes_teach_what_their_floats_do(model):
    X = np.random.default_rng(0).integers(256, size=(1100, 19), dtype=np.uint8)
    y, model = X[:, :3].argmax(axis=1), clone(model).set_params(n_epochs=2, random_state=0)
    found, expected = (
        clone(model).fit(rows, y).partial_fit(rows, y).weights_ for rows in (X, X.astype(float))
    )
    np.testing.assert_allclose(found, expected, rtol=1e-8)


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.uint64])
def test_many_whole_labels_keep_their_dtype_and_gaps(dtype):
    domain, y = Domain(), np.resize(np.array([255, 0, 7], dtype), 600)
    codes = domain.read_labels(y, y)
    assert (domain.classes.tolist(), domain.classes.dtype) == ([0, 7, 255], dtype)
    np.testing.assert_array_equal(domain.classes[codes], y)
    with pytest.raises(ValueError, match="the label 1,"):
        domain.read_labels(y, y // 7)
