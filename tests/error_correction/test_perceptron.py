import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris

from hebbkit import Perceptron
from tests.reference.linear import perceptron_path

ALGORITHMS = ["averaged", "plain", "pocket"]


@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("algorithm", ["plain", "averaged"])
def test_an_explicit_rate_is_the_textbook_rule(algorithm, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(3, size=(200, 21)), rng.integers(n_classes, size=200)
    model = Perceptron(algorithm, learning_rate=0.5, n_epochs=3, shuffle=False).fit(X, y)
    path = perceptron_path(X, y, 0.5, 3)
    expected = path[-1] if algorithm == "plain" else path.mean(axis=0)
    np.testing.assert_allclose(np.c_[model.weights_, model.bias_], expected, atol=1e-9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e6)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_separable_rows_are_all_classified(algorithm, scale, offset, dtype):
    X, y = (np.arange(1, 7)[:, None] * scale + offset).astype(dtype), [0, 0, 0, 0, 0, 1]
    for seed in range(5):
        model = Perceptron(algorithm, random_state=seed).fit(X, y)
        assert model.score(X, y) == 1
        assert np.flatnonzero(model.history_["corrections"] == 0) == [len(model.history_) - 1]
        assert model.weights_.dtype == dtype


def test_the_pocket_never_gets_worse_and_beats_the_last_weights():
    X, y = load_iris(return_X_y=True)
    scores = [
        Perceptron("pocket", n_epochs=n, random_state=0).fit(X, y).score(X, y) for n in (1, 5, 40)
    ]
    assert scores == sorted(scores)
    assert scores[-1] >= Perceptron("plain", n_epochs=40, random_state=0).fit(X, y).score(X, y)


def test_rows_without_weight_teach_nothing():
    X, y = [[0], [1], [2], [3], [0]], [0, 0, 1, 1, 1]
    model = Perceptron(random_state=0).fit(X, y, sample_weight=[1, 1, 1, 1, 0])
    assert model.predict(X).tolist() == [0, 0, 1, 1, 0]


def test_a_stream_of_single_rows_learns_digits():
    (X, y), model = load_digits(return_X_y=True), Perceptron(random_state=0)
    for row in range(1200):
        model.partial_fit(X[row : row + 1], y[row : row + 1], classes=range(10))
    assert model.score(X[1200:], y[1200:]) > 0.8


def test_init_is_in_the_units_of_the_data():
    X, y = [[10], [20], [30]], [0, 0, 1]
    model = Perceptron(init=[1, -25]).fit(X, y)
    np.testing.assert_allclose(np.c_[model.weights_, model.bias_], [[1, -25]])
    with pytest.raises(ValueError, match="init has shape"):
        Perceptron(init=[1, 2, 3]).fit(X, y)
    with pytest.raises(ValueError, match="learning_rate changed"):
        model.set_params(learning_rate=1).partial_fit(X, y)


def test_a_rarely_lit_pixel_takes_no_huge_step():
    X, y = load_digits(return_X_y=True)
    weights = np.abs(Perceptron("plain", random_state=0).fit(X[:300], y[:300]).weights_)
    assert weights.max() < 20 * np.median(weights)
