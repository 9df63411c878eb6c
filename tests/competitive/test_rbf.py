import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from hebbkit import RBFClassifier, RBFRegressor
from hebbkit._data.rows import Rows
from hebbkit.competitive import _readout


def noisy_plane(rng, n_rows):
    X = rng.normal(size=(n_rows, 4))
    return X, X @ [1, -1, 0.5, 0] + 0.3 * rng.normal(size=n_rows)


def test_the_cost_is_that_of_leaving_out_each_row(rng, monkeypatch):
    monkeypatch.setattr(_readout, "_CAUTION", 0)
    hidden, y, weights = rng.random((30, 6)), rng.normal(size=(30, 1)), rng.random(30)
    y += 3 * hidden[:, :1]
    cost, (penalty,) = _readout.choose_penalties(hidden, Rows(hidden, y, weights), False)
    design, errors = np.column_stack([hidden, np.ones(30)]), []
    for row in range(30):
        weighted = design.T * np.where(np.arange(30) == row, 0, weights)
        fit = np.linalg.solve(weighted @ design + np.diag([penalty] * 6 + [0]), weighted @ y)
        errors.append((design[row] @ fit - y[row]).item() ** 2)
    assert np.exp(cost) == pytest.approx(np.average(errors, weights=weights))


def test_a_truth_table_is_learned_by_heart():
    X = (np.arange(16)[:, None] >> np.arange(4)) & 1
    for copies in (1, 20):
        rows = X.repeat(copies, axis=0)
        model = RBFRegressor(random_state=0).fit(rows, rows.sum(axis=1) % 2)
        assert_allclose(model.predict(X), X.sum(axis=1) % 2, atol=0.02)


def test_long_tails_do_not_make_the_fit_swing():
    scores = []
    for seed in range(8):
        X = np.random.default_rng(seed).lognormal(size=(2500, 3))
        y = np.log(X).sum(axis=1)
        model = RBFRegressor(random_state=0).fit(X[:1500], y[:1500])
        scores.append(model.score(X[1500:], y[1500:]))
    assert min(scores) > 0.65
    assert np.mean(scores) > 0.85


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_copies_and_uneven_weights_are_no_reason_to_overfit(rng, form):
    (X, y), test = noisy_plane(rng, 2000), noisy_plane(rng, 500)
    model = RBFRegressor(random_state=0)
    assert model.fit(form(X[:40].repeat(3, axis=0)), form(y[:40].repeat(3))).score(*test) > 0.8
    for weights in (np.exp(-np.arange(2000) / 100), 1.0 * (np.arange(2000) < 100)):
        assert model.fit(form(X), form(y), form(weights)).score(*test) > 0.9


def test_the_width_goes_down_to_the_spacing_of_the_centres(rng):
    x = rng.uniform(-1, 1, (2000, 1))
    y = np.sin(80 * x[:, 0])
    assert RBFRegressor(random_state=0).fit(x[:1500], y[:1500]).score(x[1500:], y[1500:]) > 0.99


@pytest.mark.parametrize(("factor", "shift"), [(1000, 0), (1, 273), (0.001, 0)])
def test_a_stream_follows_a_column_into_another_unit(rng, factor, shift):
    X, y = noisy_plane(rng, 6000)
    X[1500:, 0] = factor * X[1500:, 0] + shift
    regressor, classifier = RBFRegressor(random_state=0), RBFClassifier(random_state=0)
    for at in np.split(np.arange(5000), 50):
        regressor.partial_fit(X[at], y[at])
        classifier.partial_fit(X[at], y[at] > 0, classes=[False, True])
    assert regressor.score(X[5000:], y[5000:]) > 0.9
    assert classifier.score(X[5000:], y[5000:] > 0) > 0.9


def test_single_rows_do_not_spoil_a_fit(rng):
    X, y = noisy_plane(rng, 1000)
    model = RBFRegressor(random_state=0).fit(X[:300], y[:300])
    before = model.score(X[500:], y[500:])
    for row in range(300, 500):
        model.partial_fit(X[[row]], y[[row]])
    assert model.score(X[500:], y[500:]) > before - 0.005
