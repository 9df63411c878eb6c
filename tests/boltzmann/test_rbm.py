import dask.array as da
import numpy as np
import pytest
from scipy.special import expit, logsumexp, softmax
from scipy.stats import chisquare
from sklearn.datasets import load_digits, load_iris
from sklearn.pipeline import make_pipeline

from hebbkit import RBM
from tests.reference import rbm as reference

PATTERNS = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]])


def parameters(n_hidden, n_features):
    rng = np.random.default_rng(0)
    return [rng.normal(size=size) for size in ((n_hidden, n_features), n_hidden, n_features)]


def blobs(n_features):
    centres = np.repeat([[100], [110]], 100, axis=0)
    return centres + np.random.default_rng(0).normal(size=(200, n_features))


def test_zero_parameters_give_the_uniform_distribution():
    model = RBM.from_parameters(np.zeros((3, 6)))
    np.testing.assert_allclose(model.score_samples(PATTERNS), -6 * np.log(2))
    for method in ("exact", "ais"):
        assert model.log_partition(method) == pytest.approx((9 * np.log(2), 0))


@pytest.mark.parametrize("shape", [(3, 5), (9, 4)])
def test_inference_follows_the_definition(shape):
    W, b, a = parameters(*shape)
    model, X = RBM.from_parameters(W, b, a, random_state=0), reference.states(len(a))
    masses = reference.log_masses(W, b, a)
    np.testing.assert_allclose(model.free_energy(X), -masses)
    np.testing.assert_allclose(model.score_samples(X), masses - logsumexp(masses))
    np.testing.assert_allclose(model.reconstruct(X), expit(expit(X @ W.T + b) @ W + a))
    flipped = masses[np.arange(len(X))[:, None] ^ 1 << np.arange(len(a))]
    pseudo = np.log(expit(masses[:, None] - flipped)).sum(axis=1)
    np.testing.assert_allclose(model.pseudo_log_likelihood(X), pseudo)


@pytest.mark.parametrize("visible", ["bernoulli", "gaussian"])
def test_annealing_agrees_with_enumeration(visible):
    model = RBM.from_parameters(*parameters(5, 7), visible=visible, random_state=0)
    value, error = model.log_partition("ais", n_steps=3000)
    assert 0 < error < 0.2
    assert value == pytest.approx(model.log_partition("exact").value, abs=4 * error)


@pytest.mark.parametrize("is_enumerable", [True, False])
@pytest.mark.parametrize("shape", [(3, 4), (70, 3)])
def test_samples_follow_the_distribution(shape, is_enumerable):
    W, b, a = parameters(*shape)
    model = RBM.from_parameters(W / np.sqrt(len(W)), b, a, random_state=0)
    chances = softmax(model.score_samples(reference.states(len(a))))
    model._state.distribution.is_enumerable = is_enumerable
    numbers = model.sample(10_000, n_steps=40) @ (1 << np.arange(len(a)))[::-1]
    assert chisquare(np.bincount(numbers, minlength=len(chances)), 10_000 * chances).pvalue > 0.001


@pytest.mark.parametrize("center", [True, False])
@pytest.mark.parametrize("copies", [1, 20], ids=["few rows", "many dense rows"])
def test_a_step_follows_the_gradient(center, copies):
    W, b, _ = parameters(70, 6)
    # Such strong visible biases fix the chains' states, which makes the step deterministic.
    a = np.array([200, -200] * 3)
    model = RBM.from_parameters(W, b, a, learning_rate=0.2, batch_size=2 * copies, center=center)
    centres = model._state.visible_center * center, model._state.hidden_center * center
    model.partial_fit(PATTERNS.repeat(copies, axis=0))
    steps = reference.centred_gradient(W, b, PATTERNS, np.array([a > 0]), *centres)
    learned = model.weights_, model.bias_, model.visible_bias_
    for new, old, step in zip(learned, (W, b, a), steps, strict=True):
        np.testing.assert_allclose(new, old + 0.2 * step, atol=1e-4)


def test_momentum_averages_the_gradient_and_decay_shrinks():
    W = parameters(3, 6)[0]
    settings = {"learning_rate": 0.1, "batch_size": 2, "random_state": 0}
    plain, slow, decayed = (
        RBM.from_parameters(W, **settings, **extra).partial_fit(PATTERNS).weights_ - W
        for extra in ({}, {"momentum": 0.75}, {"weight_decay": 0.5})
    )
    np.testing.assert_allclose(slow, plain / 4, atol=1e-6)
    np.testing.assert_allclose(decayed, plain - 0.05 * W, atol=1e-6)


@pytest.mark.parametrize("algorithm", ["pcd", "tempering"])
def test_separate_modes_get_their_shares(algorithm):
    model = RBM(4, algorithm=algorithm, random_state=0).fit(PATTERNS[[0, 0, 0, 1]])
    np.testing.assert_allclose(np.exp(model.score_samples(PATTERNS)), [0.75, 0.25], atol=0.12)


@pytest.mark.parametrize("algorithm", ["pcd", "cd", "tempering"])
def test_digits_are_modelled_better_than_by_independent_pixels(algorithm):
    X = load_digits().data
    model = RBM(12, algorithm=algorithm, threshold=7, n_epochs=30, random_state=0).fit(X)
    assert model.score(X) > -22  # Independent pixels give -25.1.


@pytest.mark.parametrize("n_features", [1, 2, 5])
def test_gaussian_units_work_in_the_units_of_the_data(n_features):
    X = blobs(n_features)
    model = RBM(8, random_state=0).fit(X)
    assert np.abs(model.reconstruct(X) - X).mean() < 1
    assert model.score(X) == pytest.approx(-1.42 * n_features - np.log(2), abs=0.4)
    assert model.sample(2000).mean() == pytest.approx(105, abs=1.5)
    for method in (model.transform, model.reconstruct, model.score_samples):
        np.testing.assert_array_equal(method(X[7:8])[0], method(X)[7])


def test_a_gaussian_density_integrates_to_one():
    model, grid = RBM(3, random_state=0).fit(blobs(1)), np.linspace(80, 130, 2001)
    assert np.trapezoid(np.exp(model.score_samples(grid[:, None])), grid) == pytest.approx(1)


def test_completion_answers_in_the_callers_terms():
    bipolar = RBM(4, random_state=0).fit(2 * PATTERNS - 1)
    assert bipolar.complete([[1, 0, 0, 0, 0, -1]]).tolist() == [[1, 1, 1, -1, -1, -1]]
    assert set(bipolar.sample(50).ravel()) == {-1, 1}
    gaussian = RBM(4, random_state=0).fit(blobs(2))
    completed = gaussian.complete([[100.5, np.nan], [np.nan, 110], [1, 2]])
    np.testing.assert_allclose(completed, [[100.5, 100], [110, 110], [1, 2]], atol=1)


def test_machines_stack():
    X = load_iris().data
    stack = make_pipeline(RBM(8, random_state=0), RBM(3, random_state=0)).fit(X)
    assert [layer.visible_ for layer in stack] == ["gaussian", "bernoulli"]
    codes = stack.transform(X)
    assert np.abs(codes[:50].mean(axis=0) - codes[100:].mean(axis=0)).max() > 0.5


@pytest.mark.parametrize("X", [[[3.0, 4.0]], [[1, 1]], [[0], [0]], [[1e9, 5], [1e9 + 1, 5]]])
def test_tiny_data_is_reproduced(X):
    np.testing.assert_allclose(RBM(random_state=0).fit(X).reconstruct(X), X, atol=0.1, rtol=0)


def test_a_stream_does_not_keep_a_wrong_kind():
    early = RBM(2).partial_fit([[0, 1]]).partial_fit([[7, 3]])
    assert early.visible_ == "gaussian"
    late = RBM(2).partial_fit(np.tile(PATTERNS, (200, 1)))
    with pytest.raises(ValueError, match="visible='gaussian'"):
        late.partial_fit(7 * PATTERNS)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_stray_value_is_found_in_blocks_beyond_the_sample(method, monkeypatch):
    monkeypatch.setattr("hebbkit._data.large_rows._EXAMPLE_ROWS", 4)
    X = np.tile(PATTERNS, (300, 1))
    X[433, 2] = 7
    model = RBM(2, visible="bernoulli", n_epochs=1, random_state=0)
    with pytest.raises(ValueError, match=r"X contains 7 at row .*, column 2"):
        getattr(model, method)(da.from_array(X, (300, -1)))


@pytest.mark.parametrize("n_rows", [2, 400])
@pytest.mark.parametrize(
    ("name", "value"), [("n_hidden", 3), ("visible", "gaussian"), ("threshold", 0.5)]
)
def test_a_stream_refuses_another_kind_of_machine(name, value, n_rows):
    model = RBM(2).partial_fit(np.resize(PATTERNS, (n_rows, 6)))
    with pytest.raises(ValueError, match=f"{name} changed"):
        model.set_params(**{name: value}).partial_fit(PATTERNS)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="diverged"):
        RBM(learning_rate=1e3, random_state=0).fit(blobs(3))
    with pytest.raises(ValueError, match="too many"):
        RBM.from_parameters(np.zeros((40, 40))).log_partition("exact")
    with pytest.raises(ValueError, match="visible_bias"):
        RBM.from_parameters(np.zeros((2, 3)), visible_bias=[1, 2])


@pytest.mark.parametrize("size", [0.1, 15, 2000])
def test_pseudo_likelihood_agrees_with_free_energies_for_any_weights(size):
    W, b, a = parameters(45, 5)
    model, X = RBM.from_parameters(size * W, size * b, a), reference.states(5)
    energies = model.free_energy(X)
    flipped = energies[np.arange(len(X))[:, None] ^ 1 << np.arange(5)]
    expected = -np.logaddexp(0, energies[:, None] - flipped).sum(axis=1)
    np.testing.assert_allclose(model.pseudo_log_likelihood(X), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("top", [1, 1 + 2e-16, 1 + 1e-7])
def test_the_kind_of_unit_follows_the_values_and_not_their_last_bit(top):
    rng = np.random.default_rng(0)
    measures = rng.normal(size=(200, 6))
    measures = (measures - measures.min(axis=0)) / np.ptp(measures, axis=0)
    pixels = rng.beta(0.1, 0.3, (200, 6)).round(2)
    assert RBM(n_epochs=1).fit(top * measures).visible_ == "gaussian"
    assert RBM(n_epochs=1).fit(top * pixels).partial_fit(top * pixels).visible_ == "bernoulli"
