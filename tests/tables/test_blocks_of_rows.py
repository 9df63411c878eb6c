import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import hebbkit as hk


@pytest.fixture
def pets(rng):
    kind = np.repeat([0, 1], 60)
    says, pet = np.array([["miaow", "woof"], ["cat", "dog"]])[:, kind]
    return pd.DataFrame({"kg": rng.normal(4 + 20 * kind), "says": says, "pet": pet})


@pytest.mark.parametrize("model", [hk.HebbClassifier(), hk.KNNClassifier(3), hk.HeteroAssociator()])
@pytest.mark.parametrize("by_name", [True, False])
def test_a_dask_frame_gives_the_answers_of_a_pandas_one(pets, model, by_name):
    pets.loc[:34, "pet"] = None
    lazy = dd.from_pandas(pets, 4)
    given = (lazy, "pet") if by_name else (lazy[["kg", "says"]], lazy["pet"])
    found, expected = hk.TableModel(model).fit(*given), hk.TableModel(model).fit(pets, "pet")
    assert found.notes_ == expected.notes_
    assert_array_equal(found.predict(lazy).compute(), expected.predict(pets))


def test_answers_stay_lazy(pets):
    lazy = dd.from_pandas(pets, 4)
    lazy, pets = lazy[lazy.kg > 10], pets[pets.kg > 10]
    model = hk.TableModel(hk.VectorQuantizer(3, random_state=0)).fit(lazy)
    assert_allclose(model.transform(lazy).compute(), model.transform(pets))
    memory = hk.TableModel(hk.Hopfield(random_state=0, update="sync")).fit(pets)
    assert_array_equal(memory.recall(lazy).compute()["kg"], memory.recall(pets)["kg"])
    with pytest.raises(ValueError, match="in memory"):
        model.score(lazy)


def test_types_weights_and_gap_markers_hold_in_blocks(pets):
    pets = pets.assign(pet=pets["pet"] == "dog", kg=pets["kg"].mask(pets.index % 9 == 0, -999))
    lazy, weights = dd.from_pandas(pets, 4), 1.0 + np.arange(120) % 3
    model = hk.TableModel(hk.HebbClassifier(), missing=-999)
    found = clone(model).fit(lazy, "pet", sample_weight=weights)
    model.fit(pets, "pet", sample_weight=weights)
    assert_allclose(found.model_.weights_, model.model_.weights_)
    assert_array_equal(found.predict(lazy).compute(), pets["pet"], strict=True)
    found.partial_fit(lazy)
    assert found.n_steps_ == 240


def test_frames_of_answers_stay_lazy(pets):
    pets.loc[::7, "says"] = None
    lazy = dd.from_pandas(pets, 4)
    model = hk.TableModel(hk.VectorQuantizer(2, random_state=0)).fit(pets)
    model.set_output(transform="pandas")
    for method in (model.impute, model.quantize, model.transform, model.score_samples):
        assert_array_equal(method(lazy).compute(), method(pets))


def test_a_wrapped_model_is_traced_on_its_coded_rows(pets):
    model = hk.TableModel(hk.HebbClassifier())
    steps = hk.trace(model, pets, "pet")
    assert_array_equal(steps.model.weights_, model.fit(pets, "pet").model_.weights_)
    assert list(steps.model.feature_names_in_) == model.coding_.feature_names
