"""Steps that a teacher works on the blackboard, and what a trace shows of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import hebbkit as hk

AND = [[0, 0], [0, 1], [1, 0], [1, 1]], [-1, -1, -1, 1]


@pytest.mark.parametrize(("label", "sign"), [(1, 1), (True, 1), ("yes", 1), (-1, -1), (0, -1)])
@pytest.mark.parametrize(
    "model",
    [
        hk.Perceptron("plain", learning_rate=1, n_epochs=1),
        hk.HebbClassifier(),
        hk.DeltaClassifier("linear", learning_rate=1, n_epochs=1),
    ],
    ids=repr,
)
def test_a_lone_row_moves_the_weights_by_the_sign_of_its_target(model, label, sign):
    if isinstance(model, hk.DeltaClassifier):
        model, sign = model.set_params(learning_rate=0.25), sign / 4
    model.fit([[1, -1]], [label])
    assert_array_equal(np.c_[model.weights_, model.bias_], [[sign, -sign, sign]])
    assert model.predict([[1, -1]]).tolist() == [label]


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.007, 1e-12])
@pytest.mark.parametrize("y", [AND[1], [0, 1, 1, 2]])
def test_from_zero_the_perceptrons_rate_only_scales_its_weights(rate, y):
    one, other = (
        hk.Perceptron("plain", learning_rate=r, shuffle=False).fit(AND[0], y) for r in (1, rate)
    )
    assert_array_equal(one.history_, other.history_)
    assert_allclose(other.weights_ / rate, one.weights_, atol=1e-9)


@pytest.mark.parametrize("y", [AND[1], [0, 1, 1, 2]])
def test_a_traced_mistake_is_a_wrong_output(y):
    t = hk.trace(hk.Perceptron("plain", learning_rate=1, shuffle=False), AND[0], y)
    assert_array_equal(t["mistake"], t["output"] != t["target"])


def test_the_delta_associator_is_traced_by_its_epochs():
    X, Y, weights = np.array([[1.0, 0], [1, 1]]), np.array([[1.0], [2]]), np.zeros((1, 2))
    model = hk.HeteroAssociator("delta", learning_rate=0.1, n_epochs=3, alphabet="real")
    for traced in hk.trace(model, X, Y)["weights"]:
        weights = weights + 0.1 * (Y - X @ weights.T).T @ X
        assert_allclose(traced, weights)
    with pytest.raises(ValueError, match="Set n_epochs"):
        hk.trace(model.set_params(n_epochs=None), X, Y)


def test_a_trace_shows_the_way_to_divergence():
    model = hk.DeltaRegressor(learning_rate=1, n_epochs=50, shuffle=False)
    with pytest.warns(ConvergenceWarning, match="diverged.* ends at step 2"):
        t = hk.trace(model, [[3.0], [4.0]], [1, 2])
    assert_array_equal(t["weights"].ravel(), [3, -41])
    assert t.model.predict([[0]]) == t["bias"][-1]


def test_a_given_rate_makes_a_map_learn_online():
    start = [[0.3, 0.7], [0.6, 0.9], [0.1, 0.5], [0.4, 0.3], [0.8, 0.2]]
    som = hk.SOM(5, neighborhood="bubble", radius=1, final_radius=1, init=start, n_epochs=1)
    assert_allclose(som.set_params(learning_rate=0.2).fit([[0.5, 0.2]]).weights_[3], [0.42, 0.28])
    with pytest.raises(ValueError, match="needs algorithm='online'"):
        som.set_params(algorithm="batch").fit([[0.5, 0.2]])


@pytest.mark.parametrize(
    "model",
    [
        hk.SOM.from_weights([[0.0, 9], [5, 1]], 2, learning_rate=1e-9, n_epochs=1),
        hk.RBM.from_parameters([[2.0, -1]], learning_rate=1e-9, n_epochs=1),
        hk.BoltzmannMachine.from_weights([[0, 2], [2, 0]], learning_rate=1e-9, n_epochs=1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_trace_starts_from_the_weights_that_a_model_was_given(model):
    assert_allclose(hk.trace(model, [[0, 1], [1, 1]])["weights"][0], model.weights_, atol=1e-6)


@pytest.mark.parametrize(
    "model",
    [
        hk.LVQ(1, "lvq2.1", window=1, learning_rate=0.5, n_epochs=3),
        hk.BackpropRegressor(optimizer="sgd", learning_rate=0.7, n_epochs=2),
        hk.BackpropClassifier((4, 4), learning_rate=30, n_epochs=20),
        hk.RBM(8, learning_rate=2, n_epochs=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_rate_that_runs_away_or_collapses_is_refused(model):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"Training (diverged|collapsed).* learning_rate"):
        model.set_params(random_state=0).fit(rng.normal(size=(400, 4)), rng.random(400) < 0.1)
