import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import hebbkit

MODELS = [
    hebbkit.VectorQuantizer(5),
    hebbkit.VectorQuantizer(5, algorithm="online", metric="cosine"),
    hebbkit.SOMClassifier((3, 3), algorithm="online", neighborhood="mexican_hat"),
    hebbkit.NeuralGas(5),
    hebbkit.GrowingNeuralGas(5),
    hebbkit.LVQ(2),
    hebbkit.LVQ(2, "gmlvq"),
    hebbkit.FuzzyARTMAP(0.3),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_many_rows_of_bytes_are_learned_like_floats(rng, model):
    X, y = rng.integers(256, size=(1100, 5), dtype=np.uint8), rng.integers(3, size=1100)
    model = clone(model).set_params(n_epochs=2, random_state=0)
    ours, expected = (clone(model).fit(rows, y).partial_fit(rows, y) for rows in (X, X / 1))
    assert_allclose(ours.weights_, expected.weights_, rtol=1e-9, strict=True)
    for method in {"predict", "predict_proba", "transform", "quantize", "impute"} & {*dir(model)}:
        answer = getattr(expected, method)(X / 1)
        assert_allclose(getattr(ours, method)(X), answer, rtol=1e-6, atol=1e-9, strict=True)
