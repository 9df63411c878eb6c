"""Results keep under a change of dtype, order, scale and offset, wherever the maths says so."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone

import hebbkit as hk

QUICK = {"n_epochs": 3, "random_state": 0}
BY_DISTANCE = [
    hk.KNNRegressor(3, weights="distance"),
    hk.KNNClassifier(3),
    hk.SOM((3, 4), **QUICK),
    hk.SOM((3, 4), algorithm="online", **QUICK),
    hk.VectorQuantizer(4, **QUICK),
    hk.NeuralGas(4, **QUICK),
    hk.LVQ(**QUICK),
]
BY_COLUMN = [
    hk.Perceptron(**QUICK),
    hk.DeltaRegressor(**QUICK),
    hk.DeltaClassifier(**QUICK),
    hk.BackpropRegressor((4,), **QUICK),
    hk.FuzzyARTMAP(**QUICK),
]
BY_SUMS = [
    hk.KNNRegressor(3),
    hk.SOM((3, 4), **QUICK),
    hk.DeltaRegressor(batch_size="full", **QUICK),
    hk.HeteroAssociator(),
]
few = settings(max_examples=8)
seeds, scales, offsets = (
    st.integers(0, 999),
    st.sampled_from([1e-6, 0.3, 1e5]),
    st.floats(-1e3, 1e3),
)


def named(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


def table(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(0, [1, 2, 3], (80, 3))
    return X, (X[:, 0] + rng.normal(size=80) > 0).astype(int)


def predictions(model, X, y, order=slice(None)):
    return clone(model).fit(X[order], y[order]).predict(X)


@named(BY_DISTANCE)
@few
@given(seeds, scales, offsets)
def test_one_scale_and_any_offset(model, seed, scale, offset):
    X, y = table(seed)
    assert_allclose(
        predictions(model, (X + offset * np.arange(3)) * scale, y),
        predictions(model, X, y),
        atol=1e-6,
    )


@named(BY_COLUMN)
@few
@given(seeds, st.tuples(scales, scales, scales), offsets)
def test_a_scale_and_an_offset_for_each_column(model, seed, scale, offset):
    X, y = table(seed)
    assert_allclose(
        predictions(model, (X + offset) * scale, y), predictions(model, X, y), atol=1e-6
    )


@named(BY_SUMS)
@few
@given(seeds)
def test_the_order_of_the_rows(model, seed):
    X, y = table(seed)
    order = np.random.default_rng(seed).permutation(len(X))
    assert_allclose(predictions(model, X, y, order), predictions(model, X, y), atol=1e-9)


@named(BY_DISTANCE + BY_COLUMN)
@few
@given(seeds, st.sampled_from([np.uint8, np.int16, np.int64, ">f8", object]))
def test_the_dtype_that_holds_the_numbers(model, seed, dtype):
    X, y = table(seed)
    X = np.clip(128 + 10 * X, 0, 255).round()
    assert_allclose(predictions(model, X.astype(dtype), y), predictions(model, X, y), atol=1e-9)
