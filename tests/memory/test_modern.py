import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.datasets import load_digits

from hebbkit import ModernHopfield, trace_recall
from hebbkit.memory import flip_bits

RULES = ("softmax", "polynomial")


@pytest.mark.parametrize("rule", RULES)
def test_bytes_do_not_overflow_and_long_patterns_do_not_capture(rule):
    stored = np.uint8([[255, 0], [0, 255]])
    assert_array_equal(ModernHopfield(rule).fit(stored).recall(np.uint8([250, 5])), [255, 0])
    assert_array_equal(ModernHopfield(rule).fit([[1, 0], [3, 3]]).recall([1, 0]), [1, 0])


@pytest.mark.parametrize("beta", [0.05, 3, 40])
@pytest.mark.parametrize("metric", ["euclidean", "dot"])
def test_one_step_is_attention(rng, beta, metric):
    X, values, cues = rng.normal(size=(300, 9)), rng.normal(size=(300, 4)), rng.normal(size=(20, 9))
    scores = -cdist(cues, X, "sqeuclidean") / 2
    if metric == "dot":
        scores = cues @ X.T - (cues**2).sum(axis=1, keepdims=True) / 2
    memory = ModernHopfield(beta=beta, metric=metric, max_steps=1)
    assert_allclose(memory.fit(X).recall(cues), softmax(beta * scores, axis=1) @ X, atol=1e-9)
    assert_allclose(
        memory.fit(X, values).recall(cues), softmax(beta * scores, axis=1) @ values, atol=1e-9
    )
    assert_allclose(memory.energy(cues), -logsumexp(beta * scores, axis=1) / beta)


def test_polynomial_step_on_spins(rng):
    X, cues = rng.choice([-1, 1], (40, 51)), rng.choice([-1, 1], (30, 51))
    memory, overlaps = (
        ModernHopfield("polynomial", degree=4, max_steps=1).fit(X),
        np.maximum(cues @ X.T, 0),
    )
    fields = overlaps**3 @ X
    assert_array_equal(memory.recall(cues), np.where(fields == 0, cues, np.sign(fields)))
    assert_allclose(memory.energy(cues), -((overlaps / 51) ** 4).sum(axis=1), rtol=1e-5)


@pytest.mark.parametrize(
    "memory", [ModernHopfield(beta=0.4), ModernHopfield("polynomial", degree=5)]
)
@pytest.mark.parametrize("kind", [np.sign, np.positive])
def test_energy_never_rises(rng, memory, kind):
    memory.fit(kind(rng.normal(size=(60, 21))))
    for cue in kind(rng.normal(size=(5, 21))):
        assert (np.diff(trace_recall(memory, cue).energy) < 1e-6).all()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(
    ("dtype", "scale", "offset"), [("f8", 1e-6, 0), ("f8", 1, 1e9), ("f4", 1e3, 1e6)]
)
def test_defaults_work_at_any_scale(rng, rule, dtype, scale, offset):
    X = (load_digits().data[:500] * scale + offset).astype(dtype)
    cues = X + rng.normal(0, 0.7 * scale, X.shape).astype(dtype)
    cues[::2, :6] = np.nan
    assert_array_equal(ModernHopfield(rule).fit(X).recall(cues), X, strict=True)


def test_memory_does_not_grow_with_cues_times_patterns(rng):
    X = rng.random((12_000, 128)) < 0.5
    memory, cues = ModernHopfield().fit(X), flip_bits(X, 0.1, 0)
    memory.recall(cues[:2])
    tracemalloc.start()
    recalled = memory.set_params(n_jobs=2).recall(cues)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(recalled, X)
    assert peak < 40e6


@pytest.mark.parametrize("size", [1e-25, 1e-18, 1e15])
def test_float32_patterns_of_any_size_are_recalled(rng, size):
    X = (rng.normal(size=(200, 17)) * size).astype(np.float32)
    np.testing.assert_array_equal(ModernHopfield().fit(X).recall(X * np.float32(1.01)), X)


def test_patterns_whose_squares_vanish_are_refused(rng):
    with pytest.raises(ValueError, match="differ by too little"):
        ModernHopfield().fit(rng.normal(size=(9, 5)) * 1e-170)
