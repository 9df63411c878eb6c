import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare
from sklearn.datasets import load_digits

from hebbkit import BoltzmannMachine
from tests.reference import boltzmann as reference

XOR = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])
ALGORITHMS = pytest.mark.parametrize("algorithm", ["auto", "chains"])


def random_network(n_units, spread=0.4):
    rng = np.random.default_rng(n_units)
    weights = np.triu(rng.normal(0, spread, (n_units, n_units)), 1)
    return weights + weights.T, rng.normal(0, spread, n_units)


@pytest.fixture
def spins(rng):
    return rng.choice([-1, 1], (12, 5))


@ALGORITHMS
def test_samples_are_independent_and_match_the_enumerated_distribution(algorithm):
    weights, bias = random_network(10)
    machine = BoltzmannMachine.from_weights(
        weights, bias, temperature=1.5, algorithm=algorithm, random_state=0
    )
    numbers = (machine.sample(10_000) > 0) @ 2 ** np.arange(10)[::-1]
    counts = np.bincount(numbers, minlength=1024)
    expected = 10_000 * reference.distribution(weights, bias, 1.5)[1]
    rare = expected < 5
    pooled = (np.append(part[~rare], part[rare].sum()) for part in (counts, expected))
    assert chisquare(*pooled).pvalue > 0.01
    assert abs(np.corrcoef(numbers[1:], numbers[:-1])[0, 1]) < 0.04


def test_deep_valleys_are_sampled_in_proportion():
    machine = BoltzmannMachine.from_weights(1 - np.eye(30), 0.02, random_state=0)
    assert (machine.sample(1000) > 0).mean() == pytest.approx(1 / (1 + np.exp(-1.2)), abs=0.04)
    value, error = machine.log_partition()
    assert 0 < error < 0.05
    assert value == pytest.approx(435 + np.log(2 * np.cosh(0.6)), abs=4 * error)


@pytest.mark.parametrize(("algorithm", "tolerance"), [("auto", 1e-10), ("chains", 0.08)])
def test_inference_matches_the_reference(spins, algorithm, tolerance):
    weights, bias = random_network(8)
    machine = BoltzmannMachine.from_weights(
        weights, bias, 3, temperature=0.8, algorithm=algorithm, random_state=0
    )
    states, chances, log_z = reference.distribution(weights, bias, 0.8)

    def joint(rows):
        return np.array([reference.given(states, chances, row) for row in rows])

    def means(rows):
        return joint(rows) @ states / joint(rows).sum(axis=1, keepdims=True)

    likelihoods = joint(spins).sum(axis=1)
    assert_allclose(machine.log_partition().value, log_z, atol=tolerance)
    assert_allclose(machine.score_samples(spins), np.log(likelihoods), atol=tolerance)
    assert_allclose(machine.transform(spins), means(spins)[:, 5:], atol=tolerance)
    assert_allclose(machine.energy(states), -0.8 * (np.log(chances) + log_z))
    assert_allclose(machine.energy(spins), -0.8 * (np.log(likelihoods) + log_z), atol=tolerance)
    pseudo = sum(np.log(likelihoods / joint(spins * keep).sum(axis=1)) for keep in 1 - np.eye(5))
    assert_allclose(machine.pseudo_log_likelihood(spins), pseudo, atol=3 * tolerance)

    cues = spins * (np.random.default_rng(1).random(spins.shape) < 0.6)
    on = machine.complete(np.where(cues, cues, np.nan), probabilities=True)
    assert_allclose(2 * on - 1, means(cues)[:, :5], atol=tolerance)
    best = joint(cues).reshape(len(cues), 32, 8).sum(axis=2).max(axis=1)
    assert_allclose(joint(machine.complete(cues)).sum(axis=1), best, rtol=2 * tolerance)


@ALGORITHMS
def test_a_row_has_one_answer_alone_or_in_a_batch(spins, algorithm):
    machine = BoltzmannMachine.from_weights(*random_network(9), 4, algorithm=algorithm)
    before = dict(vars(machine))

    def infer(rows):
        on = machine.complete(rows * [1, 0, 1, 0, 1], probabilities=True)
        return np.column_stack([machine.score_samples(rows), machine.transform(rows), on])

    assert_array_equal(infer(spins), np.vstack([infer(row[None]) for row in spins]))
    assert (machine.sample(9) != machine.sample(9)).any()
    assert_array_equal(machine.sample(9, random_state=0), machine.sample(9, random_state=0))
    assert (machine.sample(9, hidden=True) != machine.sample(9, hidden=True, random_state=1)).any()
    assert all(value is before[name] for name, value in vars(machine).items())


def test_zero_weights_make_all_patterns_alike():
    for n_units in (9, 30):
        machine = BoltzmannMachine.from_weights(np.zeros((n_units, n_units)), n_hidden=n_units - 6)
        assert machine.log_partition().value == pytest.approx(n_units * np.log(2))
        assert machine.score(np.ones((1, 6))) == pytest.approx(-6 * np.log(2))


def test_a_step_follows_the_rule(spins):
    weights, bias = random_network(8)
    machine = BoltzmannMachine.from_weights(
        weights, bias, 3, temperature=2, learning_rate=0.1, momentum=0, weight_decay=0
    ).partial_fit(spins)
    clamped, free = reference.correlations(weights, bias, spins, 2)
    assert_allclose(machine.clamped_correlations_, clamped[:8, :8], atol=1e-12)
    assert_allclose(machine.free_correlations_, free[:8, :8])
    assert_allclose(machine.weights_, weights + 0.1 * (clamped - free)[:8, :8], atol=1e-12)
    assert_allclose(machine.bias_, bias + 0.1 * (clamped - free)[8, :8])


def test_chains_learn_as_well_as_enumeration(rng):
    X = (rng.random((300, 1)) < 0.25) ^ (rng.random((300, 12)) < 0.04)
    exact, sampled = (
        BoltzmannMachine(3, algorithm=algorithm, random_state=0)
        .fit(X)
        .set_params(algorithm="auto")
        .score(X)
        for algorithm in ("auto", "chains")
    )
    assert sampled == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize("hidden_pair", [False, True])
def test_the_encoder_finds_four_codes(hidden_pair):
    X, group = np.tile(np.eye(4), 2), np.repeat([0, 1, 2], [4, 4, 2])
    mask = (group[:, None] == group) | (group[:, None] == 2) | (group == 2)
    mask[8:, 8:] = hidden_pair
    for seed in range(3):
        machine = BoltzmannMachine(2, mask=mask, random_state=seed).fit(X)
        assert len(np.unique(machine.transform(X) > 0, axis=0)) == 4
        assert not machine.weights_[~mask].any()
        assert_array_equal(machine.complete(np.where(group[:8] == 0, X, np.nan)), X)


@pytest.mark.parametrize("X", [XOR, 2 * XOR - 1])
def test_xor_needs_hidden_units(X):
    machine = BoltzmannMachine(2, random_state=0).fit(X)
    assert machine.score(X) > np.log(1 / 4) - 0.05
    assert_array_equal(machine.complete(X * [1, 1, np.nan]), X)
    assert set(machine.sample(50).ravel()) == set(X.ravel())
    plain = BoltzmannMachine(0, random_state=0).fit(X)
    assert plain.score(X) == pytest.approx(np.log(1 / 8), abs=0.01)


def test_features_of_float32_rows_are_float32():
    machine = BoltzmannMachine.from_weights(*random_network(5), 2, alphabet="binary")
    single, double = machine.transform(XOR.astype(np.float32)), machine.transform(XOR)
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert_array_equal(single, double.astype(np.float32))


def test_temperature_only_scales_what_is_learned():
    cold, hot = (BoltzmannMachine(2, temperature=T, random_state=0).fit(XOR) for T in (1, 64))
    assert_allclose(hot.weights_, 64 * cold.weights_)


def test_digits_are_modelled_better_than_by_independent_pixels():
    X = load_digits().data
    train, test = X[::2], X[1::2]
    on = ((train > 7).sum(axis=0) + 1) / (len(train) + 2)
    independent = np.log(np.where(test > 7, on, 1 - on)).sum(axis=1).mean()
    machine = BoltzmannMachine(threshold=7, random_state=0).fit(train)
    assert machine.score(test) > independent + 4
    cues = np.where(np.arange(64) < 32, test[:40], np.nan)
    assert (machine.complete(cues) == (test[:40] > 7))[:, 32:].mean() > 0.8


@pytest.mark.parametrize("X", [[[1]], [[0, 1, 1]], np.zeros((5, 30))])
def test_one_pattern_is_learned(X):
    assert BoltzmannMachine(random_state=0).fit(X).score(X) > -0.3


def test_a_stream_of_single_rows_learns(rng):
    machine = BoltzmannMachine(2, random_state=0)
    for row in XOR[rng.integers(4, size=2000)]:
        machine.partial_fit(row[None])
    assert machine.score(XOR) > -1.55


def test_bad_input_is_named():
    build, pair = BoltzmannMachine.from_weights, 1 - np.eye(2)
    for call, words in [
        (lambda: BoltzmannMachine().fit([[0, 0.5]]), "threshold"),
        (lambda: BoltzmannMachine().fit([[0, np.nan]]), "NaN"),
        (lambda: BoltzmannMachine(1, mask=np.ones((3, 3))).fit(XOR), "4 units"),
        (lambda: BoltzmannMachine(1, mask=np.tri(4)).fit(XOR), "symmetric"),
        (lambda: build(np.tri(2, k=-1)), "symmetric"),
        (lambda: build(np.eye(2)), "zero diagonal"),
        (lambda: build(pair, [1, 2, 3]), "bias"),
        (lambda: build(pair, n_hidden=2), "n_hidden"),
        (lambda: build(pair).score([[0, 1]]), "alphabet"),
        (lambda: build(pair).complete([[2, np.nan]]), "alphabet"),
        (lambda: build(pair).sample(0), "n must"),
        (lambda: build(pair).set_params(n_hidden=1).partial_fit([[1, 1]]), "n_hidden changed"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()
