import numpy as np
import pytest

from hebbkit import BackpropRegressor, DeltaClassifier, DeltaRegressor, Perceptron

MODELS = [DeltaRegressor, BackpropRegressor, DeltaClassifier, Perceptron]


def score_of_stream(kind, X, y, rows_a_call):
    model, options = kind(random_state=0), {}
    if kind in (DeltaClassifier, Perceptron):
        y, options = y > 0, {"classes": [False, True]}
    for at in range(0, len(X), rows_a_call):
        model.partial_fit(X[at : at + rows_a_call], y[at : at + rows_a_call], **options)
    return model.score(X[-500:], y[-500:])


@pytest.mark.parametrize("rows_a_call", [2, 100])
@pytest.mark.parametrize("kind", MODELS)
def test_a_column_that_was_quiet_at_first_is_learned(rng, kind, rows_a_call):
    X = rng.normal(size=(4000, 4))
    X[:300, 0] *= 1e-4
    assert score_of_stream(kind, X, X.sum(axis=1), rows_a_call) > 0.9


def test_outliers_do_not_change_a_scale(rng):
    X = rng.normal(size=(3000, 2))
    model = DeltaRegressor().partial_fit(X[:300], X[:300, 0])
    scaling = model._state.scaling
    X[::50] *= 1000
    for rows in np.split(X, 300):
        model.partial_fit(rows, rows[:, 0])
    np.testing.assert_array_equal(model._state.scaling, scaling)
