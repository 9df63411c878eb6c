import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hebbkit import CAM
from tests.reference import memory as reference

x = np.nan


@pytest.mark.parametrize("width", [5, 63, 64, 65])
def test_worked_example(width):
    def pad(rows):
        return np.pad(np.array(rows, float), ((0, 0), (width - 5, 0)))

    table = CAM().fit(pad([[1, 0, 1, 1, 0], [1, 0, 0, 1, 1], [0, 1, 0, 0, 0]]))
    assert_array_equal(table.search(pad([[1, 0, 1, 1, 1]]), 3), [[[1, 1, 5]], [[0, 1, 2]]])
    assert_array_equal(table.match(pad([[1, 0, x, 1, x]])), [[0, 1]])


@given(st.integers(1, 200), st.integers(1, 200), st.booleans(), st.booleans(), st.integers(0, 999))
def test_search_equals_brute_force(n_keys, width, gaps_in_keys, gaps_in_queries, seed):
    rng = np.random.default_rng(seed)
    keys, queries = (
        np.where(rng.random((n, width)) < 0.4 * gaps, x, rng.integers(2, size=(n, width)))
        for n, gaps in ((n_keys, gaps_in_keys), (9, gaps_in_queries))
    )
    table, expected, k = CAM().fit(keys), reference.hamming(queries, keys), 1 + seed % n_keys
    distances, indices = table.search(queries, k)
    assert_array_equal(indices, np.argsort(expected, kind="stable")[:, :k])
    assert_array_equal(distances, np.sort(expected)[:, :k])
    np.testing.assert_equal(table.match(queries), [np.flatnonzero(row == 0) for row in expected])


def test_packed_keys_give_the_same_answers(rng):
    keys, queries = rng.integers(256, size=(2, 70, 11), dtype=np.uint8)
    unpacked = CAM().fit(np.unpackbits(keys, axis=1)).search(np.unpackbits(queries, axis=1), 4)
    assert_array_equal(CAM(packed=True).fit(keys).search(queries, 4), unpacked)
    table = CAM(packed=True).fit([b"ab\0", b"abc"], ["short", "long"])
    assert table.lookup(b"ab\0") == "short"
    assert table.recall(b"abb") == "long"
    with pytest.raises(ValueError, match="0 to 255"):
        table.search([[1, 2, 256]])


def test_lookup_prefers_the_most_specific_key_and_has_a_default():
    table = CAM().fit([[1, x, x], [1, 1, x], [1, 1, x]], [10, 20, 30])
    queries = [[1, 1, 0], [1, 0, 0], [0, 0, 0]]
    assert table.lookup(queries).tolist() == [20, 10, None]
    assert_array_equal(table.lookup(queries, default=-1), np.array([20, 10, -1]), strict=True)
    assert table.add([1, 1, 0], "host").lookup(queries).tolist() == ["host", 10, None]


def test_remove_takes_whole_keys_and_is_all_or_nothing():
    table = CAM().fit([[1, x], [1, 0], [1, x], [0, 0]], list("abcd"))
    with pytest.raises(ValueError, match="Key 1 is not in the table"):
        table.remove([[1, 0], [1, 1]])
    assert table.remove([1, x]).values_.tolist() == ["b", "d"]
    assert table.remove(indices=[0]).lookup([0, 0]) == "d"
    with pytest.raises(ValueError, match="holds only 1 keys"):
        table.search([0, 0], 2)
    assert table.remove(indices=0).lookup([0, 0]) is None
    assert table.match([0, 0]).size == 0


def test_recall_fills_a_keys_gaps_from_the_cue():
    assert_array_equal(CAM().fit([[1, 1, x, x], [0, 0, 0, 0]]).recall([1, x, 1, 0]), [1, 1, 1, 0])
