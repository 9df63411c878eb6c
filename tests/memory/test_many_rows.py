"""Inputs that are large enough to be cut into blocks."""

import tracemalloc

import numpy as np
import pytest

import hebbkit
from hebbkit import BAM, AutoAssociator, HeteroAssociator, Hopfield, ModernHopfield


def bits(n_rows, n_features):
    return np.random.default_rng(0).integers(2, size=(n_rows, n_features)).astype(np.float32)


@pytest.mark.parametrize("shape", [(150_001, 7), (1100, 1030), (250, 230)])
def test_hebb_sums_are_those_of_one_product(shape):
    X = np.random.default_rng(0).normal(size=shape)
    weights = [AutoAssociator("hebb", n_jobs=n_jobs).fit(X).weights_ for n_jobs in (1, 2)]
    np.testing.assert_array_equal(*weights)
    np.testing.assert_allclose(weights[0], X.T @ X, atol=1e-8)


def test_tall_least_squares_finds_the_bias():
    X = bits(50_000, 6)
    y = X @ np.arange(6) + 3.5
    np.testing.assert_allclose(HeteroAssociator().fit(X, y).predict(X.astype(float)), y)


@pytest.mark.parametrize("stray", [0.5, 257, -1, 1e30, np.nan])
def test_a_stray_value_in_the_last_block_is_named(stray):
    X = bits(50_000, 8)
    X[-1, 3] = stray
    with pytest.raises(ValueError, match=r"at row \d+, column \d"):
        Hopfield("hebb").fit(X)
    if abs(stray) < 1000:
        assert AutoAssociator("hebb").fit(X).patterns_[-1, 3] == stray


@pytest.mark.parametrize(
    "memory", [Hopfield("hebb", random_state=0), Hopfield("hebb", update="sync"), BAM("hebb")]
)
@pytest.mark.parametrize("n_patterns", [5, 60])
def test_cues_in_blocks_end_as_they_do_alone(memory, n_patterns):
    cues = bits(9001, 100)
    memory.fit(cues[:n_patterns], cues[-n_patterns:])
    together, info = memory.recall(cues, return_info=True)
    for row in range(0, len(cues), 500):
        alone, own = memory.recall(cues[row], return_info=True)
        np.testing.assert_array_equal(together[row], alone)
        assert (info.steps[row], info.cycled[row]) == (own.steps, own.cycled)


def test_sharpness_comes_from_the_closest_distinct_pair():
    X = np.random.default_rng(0).normal(1000, size=(200, 900)).astype(np.float32)
    X[[50, 199]] = X[3]
    X[199, 0] += 0.25
    assert ModernHopfield().fit(X).beta_ == pytest.approx(64 / (0.25**2 / 2))


@pytest.mark.parametrize(
    "model",
    [
        hebbkit.ModernHopfield(),
        hebbkit.ModernHopfield(beta=1e-5),
        hebbkit.AutoAssociator(),
        hebbkit.RBM(4, n_epochs=1, random_state=0),
    ],
    ids=repr,
)
def test_bytes_are_not_copied_into_floats(model, rng):
    X = rng.integers(256, size=(60_000, 300), dtype=np.uint8) * (np.arange(300) > 9).astype(
        np.uint8
    )
    cues = np.where(np.arange(300) == 20, np.nan, X[:3] + 0.5)
    answer = model.complete if isinstance(model, hebbkit.RBM) else model.recall
    model.fit(X[:2000] * 1.0)
    expected = answer(cues)
    model.fit(X[:2000])
    np.testing.assert_allclose(answer(cues), expected, atol=1e-6)
    tracemalloc.start()
    model.fit(X)
    answer(cues)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
