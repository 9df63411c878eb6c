import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from hebbkit import LVQ, GrowingNeuralGas, NeuralGas, VectorQuantizer, load, save
from tests.reference import maps as reference


def test_online_worked_example():
    model = VectorQuantizer(2, learning_rate=0.6, init=[[0.2, 0.6, 0.5, 0.9], [0.8, 0.4, 0.7, 0.3]])
    rows = np.array([[1, 1, 0, 0], [0, 0, 0, 1], [1, 0, 0, 0], [0, 0, 1, 1]])
    assert [model.partial_fit(row[None]).predict(row[None])[0] for row in rows] == [1, 0, 1, 0]
    expected = [[0.032, 0.096, 0.680, 0.984], [0.968, 0.304, 0.112, 0.048]]
    assert_allclose(model.weights_, expected)
    assert_allclose(model.set_params(shuffle=False, n_epochs=1).fit(rows).weights_, expected)


def test_batch_learning_is_weighted_k_means(rng):
    X, weights = rng.normal(size=(3000, 4)), rng.random(3000)
    peer = KMeans(7, init=X[:7], max_iter=5, tol=0).fit(X, sample_weight=weights)
    model = VectorQuantizer(7, init=X[:7], n_epochs=5).fit(X, sample_weight=weights)
    assert_allclose(model.weights_, peer.cluster_centers_)
    assert_array_equal(model.quantize(X), model.weights_[peer.labels_])
    assert (np.diff(model.history_["squared_error"]) < 0).all()


def test_a_conscience_wakes_dead_units(rng):
    X, start = rng.normal(size=(2000, 2)), [[0, 0], [40, 40], [50, 40], [-60, 0]]
    assert len(set(VectorQuantizer(4, algorithm="online", init=start).fit_predict(X))) == 1
    assert (
        np.bincount(
            VectorQuantizer(4, conscience=True, init=start, random_state=0).fit_predict(X)
        ).min()
        > 300
    )


def test_a_function_of_the_step_is_a_rate_and_is_never_saved(tmp_path):
    def harmonic(step):
        return 1 / (step + 1)

    model = VectorQuantizer(1, learning_rate=harmonic, init=[[99]]).partial_fit([[1], [2]])
    save(model, tmp_path / "mean.hebb")
    with pytest.raises(ValueError, match="your function 'harmonic'"):
        load(tmp_path / "mean.hebb")
    assert load(tmp_path / "mean.hebb", {"harmonic": harmonic}).partial_fit([[6]]).weights_ == 3
    with pytest.raises(ValueError, match="learning_rate gave -1"):
        model.set_params(learning_rate=lambda step: -1).fit([[1]])


def test_neural_gas_follows_its_formula(rng):
    X, start = rng.normal(size=(60, 3)), np.repeat(rng.normal(size=(10, 3)), 2, axis=0)
    gas = NeuralGas(20, init=start, radius=2, final_radius=2, learning_rate=0.2, shuffle=False)
    assert_allclose(gas.partial_fit(X).weights_, reference.neural_gas(X, start, 0.2, 2), atol=1e-12)


def test_neural_gas_escapes_a_bad_start(rng):
    X = rng.normal(10 * rng.integers(2, size=(800, 3)), 0.3)
    gas = NeuralGas(16, init=np.full((16, 3), 100), random_state=0).fit(X)
    assert gas.quantization_error(X) < 0.6


def test_growing_gas_finds_two_rings(rng):
    angles, radii = rng.uniform(0, 2 * np.pi, 4000), rng.choice([1, 3], 4000)
    X = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    gas = GrowingNeuralGas(60, random_state=0).fit(X)
    assert len(gas.weights_) == 60
    assert len(set(zip(gas.components()[gas.labels_], radii, strict=True))) == 2
    assert_array_equal(gas.graph().sum(axis=0), 2)


@pytest.mark.parametrize("seed", range(8))
def test_small_clusters_get_a_unit(seed):
    X, y = make_blobs([1000, 30, 30], centers=[[0, 0], [12, 0], [0, 12]], random_state=seed)
    labels = VectorQuantizer(3, random_state=seed).fit_predict(X)
    assert len(set(zip(labels, y, strict=True))) == len(set(labels)) == 3


@pytest.mark.parametrize("init", ["k-means++", "sample", np.full((20, 3), 50.0)])
def test_batch_learning_leaves_no_unit_dead(rng, init):
    X = rng.normal(size=(20_000, 3)) * (rng.random((20_000, 1)) < 0.003)
    assert len(set(VectorQuantizer(20, init=init, random_state=0).fit_predict(X))) == 20


@pytest.mark.parametrize("model", [NeuralGas(), GrowingNeuralGas(), LVQ()], ids=repr)
def test_online_steps_refuse_rows_whose_squares_vanish(rng, model):
    X = (rng.normal(size=(50, 3)) * 1e-25).astype(np.float32)
    with pytest.raises(ValueError, match="squares vanish in float32"):
        model.fit(X, np.arange(50) % 2)


@pytest.mark.parametrize("n_units", [100, 300])
def test_a_gas_of_any_size_pulls_by_rank(n_units):
    start = np.random.default_rng(0).lognormal(2, size=(n_units, 2)).round()
    ranks = np.square(start - start[7]).sum(axis=1).argsort(kind="stable").argsort()
    gas = NeuralGas(n_units, radius=5, final_radius=5, learning_rate=0.5, init=start)
    expected = start + 0.5 * np.exp(-ranks / 5)[:, None] * (start[7] - start)
    np.testing.assert_allclose(gas.partial_fit(start[7:8]).weights_, expected, atol=1e-3)
