import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV

from hebbkit import DeltaClassifier, DeltaRegressor
from tests.reference import linear as reference

rng = np.random.default_rng(0)
TABLES = {
    "scales": (rng.normal(size=(500, 6)) + 1e5) * 10.0 ** np.arange(-9, 9, 3),
    "correlated": np.vander(rng.uniform(0, 10, 300), 6),
    "small": rng.normal(size=(12, 8)),
    "heavy tails": rng.standard_cauchy((3000, 5)),
    "duplicates": np.tile(np.sort(rng.normal(size=(200, 2)), axis=0), 2),
}
ROWS = rng.normal(size=(300, 3))
VALUES = ROWS @ [1, -2, 3] + 4 + rng.normal(size=300) / 10


@pytest.mark.parametrize("activation", ["linear", "logistic", "tanh"])
@pytest.mark.parametrize("size", [1, 7, "full"])
def test_an_explicit_rate_is_the_textbook_rule(activation, size):
    rng = np.random.default_rng(1)
    X, Y, init = rng.normal(size=(40, 21)), rng.random((40, 2)), rng.normal(size=(2, 22))
    model = DeltaRegressor(
        activation, learning_rate=0.02, batch_size=size, n_epochs=3, init=init, shuffle=False
    ).fit(X, Y)
    expected = reference.delta(X, Y, init, 0.02, 3, 40 if size == "full" else size, activation)
    np.testing.assert_allclose(np.c_[model.weights_, model.bias_], expected, atol=1e-12)


@pytest.mark.parametrize("size", [1, 16, "full"])
@pytest.mark.parametrize("name", TABLES)
def test_without_a_penalty_it_reaches_least_squares(name, size):
    X, rng = TABLES[name], np.random.default_rng(2)
    y = X / (X.std(axis=0) + (X.std(axis=0) == 0)) @ rng.normal(size=X.shape[1])
    y += rng.standard_t(3, len(X)) + 1e6
    model = DeltaRegressor(weight_decay=0, batch_size=size, random_state=0).fit(X, y)
    assert np.mean((model.predict(X) - y) ** 2) < 1.01 * reference.least_squared_error(X, y)


@pytest.mark.parametrize("size", [1, "full"])
def test_sample_weights_give_weighted_least_squares(size):
    X, y = load_diabetes(return_X_y=True)
    counts = np.random.default_rng(0).integers(4, size=len(X))
    model = DeltaRegressor(batch_size=size, random_state=0).fit(X, y, counts * 1e6)
    X, y = X.repeat(counts, axis=0), y.repeat(counts)
    assert np.mean((model.predict(X) - y) ** 2) < 1.01 * reference.least_squared_error(X, y)


@pytest.mark.parametrize(("size", "rate"), [(1, 0.8), (1, 1e6), (10, 3), ("full", 1e200)])
def test_divergence_names_the_bound(size, rate):
    with pytest.raises(ValueError, match="stability bound"):
        DeltaRegressor(learning_rate=rate, batch_size=size, random_state=0).fit(ROWS, VALUES)


@pytest.mark.parametrize("size", [1, "full"])
def test_the_bound_is_sharp(size):
    X, y, model = [[1.0]], [1.0], DeltaRegressor(batch_size=size, n_epochs=10)
    assert model.set_params(learning_rate=0.99).fit(X, y).history_["error"][-1] < 0.5
    with pytest.raises(ValueError, match=r"stability bound.* about 1\."):
        model.set_params(learning_rate=1.01).fit(X, y)


def test_a_stream_that_diverges_raises():
    model = DeltaRegressor(learning_rate=1.5)
    with pytest.raises(ValueError, match="stability bound"):
        [model.partial_fit(x[None], [y]) for x, y in zip(ROWS, VALUES, strict=True)]


def test_an_outlier_late_in_a_stream_does_no_harm():
    model = DeltaRegressor(random_state=0).partial_fit(ROWS, VALUES)
    model.partial_fit([[1e9, 0, 0]], [1e9])
    assert model.score(ROWS, VALUES) > 0.99


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_a_column_that_wakes_late_in_a_stream_is_learned(scale):
    X, model = np.tile(ROWS, (10, 1)), DeltaRegressor(random_state=0)
    X[:400, 2], X[:, 1] = 0, X[:, 0] + X[:, 1] / 9
    X, y = X * [1, 1, scale], X @ [1, -2, 3]
    for first in range(0, len(X), 50):
        model.partial_fit(X[first : first + 50], y[first : first + 50])
    assert model.score(X, y) > 0.999


def test_training_stops_at_a_steady_state():
    model = DeltaRegressor(learning_rate=0.3, batch_size="full", tol=1e-4).fit(ROWS, VALUES)
    assert model.history_["change"][-1] <= 1e-4 < model.history_["change"][-2]
    assert (np.diff(model.history_["error"]) < 0).all()
    assert len(model.set_params(tol=None, n_epochs=99).fit(ROWS, VALUES).history_) == 99


def test_targets_out_of_reach_are_refused():
    with pytest.raises(ValueError, match="logistic unit gives only 0 to 1"):
        DeltaRegressor("logistic").fit(ROWS, VALUES)


@pytest.mark.parametrize("activation", ["linear", "logistic", "tanh"])
def test_raw_columns_are_classified(activation):
    X, y = load_breast_cancer(return_X_y=True)
    model = DeltaClassifier(activation, random_state=0).fit(X[::2], y[::2])
    assert model.score(X[1::2], y[1::2]) > 0.92
    assert hasattr(model, "predict_proba") == (activation != "linear")


def test_declared_classes_hold_throughout_a_stream():
    model = DeltaClassifier()
    for x, label in zip(ROWS, "aabca", strict=False):
        shares = model.partial_fit([x], [label], classes=list("abc")).predict_proba(ROWS)
        assert shares.shape == (300, 3)
        np.testing.assert_allclose(shares.sum(axis=1), 1)
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(ROWS[:1], ["d"])


@pytest.mark.parametrize("size", [1, 16, "full"])
@pytest.mark.parametrize("mixing", [0, 3])
def test_weight_decay_is_ridge_regression(size, mixing):
    X = ROWS + mixing * ROWS[:, :1]
    model = DeltaRegressor(weight_decay=0.5, batch_size=size, random_state=0).fit(X, VALUES)
    expected = Ridge(0.5 * len(X)).fit(X / X.std(axis=0), VALUES).coef_
    np.testing.assert_allclose(model.weights_[0] * X.std(axis=0), expected, atol=0.01)


def test_with_a_given_rate_the_decay_is_the_textbooks():
    model = DeltaRegressor(learning_rate=0.1, weight_decay=2, init=[[1, 5]]).partial_fit([[3]], [9])
    assert (model.weights_[0, 0], model.bias_[0]) == pytest.approx((1 + 0.1 * (3 - 2), 5.1))


def test_the_automatic_penalty_suits_wide_noise_and_exact_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1060, 50))
    exact = X @ rng.normal(size=50)
    noisy = exact + 7 * rng.normal(size=len(X))
    assert DeltaRegressor(random_state=0).fit(X[:60], exact[:60]).score(X, exact) > 1 - 1e-6
    found = DeltaRegressor(random_state=0).fit(X[:60], noisy[:60]).score(X[60:], noisy[60:])
    assert found > RidgeCV([1, 10, 100]).fit(X[:60], noisy[:60]).score(X[60:], noisy[60:]) - 0.03


def test_softmax_units_learn_multinomial_regression():
    y = np.digitize(VALUES + 3 * np.random.default_rng(0).normal(size=300), [2, 6])
    model = DeltaClassifier(weight_decay=0.01, random_state=0).fit(ROWS, y)
    scaled = ROWS / ROWS.std(axis=0)
    expected = LogisticRegression(C=1 / (0.01 * len(y)), tol=1e-8).fit(scaled, y)
    np.testing.assert_allclose(model.predict_proba(ROWS), expected.predict_proba(scaled), atol=0.01)


def test_a_table_to_learn_by_heart_is_learned():
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert DeltaClassifier(random_state=0).fit(X, [0, 0, 0, 1]).predict(X).tolist() == [0, 0, 0, 1]
    found = DeltaRegressor(random_state=0).fit(np.eye(5), range(5)).predict(np.eye(5))
    np.testing.assert_allclose(found, range(5), atol=1e-6)


def test_a_rare_flag_keeps_its_effect_among_noise():
    rng, is_flagged = np.random.default_rng(0), np.arange(20_000) % 1000 == 7
    X, y = (
        np.c_[rng.normal(size=(20_000, 3)), is_flagged],
        300 * is_flagged + rng.normal(size=20_000),
    )
    assert DeltaRegressor(random_state=0).fit(X, y).weights_[0, -1] == pytest.approx(300, rel=0.05)


def test_rows_of_a_class_without_weight_leave_a_stream_as_it_is():
    model = DeltaClassifier(class_weight={0: 0, 1: 1}).partial_fit(ROWS, VALUES > 4)
    assert model.partial_fit(ROWS[:2], [0, 0]).n_steps_ == len(ROWS)
