import numpy as np
import pytest
from scipy import ndimage

from hebbkit import CompetitiveNetwork
from tests.reference import prototypes as reference

CELLS = np.eye(16, dtype=int).reshape(4, 4, 16)
DIPOLES = np.concatenate([*(CELLS[1:] + CELLS[:-1]), *(CELLS[:, 1:] + CELLS[:, :-1])])
LAYERS = [[3, 5], [2, 4, 1], [3]]


@pytest.mark.parametrize("init", ["auto", "random"])
def test_dipoles_split_the_grid_into_connected_halves(init):
    n_halved = 0
    for seed in range(20):
        weights = CompetitiveNetwork([[2]], init=init, random_state=seed).fit(DIPOLES).weights_
        assert (weights > 0).all()
        np.testing.assert_allclose(weights.sum(axis=1), 1)
        side = weights.argmax(axis=0).reshape(4, 4)
        is_connected = ndimage.label(side)[1] == ndimage.label(1 - side)[1] == 1
        n_halved += is_connected and 6 <= side.sum() <= 10
    assert n_halved >= 19


@pytest.mark.parametrize("leak", [0, 0.1])
def test_layers_match_the_rule(leak):
    rng = np.random.default_rng(0)
    start = [rng.dirichlet(np.ones(inputs), units) for units, inputs in ((8, 16), (7, 8), (3, 7))]
    X = rng.permutation(DIPOLES)
    model = CompetitiveNetwork(
        LAYERS, init=start, learning_rate=0.1, leak=leak, n_epochs=1, shuffle=False
    ).fit(X)
    expected = reference.network(LAYERS, start, X, 0.1, leak)[0]
    for found, wanted in zip(model.layer_weights_, expected, strict=True):
        np.testing.assert_allclose(found, wanted)
    answers = reference.network(LAYERS, expected, X, 0)[1]
    np.testing.assert_equal(model.transform(X), answers)
    np.testing.assert_equal(model.predict(X), answers.argmax(axis=1))
    np.testing.assert_equal(model.winners(X, 0)[:, 1], (X @ expected[0][3:].T).argmax(axis=1))


@pytest.mark.parametrize(("leak", "n_winning"), [(0, 1), (0.1, 2)])
def test_leak_revives_a_dead_unit(leak, n_winning):
    X, start = np.eye(3)[:2], [[[1, 1, 1], [0.01, 0.02, 1]]]
    model = CompetitiveNetwork([2], init=start, leak=leak, n_epochs=1000, random_state=0).fit(X)
    assert len(set(model.predict(X))) == n_winning


def test_rows_with_no_active_line_teach_nothing():
    model = CompetitiveNetwork(LAYERS, leak=0.1, random_state=0).fit(DIPOLES)
    before, blank = [matrix.copy() for matrix in model.layer_weights_], np.zeros((3, 16))
    np.testing.assert_equal(model.partial_fit(blank).layer_weights_, before)
    assert not model.winners(blank, 0).any()
    np.testing.assert_allclose(CompetitiveNetwork().fit(blank).weights_.sum(axis=1), 1)


def test_weights_of_idle_lines_stay_positive():
    assert (CompetitiveNetwork([1], learning_rate=1).fit([[1, 0]]).weights_ > 0).all()


def test_alphabets_agree():
    expected = CompetitiveNetwork(random_state=0).fit(DIPOLES).weights_
    for X, threshold in ((DIPOLES > 0, None), (2 * DIPOLES - 1, None), (9.5 * DIPOLES + 3, 5)):
        model = CompetitiveNetwork(threshold=threshold, random_state=0).fit(X)
        np.testing.assert_equal(model.weights_, expected)


def test_named_output():
    model = CompetitiveNetwork([[4], [2, 3]], random_state=0).set_output(transform="pandas")
    frame = model.fit_transform(DIPOLES)
    assert list(frame) == [f"competitivenetwork{unit}" for unit in range(5)]
    assert (frame.sum(axis=1) == 2).all()
    assert model.predict(DIPOLES).shape == (24, 2)


@pytest.mark.parametrize(
    ("options", "X", "words"),
    [
        ({}, 3 * DIPOLES, "threshold="),
        ({}, [[1, np.nan]], "NaN"),
        ({"layers": [[2], []]}, DIPOLES, "layers"),
        ({"learning_rate": 1.5}, DIPOLES, "at most 1"),
        ({"init": [np.ones((8, 3))]}, DIPOLES, "shape"),
    ],
)
def test_misuse_is_named(options, X, words):
    with pytest.raises(ValueError, match=words):
        CompetitiveNetwork(**options).fit(X)
