import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hebbkit import BAM, CAM, AutoAssociator, HeteroAssociator, Hopfield, ModernHopfield
from hebbkit.memory import capacity_curve

BITS = np.random.default_rng(0).integers(2, size=(4, 12))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_arguments_have_their_usual_names_too(method):
    for model in BAM, HeteroAssociator, ModernHopfield:
        assert_array_equal(getattr(model(), method)(X=BITS, Y=BITS[::-1]).recall(BITS), BITS[::-1])
    assert getattr(CAM(), method)(keys=BITS, values=list("abcd")).lookup(BITS[2]) == "c"
    with pytest.raises(ValueError, match="y or Y, not both"):
        getattr(BAM(), method)(BITS, BITS, Y=BITS)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [Hopfield, ModernHopfield, AutoAssociator, CAM])
@pytest.mark.parametrize("dtype", [int, bool, "Int64"])
def test_a_row_of_a_dataframe_has_its_names_checked(model, dtype):
    frame = pd.DataFrame(BITS, columns=list("abcdefghijkl")).astype(dtype)
    memory = model().fit(frame)
    assert_array_equal(memory.recall(frame.iloc[1]), BITS[1])
    with pytest.raises(ValueError, match="feature names"):
        memory.recall(frame.iloc[1][::-1])


def test_a_pattern_and_its_complement_can_have_any_answers():
    labels = np.eye(2, dtype=int)
    for rule in "pseudoinverse", "delta":
        assert_array_equal(HeteroAssociator(rule).fit(labels, BITS[:2]).recall(labels), BITS[:2])
    assert_array_equal(BAM().fit(labels, BITS[:2]).recall(labels), BITS[:2])
    assert_array_equal(BAM().fit(BITS[:2], [0, 1]).recall_reverse([0, 1]), BITS[:2])


def test_a_linear_function_of_bits_is_learnt_exactly():
    rng = np.random.default_rng(0)
    X, weights = rng.integers(2, size=(200, 6)), rng.normal(size=(6, 2))
    assert_allclose(HeteroAssociator().fit(X, X @ weights).recall(X), X @ weights, atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 8), (8, 300), (20, 20)])
@pytest.mark.parametrize("scale", [1.0, 1e-170, 1e150])
@pytest.mark.parametrize("offset", [0, 1e3])
def test_least_squares_is_numpys(shape, scale, offset):
    rng = np.random.default_rng(0)
    X, Y = (rng.normal(size=shape) + offset) * scale, rng.normal(size=(shape[0], 3))
    weights = HeteroAssociator().fit(X, Y).weights_
    assert_allclose(weights.T * scale, np.linalg.lstsq(X / scale, Y)[0], atol=1e-8)


@pytest.mark.parametrize("n_outputs", [3, 40])
@pytest.mark.parametrize("ridge", [0.0, 5.0])
@pytest.mark.parametrize("repeats", [1, 2])
def test_wide_patterns_give_the_ridge_map_whether_independent_or_not(n_outputs, ridge, repeats):
    rng = np.random.default_rng(0)
    X = np.tile(rng.normal(size=(8, 60)), (repeats, 1))
    Y = rng.normal(size=(len(X), n_outputs))
    expected = X.T @ np.linalg.pinv(X @ X.T + ridge * np.eye(len(X)), 1e-10) @ Y
    assert_allclose(HeteroAssociator(ridge=ridge).fit(X, Y).weights_.T, expected, atol=1e-10)


@pytest.mark.parametrize("n_cues", [1, 6, 15])
def test_a_thin_factor_takes_the_same_turns_as_whole_weights(n_cues):
    rng = np.random.default_rng(0)
    memory = Hopfield("hebb", shuffle=False, max_steps=1).fit(rng.choice([-1, 1], (5, 80)))
    cues, counts = rng.choice([-1, 1], (n_cues, 80)), np.rint(80 * memory.weights_)
    expected = cues.copy()
    for unit in range(80):
        expected[:, unit] = np.sign(expected @ counts[unit] + expected[:, unit] / 2)
    assert_array_equal(memory.recall(cues), expected)


def test_small_float32_columns_are_not_taken_for_rounding():
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(100, 3)) * [1e6, 1e-2, 1]).astype(np.float32)
    y = X[:, 1] * 100
    assert_allclose(HeteroAssociator().fit(X, y).recall(X), y, atol=1e-4)


@pytest.mark.parametrize("rule", ["softmax", "polynomial"])
def test_near_copies_among_many_patterns_stay_apart(rule):
    X = np.random.default_rng(0).normal(size=(2000, 32))
    X[2] = X[1] + 0.02
    assert_allclose(ModernHopfield(rule).fit(X).recall(X[:4]), X[:4], atol=1e-6)


def test_a_cue_that_one_pattern_pulls_still_feels_that_patterns_neighbour():
    memory = ModernHopfield(beta=1.0).fit([[2.0], [3.0]])
    assert_allclose(memory.recall([-100.0]), [2.5], atol=1e-3)


def test_scales_that_the_precision_cannot_hold_are_refused():
    X = np.random.default_rng(0).normal(size=(4, 12))
    with pytest.raises(ValueError, match="too little"):
        ModernHopfield().fit(X * 1e-160)
    with pytest.raises(ValueError, match="too large"):
        ModernHopfield().fit(X.astype(np.float32)).recall(X * 1e30)


def test_new_thresholds_count_from_the_next_partial_fit():
    memory = Hopfield().fit(BITS[:2]).set_params(thresholds=0.5).partial_fit(BITS[2:])
    assert_array_equal(memory.bias_, -0.5)


@pytest.mark.parametrize("width", [1, 2, 9])
def test_many_exact_queries_get_the_answers_of_a_scan(width):
    rng = np.random.default_rng(0)
    keys, queries = (rng.choice(np.uint8([0, 32, 255]), (n, width)) for n in (500, 1200))
    table = CAM(packed=True).fit(keys)
    expected = [np.flatnonzero((keys == query).all(axis=1)).tolist() for query in queries]
    assert [found.tolist() for found in table.match(queries)] == expected
    assert table.lookup(queries, -1).tolist() == [[*found, -1][0] for found in expected]
    assert_array_equal(table.remove(keys).lookup(queries, -1), -1)


@pytest.mark.parametrize("container", [pd.Series, np.array])
def test_bytes_may_come_in_an_array(container):
    table = CAM(packed=True).fit(container([b"ab", b"c\0"]))
    assert table.lookup(b"c\0") == 1


def test_large_whole_values_are_not_rounded():
    large = 2**60 + 1
    assert int(CAM().fit(BITS[:2], [large, 0.5]).lookup(BITS[0])) == large
    table = CAM().add(BITS[0], large)
    assert int(table.lookup(BITS, default=np.nan)[0]) == large
    assert int(table.add(BITS[1], 0.5).lookup(BITS[0])) == large


def test_capacity_of_a_packed_table_and_of_no_loads():
    assert capacity_curve(CAM(packed=True), 32, [0.5], random_state=0).exact == [1]
    with pytest.raises(ValueError, match="loads is empty"):
        capacity_curve(CAM(), 32, [])
