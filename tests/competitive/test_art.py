import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score

from hebbkit import ART1, FuzzyART, FuzzyARTMAP, trace
from tests.reference import art as reference

REALS = np.random.default_rng(0).random((301, 5))
LABELS = np.random.default_rng(1).integers(3, size=301)


def bits(words):
    return np.array([[int(bit) for bit in word] for word in words.split()])


def steps_of(model, X, y=None):
    recorded = trace(model, X, y)
    model.fit(X, y)
    return list(zip(recorded["winner"].tolist(), recorded["resets"].tolist(), strict=True))


@pytest.mark.parametrize(("vigilance", "labels"), [(0.4, [0, 1, 0, 1]), (0.7, [0, 1, 0, 2])])
def test_art1_textbook_case(vigilance, labels):
    steps = steps_of(ART1(vigilance, n_epochs=1), bits("1100 0001 1000 0011"))
    assert [winner for winner, _ in steps] == labels


def test_art1_small_cases():
    model = ART1().fit(bits("1100 0011"))
    for _ in range(2):
        assert model.predict(bits("1000 1100")).tolist() == [0, 0]
    assert_array_equal(model.weights_, bits("1100 0011"))
    assert ART1(0.5).fit(bits("11000000 " * 4)).n_categories_ == 1
    assert ART1().fit_predict(bits("000 110 000")).tolist() == [0, 1, 0]
    assert ART1(0).fit_predict(bits("110 000 001 000")).tolist() == [0, 1, 2, 1]
    assert ART1(1, max_categories=2).fit_predict(bits("100 010 001")).tolist() == [0, 1, -1]


@pytest.mark.parametrize("width", [20, 32, 77])
def test_art1_is_the_reference(width):
    X = np.random.default_rng(width).integers(2, size=(150, width))
    weights, _, steps = reference.train(X, 0.5, alpha=1, n_epochs=2)
    assert steps_of(ART1(n_epochs=2), X) == steps
    for same in (X, 2 * X - 1, X > 0):
        assert_array_equal(ART1(n_epochs=2).fit(same).weights_, weights)
    model = ART1(n_epochs=2, threshold=3).fit(X * 9)
    assert_array_equal(model.predict(9 - X * 9), reference.predict(weights, 1 - X, 0.5, 1))


@pytest.mark.parametrize("rate", [1.0, 0.5])
def test_fuzzy_art_is_the_reference(rate):
    rows = reference.complement_code(REALS)
    weights, _, _ = reference.train(rows, 0.8, 1e-3, rate, n_epochs=2)
    model = FuzzyART(0.8, learning_rate=rate, n_epochs=2).fit(REALS)
    assert_allclose(model.weights_, weights, atol=1e-5)
    assert_array_equal(model.labels_, reference.predict(weights, rows, 0.8, 1e-3))


def test_fuzzy_artmap_is_the_reference():
    rows = reference.complement_code(REALS)
    weights, classes, steps = reference.train(rows, 0.6, 1e-3, labels=LABELS)
    model = FuzzyARTMAP(0.6, n_epochs=1).fit(REALS, LABELS)
    assert_allclose(model.weights_, weights, atol=1e-5)
    assert_array_equal(model.predict(REALS), classes[reference.predict(weights, rows, 0, 1e-3)])
    assert steps_of(model, REALS, LABELS) == steps


def test_fit_ends_stable():
    model = FuzzyART().fit(REALS)
    assert model.history_["changed"][-1] == 0
    assert model.labels_.min() >= 0
    before = model.weights_
    assert_array_equal(model.partial_fit(REALS).weights_, before)
    assert FuzzyARTMAP().fit(REALS, LABELS).score(REALS, LABELS) == 1


def test_categories_outgrow_their_first_room():
    X = np.arange(2500.0)[:, None]
    assert_array_equal(FuzzyART(1).fit_predict(X), np.arange(2500))


def test_a_box_of_exactly_the_allowed_size_is_allowed():
    for low in range(7):
        assert FuzzyART(0.7, bounds=(0, 10)).fit([[low], [low + 3]]).n_categories_ == 1


@pytest.mark.parametrize("X", [[[5, 0], [5, 1], [5, 0.9]], [[1e18, 3]], [[2, 2]] * 3])
def test_constant_columns(X):
    model = FuzzyART().fit(X)
    assert np.isfinite(model.weights_).all()
    assert model.labels_.min() == 0


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e3, 1e9)])
def test_defaults_find_blobs(scale, offset):
    X, y = make_blobs(300, 10, centers=4, random_state=0)
    assert adjusted_rand_score(y, FuzzyART().fit_predict(X * scale + offset)) > 0.95


def test_defaults_classify_sorted_digits():
    X, y = load_digits(return_X_y=True)
    order = np.argsort(y[::2], kind="stable")
    assert FuzzyARTMAP().fit(X[::2][order], y[::2][order]).score(X[1::2], y[1::2]) > 0.95


def test_rows_outside_the_bounds_keep_their_place():
    model = FuzzyART(0.8).fit([[0], [1], [9], [10]])
    assert model.predict([[10.5], [30], [-1e100]]).tolist() == [1, -1, -1]
    model.partial_fit([[30], [31], [50]])
    assert model.labels_.tolist() == [2, 2, 3]
    assert_allclose(model.boxes_[2], [[30], [31]], atol=1e-4)
    assert FuzzyARTMAP().fit([[0], [1]], ["a", "b"]).predict([[-99], [99]]).tolist() == ["a", "b"]


def test_contradictory_rows_end_and_vote():
    X, y = [[0, 0]] * 4 + [[1, 1]], list("abbbc")
    model = FuzzyARTMAP(n_epochs=20).fit(X, y)
    assert model.n_categories_ == 3
    assert model.predict([[0, 0]]) == "b"
    noisy = FuzzyARTMAP().fit(np.round(REALS[:, :2] * 3), LABELS)
    assert noisy.history_["changed"][-1] == 0


@pytest.mark.parametrize("bounds", [None, (0, 9)])
def test_a_stream_may_bring_new_labels(bounds):
    model = FuzzyARTMAP(0.8, bounds=bounds)
    for x, label in ((9, "zebra"), (0, "ant"), (5, "hippopotamus")):
        model.partial_fit([[x]], [label])
    assert model.predict([[0], [5], [9]]).tolist() == ["ant", "hippopotamus", "zebra"]


def test_each_class_keeps_a_place_under_the_cap():
    model = FuzzyARTMAP(0.95, max_categories=5).fit(REALS, np.sort(LABELS))
    assert model.category_classes_.tolist() == [0, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (ART1(), "threshold="),
        (FuzzyART(learning_rate=1.5), "learning_rate"),
        (FuzzyART(bounds=(1, 1)), "bounds"),
        (FuzzyART(bounds=([0, 0], [1, 1])), "bounds"),
        (FuzzyART(bounds=(0, np.inf)), "bounds"),
        (FuzzyARTMAP(max_categories=2), "max_categories"),
    ],
)
def test_bad_settings_are_named(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(REALS, LABELS)
