import runpy
from pathlib import Path

import numpy as np
import pytest

import hebbkit
from hebbkit import AdaptiveFilter
from tests.reference import filters as reference

RULES = pytest.mark.parametrize("rule", ["lms", "nlms", "rls"])
RESPONSE = np.array([0.5, -0.4, 0.3, 0.1])


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def echo(x):
    return np.convolve(x, RESPONSE)[: len(x)] + 0.01 * noise(len(x), 1)


@pytest.mark.parametrize("shape", [(400,), (400, 3)])
@pytest.mark.parametrize(
    "settings",
    [
        {"rule": "lms", "learning_rate": 0.01},
        {"rule": "nlms", "learning_rate": 0.5, "epsilon": 0.001},
        {"rule": "rls", "forgetting": 0.99, "epsilon": 0.1},
    ],
)
def test_the_rules_are_the_textbooks(settings, shape):
    x, d, model = noise(shape), noise(400, 2), AdaptiveFilter(5, **settings)
    expected, weights = reference.adapt(reference.tap_rows(x, 5), d, **settings)
    output, error = model.filter(x, d)
    np.testing.assert_allclose(output, expected, atol=1e-9)
    np.testing.assert_allclose(model.weights_[0], weights, atol=1e-9)
    np.testing.assert_array_equal(error, d - output)


@RULES
@pytest.mark.parametrize(("n_taps", "shape"), [(1, (300,)), (37, (300,)), (9, (300, 2))])
def test_chunks_files_and_rows_give_the_same_bits(rule, n_taps, shape, tmp_path):
    x, d = noise(shape), noise(300, 2)
    whole, model, parts = AdaptiveFilter(n_taps, rule), AdaptiveFilter(n_taps, rule), []
    for chunk in np.split(np.arange(300), [1, 2, 5, 100, 101]):
        parts.append(model.filter(x[chunk], d[chunk]))
        hebbkit.save(model, tmp_path / "filter.hebb")
        model = hebbkit.load(tmp_path / "filter.hebb")
    np.testing.assert_array_equal(np.hstack(parts), whole.filter(x, d))
    by_rows = AdaptiveFilter(rule=rule).fit(reference.tap_rows(x, n_taps), d)
    np.testing.assert_array_equal(by_rows.weights_, whole.weights_)
    np.testing.assert_array_equal(by_rows.predict(reference.tap_rows(x, n_taps)), whole.apply(x))


def test_frozen_weights_are_a_plain_filter():
    x, model = noise(600), AdaptiveFilter(4)
    model.filter(x[:500], echo(x)[:500])
    expected = np.convolve(x, model.weights_[0])[:600]
    np.testing.assert_allclose(model.filter(x[500:], x[500:], adapt=False)[0], expected[500:])
    np.testing.assert_allclose(model.apply(x), expected)


@RULES
@pytest.mark.parametrize(("x_scale", "d_scale"), [(1e-100, 1e-100), (1e-9, 1e6), (1e100, 1)])
def test_defaults_do_not_depend_on_scale(rule, x_scale, d_scale):
    x = noise(2000)
    _, expected = AdaptiveFilter(8, rule).filter(x, echo(x))
    _, error = AdaptiveFilter(8, rule).filter(x * x_scale, echo(x) * d_scale)
    np.testing.assert_allclose(error / d_scale, expected, atol=1e-9)
    assert expected[-500:].std() < 0.012


@RULES
def test_tiny_rows_leave_finite_weights(rule):
    model = AdaptiveFilter(rule=rule).fit([[0, 0], [1e-200, 0], [1, 2]], [1, 1, 1])
    assert 0 < np.abs(model.weights_).max() < 1


@RULES
@pytest.mark.parametrize("level", [1e-100, 1e-16, 1e-5])
@pytest.mark.parametrize("length", [1, 500])
def test_a_faint_lead_in_does_not_spoil_the_weights(rule, level, length):
    x = noise(length + 2000)
    x[:length] *= level
    _, error = AdaptiveFilter(8, rule).filter(x, echo(x))
    assert np.abs(error).max() < 20
    assert error[-500:].std() < 0.012


@pytest.mark.parametrize("forgetting", ["auto", 0.95])
@pytest.mark.parametrize("lull", ["silence", "hiss", "sine", "constant"])
def test_rls_does_not_wind_up(lull, forgetting):
    t = np.arange(100_000)
    middle = {
        "silence": 0 * t,
        "hiss": 1e-9 * noise(len(t)),
        "sine": np.sin(0.3 * t),
        "constant": 1 + 0 * t,
    }[lull]
    x = np.concatenate([noise(500), middle, noise(500, 3)])
    _, error = AdaptiveFilter(8, "rls", forgetting=forgetting).filter(x, echo(x))
    assert error[1000:-500].std() < 0.012
    assert np.abs(error).max() < 100
    assert error[-300:].std() < 0.013


def test_rls_starts_without_a_burst():
    for seed in range(100):
        x = np.convolve(noise(100, seed), [1, 0.6], "same")
        d = np.convolve(x, noise(16, seed + 100))[:100] + 0.05 * noise(100, seed + 200)
        assert np.abs(AdaptiveFilter(16, "rls").filter(x, d)[1]).max() < 10 * d.std()


def test_rls_predicts_pulses_like_a_lasers():
    t = np.arange(10_000)
    pulses = np.round(4 * np.exp((1 + t % 400 / 200) * (1 + np.sin(0.8 * t)) / 1.5))
    _, error = AdaptiveFilter(16, "rls").filter(pulses[:-1].astype(np.uint8), pulses[1:])
    assert error[500:].std() < 0.3 * pulses.std()


@pytest.mark.parametrize("count", [100, 5000])
def test_a_diverging_rate_names_the_bound_and_leaves_the_filter_as_it_was(count):
    x, model = np.sign(noise(count)) * 10, AdaptiveFilter(4, "lms")
    model.filter(x, echo(x))
    before = model.weights_.copy()
    with pytest.raises(ValueError, match=r"stability bound.* 0\.005"):
        model.set_params(learning_rate=0.01).filter(x, echo(x))
    np.testing.assert_array_equal(model.weights_, before)
    with pytest.raises(ValueError, match="bound is 2"):
        AdaptiveFilter(4, learning_rate=2.5).filter(x, x)


def test_bad_signals_are_named():
    x, model = noise(20), AdaptiveFilter(4)
    model.filter(x, x)
    for call, words in [
        (lambda: AdaptiveFilter().filter(x, x), "n_taps"),
        (lambda: AdaptiveFilter(4).fit(x[:, None], x), r"filter\(x, d\)"),
        (lambda: model.filter(x, x[1:]), "20 samples"),
        (lambda: model.filter(x, x * np.nan), "d contains NaN"),
        (lambda: model.filter(noise((20, 2)), x), "2 channels"),
        (lambda: model.set_params(rule="rls").filter(x, x), "rule changed"),
        (lambda: model.set_params(n_taps=9).filter(x, x), "n_taps is 9"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


def test_the_example_removes_hum():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/remove_hum.py"))
    heart = 1000 + example["synthetic_ecg"](360)
    hum = 0.5 * np.sin(2 * np.pi * 50.02 * np.arange(len(heart)) / 360 + 1)
    cleaned = example["remove_hum"](heart + hum, 360, 50)
    assert (cleaned - heart)[720:].std() < 0.05 * hum.std()


def test_the_default_learns_a_table_of_unscaled_columns():
    X = noise((500, 3)) * [1000, 1, 0.1] + [3000, 5, 0]
    y = X @ [0.001, 1, 10]
    assert AdaptiveFilter().fit(X, y).score(X, y) > 0.99


def test_fit_takes_a_signal():
    x, whole = noise(200), AdaptiveFilter(8)
    d = echo(x)
    whole.filter(x, d)
    parts = AdaptiveFilter(8).fit(x[:90], d[:90]).partial_fit(x[90:], d[90:])
    np.testing.assert_array_equal(parts.predict(x), whole.apply(x))


@pytest.mark.parametrize("rows_a_call", [1, 100])
@pytest.mark.parametrize(("x_unit", "y_unit"), [([1e-3, 1, 1], 1), (1e-3, 1), (1, 1e-3)])
def test_a_table_follows_a_smaller_unit_within_1500_rows(rows_a_call, x_unit, y_unit):
    X, model = noise((3000, 3)), AdaptiveFilter()
    y = X.sum(axis=1) + 0.1 * noise(3000, 1)
    X[1500:] *= x_unit
    y[1500:] *= y_unit
    for rows in np.split(np.arange(3000), 3000 // rows_a_call):
        model.partial_fit(X[rows], y[rows])
    assert model.score(X[1500:], y[1500:]) > 0.98


def test_a_steady_table_never_starts_afresh():
    X, model = 100 + noise((2500, 3)), AdaptiveFilter()
    for row in X:
        model.partial_fit(row[None], row[:1])
    assert model.n_steps_ == model.n_active_ == len(X)


def test_a_signal_may_follow_the_first_rows_of_a_table():
    x = noise(100)
    rows, d = reference.tap_rows(x, 4), echo(x)
    model = AdaptiveFilter().partial_fit(rows[:20], d[:20])
    model.filter(x[20:40], d[20:40], adapt=False)
    model.partial_fit(rows[20:40], d[20:40])
    assert np.abs(model.filter(x[40:], d[40:])[1]).max() < 0.05
    assert model.n_steps_ == 100
