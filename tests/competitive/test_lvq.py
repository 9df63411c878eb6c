import numpy as np
import pytest
from sklearn.datasets import load_digits, make_blobs, make_classification

from hebbkit import LVQ
from tests.reference import prototypes as reference

RULES = ["lvq1", "lvq2.1", "lvq3", "glvq", "gmlvq"]
X, y = make_blobs(300, n_features=5, centers=3, cluster_std=5, random_state=0)
START = np.concatenate([X[y == label][:3] for label in range(3)])
IN_ORDER = {"n_epochs": 1, "shuffle": False}


def test_lvq1_worked_example():
    model = LVQ(1, "lvq1", init=[[0, 0, 1, 1], [1, 0, 0, 0]], learning_rate=0.1, **IN_ORDER)
    model.fit([[0, 0, 0, 1], [1, 1, 0, 0], [0, 1, 1, 0]], list("baa"))
    np.testing.assert_allclose(model.weights_, [[0, 0.1, 1.09, 0.9], [1, -0.1, 0, 0]])
    assert model.prototype_labels_.tolist() == ["a", "b"]


@pytest.mark.parametrize("rule", RULES[:4])
def test_rules_match_their_formulas(rule):
    model = LVQ(3, rule, init=START, learning_rate=0.05, **IN_ORDER).fit(X, y)
    expected = reference.lvq(rule, START, np.repeat(range(3), 3), X, y, 0.05)
    np.testing.assert_allclose(model.weights_, expected)


def test_gmlvq_gathers_the_gradient_of_its_loss():
    model = LVQ(3, "gmlvq", init=START + 1, learning_rate=1e-9, rank=3, steepness=14, **IN_ORDER)
    model.fit(X[:15], y[:15])
    rest = (START + 1) / model.scale_, model.prototype_labels_, X[:15] / model.scale_, y[:15]
    slopes = np.array(
        [
            reference.glvq_loss(model.projection_ + nudge, *rest)
            - reference.glvq_loss(model.projection_ - nudge, *rest)
            for nudge in 1e-6 * np.eye(15).reshape(15, 3, 5)
        ]
    )
    found = model._state.projection_gradient.ravel()
    np.testing.assert_allclose(
        found / np.linalg.norm(found), slopes / np.linalg.norm(slopes), atol=1e-6
    )


@pytest.mark.parametrize("rule", RULES)
def test_a_class_in_two_parts(rule):
    rows, labels = np.array([[0], [1], [10], [11], [20], [21]]), list("aabbaa")
    model = LVQ(np.array([2, 1]), rule, random_state=0).fit(rows, labels)
    assert model.score(rows, labels) == 1
    line = np.linspace(-5, 25, 61)[:, None]
    np.testing.assert_equal(model.decision_function(line) > 0, model.predict(line) == "b")


def test_scores_agree_with_predict_at_ties():
    model = LVQ(1, init=[[0], [2], [2]], learning_rate=lambda step: 0).fit(
        [[0], [2], [3]], range(3)
    )
    rows = [[1], [2], [7]]
    assert model.predict(rows).tolist() == [0, 1, 1]
    for scores in (model.decision_function(rows), model.predict_proba(rows)):
        assert scores.argmax(axis=1).tolist() == [0, 1, 1]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e6, 0), (1, 1e6)])
def test_scale_and_offset_do_not_matter(rule, scale, offset):
    plain = LVQ(2, rule, n_epochs=3, random_state=0).fit(X, y)
    moved = LVQ(2, rule, n_epochs=3, random_state=0).fit(X * scale + offset, y)
    np.testing.assert_allclose((moved.weights_ - offset) / scale, plain.weights_, atol=1e-3)


@pytest.mark.parametrize("rule", RULES)
def test_overlapping_unequal_classes_do_not_drive_prototypes_away(rule):
    rows, labels = make_classification(2000, 6, weights=[0.9], flip_y=0.2, random_state=0)
    model = LVQ(rule=rule, random_state=0).fit(rows, labels)
    assert np.abs(model.weights_).max() < 3 * np.abs(rows).max()
    assert model.score(rows, labels) > np.mean(labels == 0)


@pytest.mark.parametrize("rule", RULES)
def test_fewer_rows_than_prototypes(rule):
    rows, labels = [[0, 7], [0, 7], [5, 7], [9, 7]], list("aabc")
    model = LVQ(4, rule, random_state=0).fit(rows, labels)
    assert model.weights_.shape == (12, 2)
    assert model.score(rows, labels) == 1
    assert LVQ(rule=rule).fit([[3, 4]], ["a"]).predict([[0, 0]]).tolist() == ["a"]


def test_declared_classes_one_row_a_call():
    model = LVQ(random_state=0)
    for row, label in enumerate("bbcca"):
        model.partial_fit([[row]], [label], classes=list("abc"))
        assert model.predict_proba([[0], [9]]).shape == (2, 3)
        assert model.predict([[row]]) == [label]
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit([[1]], ["d"])


@pytest.mark.parametrize("rule", RULES)
def test_a_sorted_stream_ends_right(rule):
    rows, labels = load_digits(return_X_y=True)
    model = LVQ(rule=rule, random_state=0)
    for part in np.array_split(np.argsort(labels, kind="stable"), 60):
        model.partial_fit(rows[part], labels[part], classes=range(10))
    assert model.counts_.all()
    assert model.score(rows, labels) > 0.92


def test_sample_weight():
    rows = np.random.default_rng(0).normal(size=(600, 1)) + np.repeat([[0], [1.5]], 300, axis=0)
    labels = np.repeat([0, 1], 300)
    plain = LVQ(1, random_state=0).fit(rows, labels)
    heavy = LVQ(1, random_state=0).fit(rows, labels, 1 + 3 * labels)
    assert heavy.predict(rows).mean() > plain.predict(rows).mean() + 0.1
    ignoring = LVQ(random_state=0).fit([[0], [5], [1e6], [7]], [0, 1, 1, 2], [1, 1, 0, 0])
    assert ignoring.predict([[0], [7], [1e6]]).tolist() == [0, 1, 1]


def test_gmlvq_finds_the_relevant_features_in_any_units():
    rows = np.random.default_rng(0).normal(size=(1500, 40))
    labels = rows[:, 3] + rows[:, 37] > 0
    rows *= np.logspace(-3, 3, 40)
    model = LVQ(1, "gmlvq", rank=5, random_state=0).fit(rows[:1000], labels[:1000])
    assert model.score(rows[1000:], labels[1000:]) > 0.92
    assert model.relevances_[[3, 37]].sum() > 0.8
    np.testing.assert_allclose(np.diag(model.relevance_matrix_), model.relevances_)
    np.testing.assert_allclose(model.relevances_.sum(), 1)
    offsets = model.project(rows)[:, None] - model.project(model.weights_)
    np.testing.assert_equal(np.linalg.norm(offsets, axis=2).argmin(axis=1), model.winners(rows))


def test_misuse_is_named():
    with pytest.raises(ValueError, match="2 entries for 3 classes"):
        LVQ([1, 2]).fit(X, y)
    with pytest.raises(ValueError, match="init has 9 rows"):
        LVQ(2, init=START).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        LVQ(1, "lvq1", learning_rate=50).fit(X, y)
    model = LVQ(n_epochs=1).fit(X, y)
    assert not hasattr(model, "relevances_")
    with pytest.raises(ValueError, match="rule changed"):
        model.set_params(rule="gmlvq").partial_fit(X, y)


@pytest.mark.parametrize("rule", ["glvq", "gmlvq"])
def test_a_wide_start_is_the_same_on_any_threads(rule):
    X, y = np.random.default_rng(0).standard_normal((600, 3000), np.float32), np.arange(600) % 4
    rank = 3 if rule == "gmlvq" else "auto"
    one, two = (LVQ(2, rule, rank=rank, n_epochs=1, random_state=0, n_jobs=n) for n in (1, 2))
    assert np.array_equal(one.fit(X, y).weights_, two.fit(X, y).weights_)


@pytest.mark.parametrize("seed", range(8))
def test_repeated_rows_with_mixed_labels_get_their_commonest(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(8, 2000, p=rng.dirichlet(np.ones(8)))
    X, y = (kinds[:, None] >> np.arange(3)) & 1, rng.random(2000) < rng.uniform(0.1, 0.7, 8)[kinds]
    best = np.bincount(2 * kinds + y, minlength=16).reshape(8, 2).max(axis=1).sum() / len(y)
    assert LVQ(random_state=seed).fit(X, y).score(X, y) > best - 0.02


@pytest.mark.parametrize("rule", ["glvq", "gmlvq", "lvq1", "lvq2.1", "lvq3"])
def test_prototypes_of_overlapping_classes_stay_among_the_rows(rule):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=100_000)
    X = np.eye(3, 4)[y] * 0.8 + rng.normal(size=(len(y), 4))
    fitted, stream = LVQ(rule=rule, random_state=0).fit(X, y), LVQ(rule=rule, random_state=0)
    for _ in range(10):
        stream.partial_fit(X, y)
    for model in (fitted, stream):
        assert model.score(X, y) > 0.55
        assert np.abs(model.weights_).max() < 6
