import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

import hebbkit
from hebbkit import HebbianLayer

X = np.random.default_rng(0).normal(size=(300, 4)) * [1, 3, 1, 1]


@hebbkit.rule
def my_oja(w, pre, post, alpha=1.0):
    return post * (pre - alpha * post * w)


def test_a_users_rule_equals_the_built_in_one_through_clone_and_pickle():
    layer = pickle.loads(pickle.dumps(clone(HebbianLayer(2, my_oja, random_state=0))))
    assert_allclose(layer.fit(X).weights_, HebbianLayer(2, "oja", random_state=0).fit(X).weights_)


@pytest.mark.parametrize(
    "grid", [{"rule__alpha": [1, 4, 9]}, {"rule_params": [{"alpha": 1}, {"alpha": 4}]}]
)
def test_named_numbers_can_be_searched(grid):
    def length_near_half(layer, X):
        return -abs(np.linalg.norm(layer.weights_) - 0.5)

    search = GridSearchCV(
        HebbianLayer(1, my_oja, n_epochs=20), grid, scoring=length_near_half, cv=2
    )
    assert search.fit(X).best_estimator_.get_params()["rule__alpha"] == 4
    with pytest.raises(ValueError, match="no named number 'beta'"):
        HebbianLayer(1, my_oja).set_params(rule__beta=1)


def test_a_layer_rule_keeps_state_and_may_use_arrays():
    @hebbkit.rule(layer=True, state="synapses", center=False)
    def count(w, pre, post, rate, state):
        state += np.outer(np.ones_like(post), pre)
        w[:] = rate * state

    layer = HebbianLayer(2, count, learning_rate=2, n_epochs=1).fit(X)
    assert_allclose(layer.weights_, [2 * X.sum(axis=0)] * 2)


def test_a_rule_without_a_source_file_works_as_in_a_notebook():
    namespace = {}
    exec("def grow(w, pre, post): return STRENGTH", namespace)
    layer = HebbianLayer(1, namespace["grow"], learning_rate=1, n_epochs=1, init="zeros")
    for namespace["STRENGTH"] in (1.0, 2.0):
        assert_array_equal(layer.fit(X).weights_, len(X) * namespace["STRENGTH"])


def test_a_mistake_is_reported_at_its_line():
    def broken(w, pre, post):
        scale = 2
        return scale * sys.getrefcount(w)

    def silent(w, pre, post):
        w += pre * post

    @hebbkit.rule(layer=True)
    def overreaching(w, pre, post, rate, state):
        w[0, len(pre)] = 0

    line = broken.__code__.co_firstlineno + 2
    with pytest.raises(ValueError, match=rf"test_rules.py, line {line}:\n +return scale \* sys"):
        HebbianLayer(1, broken).fit(X)
    with pytest.raises(ValueError, match="must return the change"):
        HebbianLayer(1, silent).fit(X)
    with pytest.raises(ValueError, match="past the end"):
        HebbianLayer(1, overreaching).fit(X)
    with pytest.raises(ValueError, match=r"must take \(w, pre, post\) in that order"):
        hebbkit.rule(lambda pre, post, w: 0)


def test_a_file_asks_for_the_rule_by_name(tmp_path):
    layer = HebbianLayer(1, my_oja, rule_params={"alpha": 2}, n_epochs=2).fit(X)
    hebbkit.save(layer, tmp_path / "layer.hebb")
    with pytest.raises(ValueError, match=r"custom=\{'my_oja'"):
        hebbkit.load(tmp_path / "layer.hebb")
    loaded = hebbkit.load(tmp_path / "layer.hebb", {"my_oja": my_oja})
    assert_array_equal(loaded.partial_fit(X).weights_, layer.partial_fit(X).weights_)
