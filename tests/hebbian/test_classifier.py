import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.naive_bayes import BernoulliNB

from hebbkit import HebbClassifier

SQUARE = np.array([[1, 1], [1, -1], [-1, 1], [-1, -1]])
AND = np.array([1, -1, -1, -1])
READOUTS = pytest.mark.parametrize("readout", ["bayes", "sum"])


def test_and_follows_the_textbook_row_by_row():
    net, seen = HebbClassifier(), []
    for row, target in zip(SQUARE, AND, strict=True):
        net.partial_fit([row], [target], classes=[-1, 1])
        seen.append((*net.weights_[0], *net.bias_))
    assert seen == [(1, 1, 1), (0, 2, 0), (1, 1, -1), (2, 2, -2)]


@READOUTS
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_bits_are_made_bipolar(dtype, readout):
    X, y = (SQUARE > 0).astype(dtype), (AND > 0).astype(dtype)
    net = HebbClassifier(readout=readout).fit(X, y)
    assert net.weights_.tolist() == [[2, 2]]
    assert net.score(X, y) == 1
    assert net.fit(X, [0, 1, 1, 0]).score(X, [0, 1, 1, 0]) == 0.5


@READOUTS
def test_each_output_is_a_net_of_its_own(readout):
    Y = np.column_stack([AND, -AND[::-1], SQUARE[:, 0]])
    net = HebbClassifier(readout=readout).fit(SQUARE, Y)
    np.testing.assert_array_equal(net.weights_, Y.T @ SQUARE)
    np.testing.assert_array_equal(net.predict(SQUARE), Y)
    assert net.score(SQUARE, Y) == 1


def test_many_classes_keep_the_literal_sums():
    X, y = load_digits(return_X_y=True)
    X, y = np.tile(X, (3, 1)), np.tile(y, 3)
    net = HebbClassifier(threshold=7, readout="sum").fit(X, y)
    spins, targets = np.where(X > 7, 1, -1), 2 * np.eye(10)[y] - 1
    np.testing.assert_array_equal(net.weights_, targets.T @ spins)
    np.testing.assert_array_equal(
        net.decision_function(X), spins @ net.weights_.T + targets.sum(axis=0)
    )


@pytest.mark.parametrize("n_classes", [2, 6])
def test_the_default_readout_is_naive_bayes_despite_unequal_classes(n_classes):
    X, y = load_digits(return_X_y=True)
    y = np.minimum(y, n_classes - 1)
    net, peer = HebbClassifier(threshold=7).fit(X, y), BernoulliNB(alpha=0.1, binarize=7).fit(X, y)
    np.testing.assert_array_equal(net.predict(X), peer.predict(X))
    assert net.score(X, y) > net.set_params(readout="sum").score(X, y) + 0.05


def test_an_unknown_input_counts_as_if_its_column_were_absent():
    X, y = load_digits(return_X_y=True)
    cues = np.where(np.arange(64) < 20, np.nan, X)
    np.testing.assert_allclose(
        HebbClassifier(threshold=7).fit(X, y).decision_function(cues),
        HebbClassifier(threshold=7).fit(X[:, 20:], y).decision_function(X[:, 20:]),
    )


def test_a_class_without_rows_is_never_predicted():
    net = HebbClassifier().partial_fit([[1] * 50], ["b"], classes=list("abc"))
    assert net.predict([[-1] * 50]) == ["b"]


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="threshold="):
        HebbClassifier().fit([[0.3, 1]], [1])
    with pytest.raises(ValueError, match="two values"):
        HebbClassifier().fit(SQUARE, np.arange(8).reshape(4, 2))
    with pytest.raises(ValueError, match="2 columns"):
        HebbClassifier().fit(SQUARE, AND).partial_fit(SQUARE, SQUARE)
