"""Rows, targets and weights stay together, and options mean on blocks what they do in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import hebbkit as hk
from hebbkit._data import shuffle
from hebbkit._data.blocks import MappedBlocks

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(2000, 2)), columns=["a", "b"])
TABLE = TABLE.assign(key=rng.integers(50, size=2000), is_sound=rng.random(2000) < 0.8)
TABLE["y"] = np.where(TABLE.is_sound, 3 * TABLE.a - 2 * TABLE.b, 9)
ROWS = TABLE[["a", "b"]].to_numpy()
MOVES = {
    "shuffle": lambda frame: frame.shuffle("key"),
    "sort": lambda frame: frame.sort_values("key"),
    "index": lambda frame: frame.set_index("key"),
    "merge": lambda frame: frame.merge(dd.from_pandas(pd.DataFrame({"key": range(50)}), 8)),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("batch_size", [1, "full"])
def test_columns_of_a_shuffled_frame_stay_paired(move, batch_size):
    frame = MOVES[move](dd.from_pandas(TABLE, npartitions=8))
    model = hk.DeltaRegressor(batch_size=batch_size, n_epochs=8, random_state=0)
    model.fit(frame[["a", "b"]], frame["y"], frame["is_sound"])
    assert_allclose(model.weights_, [[3, -2]], atol=0.02)


def test_parts_of_different_shuffles_are_refused():
    frame = dd.from_pandas(TABLE, npartitions=8).shuffle("key")
    X = frame[["a", "b"]]
    for parts in ((X.to_dask_array(), frame["y"].to_dask_array()), (X, frame["y"].compute())):
        with pytest.raises(ValueError, match="same Dask shuffle"):
            hk.DeltaRegressor().fit(*parts)


@pytest.mark.parametrize("is_mapped", [True, False])
def test_shuffled_blocks_hold_each_row_once_and_draw_on_all_parts(is_mapped, monkeypatch):
    monkeypatch.setattr(shuffle, "_LEAST_VALUES", 1)
    monkeypatch.setattr("hebbkit._data.blocks._BLOCK_VALUES", 1000)
    rows = np.arange(10_000)
    X = rows[:, None] if is_mapped else da.from_array(rows[:, None], 1000)
    blocks = MappedBlocks(X, -rows, None) if is_mapped else hk._data.as_blocks(X, -rows)
    visited = list(shuffle.Shuffler(blocks, 1, 0).visit(0))
    assert_array_equal(np.sort(np.concatenate([block.X[:, 0] for block in visited])), rows)
    assert len(visited) == 10
    for block in visited:
        assert_array_equal(block.X[:, 0], -block.y)
        assert np.bincount(block.X[:, 0] // 2500, minlength=4).min() > 150


@pytest.mark.parametrize("batch_size", ["auto", "full"])
def test_early_stopping_on_blocks_keeps_the_best_weights(batch_size):
    X, y = da.from_array(ROWS, (500, 2)), rng.integers(2, size=len(ROWS))
    model = hk.BackpropClassifier(batch_size=batch_size, n_epochs=300, random_state=0)
    errors = (
        model.set_params(early_stopping=True, patience=2).fit(X, y).history_["validation_error"]
    )
    assert len(errors) == errors.argmin() + 3 < 300


def test_unshuffled_blocks_give_the_bits_of_memory():
    model = hk.Perceptron("pocket", learning_rate=1, n_epochs=4, shuffle=False)
    y = TABLE.y.to_numpy() > 0
    expected = model.fit(ROWS, y).weights_, model.history_
    np.testing.assert_equal(
        (model.fit(da.from_array(ROWS, (300, 2)), y).weights_, model.history_), expected
    )


def test_all_tied_rows_vote_across_blocks():
    X, y = np.sign(ROWS), np.sort(rng.random(len(ROWS)) < 0.7)
    spread = hk.KNNClassifier().fit(da.from_array(X, (300, 2)), y)
    assert_allclose(spread.predict_proba(X[:9]), hk.KNNClassifier().fit(X, y).predict_proba(X[:9]))


@pytest.mark.parametrize("chunks", [None, 700])
def test_an_xarray_is_an_array(chunks):
    X = xr.DataArray(ROWS) if chunks is None else xr.DataArray(ROWS).chunk(chunks)
    expected = hk.SOM((3, 3)).fit(ROWS).predict(ROWS)
    assert_array_equal(np.asarray(hk.SOM((3, 3)).fit(X).predict(X)), expected)


@pytest.mark.parametrize("is_frame", [True, False])
def test_pandas_output_of_dask_rows_is_lazy(is_frame):
    table = TABLE[["a", "b"]].set_axis(range(5, 2005)) if is_frame else ROWS
    model = hk.VectorQuantizer(3, random_state=0).set_output(transform="pandas").fit(table)
    X = dd.from_pandas(table, 4) if is_frame else da.from_array(ROWS, (500, 2))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("Something was computed.")):
        lazy = model.transform(X)
    pd.testing.assert_frame_equal(lazy.compute(), model.transform(table))
