import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hebbkit as hk

rng = np.random.default_rng(0)
X = rng.normal(5, [1, 2, 3, 4, 5, 6], (900, 6))
BITS = rng.integers(2, size=(900, 6))
Y = X @ rng.normal(size=(6, 2)) + rng.normal(size=(900, 2))
LABELS = np.array(["a", "b", "c"])[np.digitize(X[:, 0], [4.5, 5.5])]
WEIGHTS = np.r_[np.zeros(100), rng.random(800)]
FULL = {"batch_size": "full", "n_epochs": 8, "random_state": 0}


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def as_array(values):
    return da.from_array(values, ((1, 99, 0, 500, 300), *[4] * (values.ndim - 1)))


def as_frame(values):
    table = pd.DataFrame(values).add_prefix("x") if values.ndim == 2 else pd.Series(values)
    return dd.from_pandas(table, npartitions=3 + values.ndim)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("cut", [as_array, as_frame])
@pytest.mark.parametrize(
    ("model", "rows", "y", "weights"),
    [
        (hk.SOM(n_clusters=3, n_epochs=4), np.where(BITS & (X > 8), np.nan, X), None, None),
        (hk.SOM((3, 4), init="sample", n_epochs=4, random_state=0), X, None, WEIGHTS),
        (hk.SOMClassifier((3, 4), n_epochs=4), X, LABELS, None),
        (hk.VectorQuantizer(5, n_epochs=4, random_state=0), X, None, WEIGHTS),
        (hk.AutoAssociator(ridge=50), X, None, None),
        (hk.HeteroAssociator(), BITS, Y, None),
        (hk.HeteroAssociator("delta", n_epochs=9), X, Y[:, 0], None),
        (hk.HeteroAssociator("hebb"), BITS, BITS[::-1], None),
        (hk.HeteroAssociator("willshaw"), BITS * (X > 16), BITS[::-1] * (X > 14), None),
        (hk.Hopfield("hebb", random_state=0), BITS, None, None),
        (hk.Hopfield(random_state=0), 2 * BITS - 1, None, None),
        (hk.HebbClassifier(), BITS, LABELS, WEIGHTS),
        (hk.DeltaRegressor(**FULL), X, Y, WEIGHTS),
        (hk.DeltaClassifier(**FULL), X, LABELS, None),
        (hk.BackpropClassifier((5,), **FULL), X, LABELS, WEIGHTS),
        (hk.BackpropRegressor((5,), **FULL), X, Y, None),
    ],
    ids=lambda value: type(value).__name__ if hasattr(value, "fit") else "",
)
def test_reductions_give_the_result_in_memory(model, rows, y, weights, cut):
    options = {} if weights is None else {"sample_weight": weights}
    expected = clone(model).fit(rows, y, **options)
    found = clone(model).fit(cut(rows), None if y is None else cut(y), **options)
    for ours, theirs in zip(found.weights_, expected.weights_, strict=True):
        assert_allclose(ours, theirs, rtol=1e-8, atol=1e-9)
    complete = np.nan_to_num(rows)
    ours, theirs = found.predict(cut(complete)).compute(), expected.predict(complete)
    assert_allclose(ours, theirs, atol=1e-8) if theirs.dtype.kind == "f" else assert_array_equal(
        ours, theirs
    )


def test_a_maps_measures_are_reductions():
    som = hk.SOM((4, 4), n_epochs=3).fit(X)
    for measure in (som.quantization_error, som.topographic_error, som.hits):
        assert_allclose(measure(as_array(X), WEIGHTS), measure(X, WEIGHTS))


def test_a_summarised_memory_goes_on_and_is_saved(tmp_path):
    hk.save(hk.Hopfield().fit(as_array(BITS)).partial_fit(BITS[:9]), tmp_path / "memory.hebb")
    memory = hk.load(tmp_path / "memory.hebb").forget(BITS[:4]).partial_fit(as_array(BITS))
    assert len(memory.patterns_) == 5
    assert_allclose(
        memory.weights_, hk.Hopfield().fit(np.vstack([BITS, BITS[4:9], BITS])).weights_, atol=1e-12
    )


def test_a_summary_refuses_patterns_that_are_coded_otherwise():
    memory = hk.AutoAssociator().fit(as_array(BITS))
    for more in (X, as_array(X)):
        with pytest.raises(ValueError, match="so far were two-valued"):
            memory.partial_fit(more)
    with pytest.raises(ValueError, match="rule changed"):
        memory.set_params(rule="hebb").partial_fit(BITS)


def test_few_patterns_in_blocks_are_kept_as_they_are():
    wide = rng.integers(256, size=(1030, 1040), dtype=np.uint8)
    memory = hk.AutoAssociator("hebb").fit(da.from_array(wide, (300, -1)))
    assert_array_equal(memory.patterns_, wide, strict=True)


def test_an_online_rule_streams_the_rows_in_order():
    som = hk.SOM((3, 3), algorithm="online", init=X[:9], shuffle=False, n_epochs=2)
    assert_array_equal(clone(som).fit(as_array(X)).weights_, som.fit(X).weights_)
    order = np.argsort(LABELS)
    sorted_rows, sorted_labels = da.from_array(X[order], (30, 6)), LABELS[order]
    assert hk.DeltaClassifier(random_state=0).fit(sorted_rows, sorted_labels).score(X, LABELS) > 0.8


@pytest.mark.parametrize("lazy", [False, True])
def test_searches_merge_the_blocks_exactly(lazy):
    rounded, ask = X.round() // 3, as_array if lazy else np.asarray
    keys = np.where(X > 11, np.nan, BITS)
    for model, rows, y, methods in [
        (
            hk.KNNClassifier(4, weights="distance"),
            rounded,
            LABELS,
            ["kneighbors", "predict", "predict_proba"],
        ),
        (hk.KNNRegressor(3, metric="manhattan"), rounded, Y, ["predict"]),
        (hk.CAM(), keys, LABELS, ["search", "recall", "lookup"] + ["match"] * (not lazy)),
    ]:
        whole, spread, queries = (
            clone(model).fit(rows, y),
            clone(model).fit(as_array(rows), y),
            rows[::-1],
        )
        for name in methods:
            (found,) = dask.compute(getattr(spread, name)(ask(queries)))
            np.testing.assert_equal(found, getattr(whole, name)(queries))
    with pytest.raises(ValueError, match="leaves its rows in a Dask collection"):
        spread.partial_fit(rows, y)


def test_bad_blocks_are_located():
    broken = X.copy()
    broken[700, 2] = np.inf
    with pytest.raises(ValueError, match=r"block that starts at row 600: .* row 100, column 2"):
        hk.SOM().fit(as_array(broken))
    with pytest.raises(ValueError, match="X has 900 rows but y has 899"):
        hk.DeltaRegressor().fit(as_array(X), Y[1:])
    with pytest.raises(ValueError, match="keeps every row"):
        hk.ModernHopfield().fit(as_array(X))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_memory_map_is_not_copied(tmp_path, dtype):
    rows = np.lib.format.open_memmap(tmp_path / "rows.npy", "w+", dtype, (500_000, 64))
    rows[:] = np.resize(rng.integers(200, size=(1009, 64), dtype=np.uint8), rows.shape)
    som = hk.SOM((3, 3), n_epochs=2, n_jobs=2)
    expected = clone(som).fit(np.array(rows))
    tracemalloc.start()
    labels, error = som.fit_predict(rows), som.quantization_error(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 64e6
    assert_array_equal(labels, expected.labels_)
    assert error == pytest.approx(expected.quantization_error(np.array(rows)))


def test_a_checkpoint_of_other_work_is_refused(tmp_path):
    path = tmp_path / "map.hebb"
    hk.fit_with_checkpoints(hk.SOM((2, 2), n_epochs=2), X, path=path)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="other data"):
        hk.fit_with_checkpoints(hk.SOM((2, 2), n_epochs=2), X + 1, path=path)
    with pytest.raises(ValueError, match="made with n_epochs=2"):
        hk.fit_with_checkpoints(hk.SOM((2, 2), n_epochs=3), X, path=path)
    assert path.read_bytes() == before
