"""A wrapper's state is replaced whole, or not at all."""

import copy
import pickle

import cloudpickle
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.exceptions import NotFittedError

import hebbkit as hk


@pytest.fixture
def pets(rng):
    kind = rng.integers(2, size=400)
    kg, pet = rng.normal(4 + 20 * kind), np.array(["cat", "dog"])[kind]
    return pd.DataFrame({"tag": [f"T{n}" for n in range(400)], "kg": kg, "pet": pet})


class Interrupted(hk.KNNClassifier):
    """Stops at the label "wolf", but only once it has learned it."""

    def fit(self, X, y):
        return self._unless_wolf(super().fit(X, y))

    def partial_fit(self, X, y):
        return self._unless_wolf(super().partial_fit(X, y))

    def _unless_wolf(self, fitted):
        if "wolf" in fitted.classes_:
            raise KeyboardInterrupt
        return fitted


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_rows", [50, 300])
def test_a_failure_leaves_the_wrapper_and_its_model_as_they_were(pets, method, n_rows):
    model = hk.TableModel(Interrupted(1)).partial_fit(pets[:n_rows], "pet")
    before = pickle.dumps(model)
    with pytest.raises(KeyboardInterrupt):
        getattr(model, method)(pets[300:].assign(pet="wolf", kg=90), "pet")
    assert pickle.dumps(model) == before
    assert model.partial_fit(pets[300:]).model_.n_steps_ == model.n_steps_ == n_rows + 100


def test_a_failed_fit_of_pictures_keeps_the_last_one(rng):
    pictures = rng.integers(256, size=(2, 6, 7))
    model = hk.PictureModel(Interrupted(1)).fit(pictures, ["a", "b"])
    with pytest.raises(KeyboardInterrupt):
        model.fit(pictures[:, :3], ["a", "wolf"])
    assert model.predict(pictures).tolist() == ["a", "b"]


def test_copies_of_a_stream_go_their_own_ways(pets):
    model = hk.TableModel(hk.KNNClassifier(1)).partial_fit(pets[:300], "pet")
    other = copy.copy(model.partial_fit(pets[300:]))
    model.partial_fit({"kg": 90, "pet": "wolf"})
    other.partial_fit({"kg": -90, "pet": "bat"})
    assert model.predict({"kg": [90, -90]}).tolist() == ["wolf", "cat"]
    assert other.predict({"kg": [90, -90]}).tolist() == ["dog", "bat"]


@pytest.mark.parametrize("name", ["model_", "coding_", "column_names_", "notes_", "n_steps_"])
def test_attributes_are_read_only_and_come_with_fit(pets, name):
    model = hk.TableModel(hk.KNNClassifier())
    assert not hasattr(model, name)
    with pytest.raises(AttributeError, match="read-only"):
        setattr(model.fit(pets, "pet"), name, None)


def test_prepare_gives_what_the_model_is_to_fit(pets, tmp_path):
    model = hk.TableModel(hk.KNNClassifier(1))
    rows, targets = model.prepare(pets, "pet")
    assert_array_equal(model.encode(pets), rows)
    for call in (lambda: model.predict(pets), lambda: hk.save(model, tmp_path / "m")):
        with pytest.raises(NotFittedError):
            call()
    assert_array_equal(model.model_.fit(rows, targets).predict(rows), pets["pet"])


def test_coding_on_workers_needs_no_model(pets):
    model = hk.TableModel(hk.KNNClassifier()).fit(pets, "pet")
    graph = dict(model.encode(dd.from_pandas(pets, 2)).__dask_graph__())
    sent = cloudpickle.dumps(graph)
    assert b"Preparation" in sent
    assert b"KNNClassifier" not in sent


def test_a_trace_weighs_the_rows_that_fit_does(pets):
    pets.loc[:9, "pet"] = None
    model, weights = hk.TableModel(hk.HebbClassifier()), np.arange(400) % 3
    steps = hk.trace(model, pets, "pet", sample_weight=weights)
    assert not hasattr(model, "model_")
    model.fit(pets, "pet", sample_weight=weights)
    assert_array_equal(steps.model.weights_, model.model_.weights_)


def test_an_ignored_target_is_not_among_the_features(pets, tmp_path):
    hk.save(hk.TableModel(hk.VectorQuantizer(2)).fit(pets, "pet"), tmp_path / "m")
    model = hk.load(tmp_path / "m")
    assert (model.n_features_in_, list(model.feature_names_in_)) == (2, ["tag", "kg"])


def test_categories_that_are_objects_fill_gaps_as_they_came(pets):
    table = pd.DataFrame({"kg": pets["kg"], "size": pd.cut(pets["kg"], 2)})
    model = hk.TableModel(hk.VectorQuantizer(2, random_state=0)).fit(table)
    holes = table.assign(size=table["size"].mask(table.index < 20))
    assert_frame_equal(model.impute(holes), table)


def test_pictures_around_a_bare_model_keep_its_range_in_a_file(rng, tmp_path):
    pictures = rng.integers(256, size=(3, 4, 5, 3))
    bare = hk.ModernHopfield().fit(pictures.reshape(3, -1))
    hk.save(hk.PictureModel.around(bare, (4, 5)), tmp_path / "m")
    assert_array_equal(hk.load(tmp_path / "m").recall(pictures), pictures)
