import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.utils import get_tags

import hebbkit
from hebbkit import SOM, DeltaRegressor, Hopfield, KNNClassifier, TableModel
from hebbkit._catalog import MODELS, model_class


@pytest.fixture
def birds(rng):
    kind = rng.integers(3, size=90)
    frame = pd.DataFrame(
        {
            "ring": [f"R{n}" for n in range(90)],
            "BirdID": rng.permutation(90) * 7,
            "mass": rng.normal(3000 + 1000 * kind, 100),
            "bill": rng.normal(0.04 + 0.01 * kind, 0.001),
            "island": np.array(["north", "south", "west"])[kind],
            "notes": np.nan,
            "seen": pd.Timestamp("2020-01-01"),
            "species": np.array(["a", "b", "c"])[kind],
        }
    )
    frame.loc[[3, 9], "mass"], frame.loc[4, "island"], frame.loc[5, "species"] = np.nan, None, None
    return frame


@pytest.mark.parametrize("name", MODELS)
def test_every_model_takes_a_raw_table_and_survives_a_file(birds, name, tmp_path):
    inner = model_class(name)()
    needs_target = get_tags(inner).target_tags.required
    model = TableModel(inner).fit(
        birds, ("bill" if is_regressor(inner) else "species") if needs_target else None
    )
    hebbkit.save(model, tmp_path / "model.hebb")
    shuffled = birds.iloc[:, ::-1].rename(columns=str.upper)
    answers = hebbkit.load(tmp_path / "model.hebb").predict(shuffled)
    assert pd.DataFrame(answers).equals(pd.DataFrame(model.predict(birds)))
    assert len(answers) == len(birds)
    if is_classifier(inner) or is_regressor(inner):
        assert model.score(birds) > 0.8


def test_it_says_what_it_did(birds):
    assert TableModel(DeltaRegressor()).fit(birds, "mass").notes_ == [
        "Left out 2 rows with no target.",
        "Left out 'ring': it looks like an identifier.",
        "Left out 'BirdID': it looks like an identifier.",
        "Left out 'notes': it is empty.",
        "Left out 'seen': it holds dates or times.",
        "Scaled 1 number column to mean 0 and deviation 1.",
        "Coded 'island' as 3 categories.",
        "Coded 'species' as 3 categories.",
        "Filled 2 missing values: a number with its column's median, a text with no category.",
    ]


def test_measurements_are_not_taken_for_identifiers(rng):
    frame = pd.DataFrame(
        {
            "citric acid": rng.permutation(50),
            "paid": rng.permutation(50),
            "bmi_index": rng.random(50),
        }
    )
    assert TableModel(SOM()).fit(frame).coding_.numbers == list(frame)
    assert TableModel(SOM(), columns=["id"]).fit(frame.assign(id=range(50))).coding_.numbers == [
        "id"
    ]


def test_prototypes_come_back_in_the_tables_units(birds):
    model = TableModel(SOM(), drop=["species"]).fit(birds := birds.drop(columns="notes").dropna())
    decoded = model.coding_.decode(model.encode(birds))
    assert_allclose(decoded[["mass", "bill"]], birds[["mass", "bill"]])
    assert_array_equal(decoded["island"], birds["island"])


def test_a_memory_fills_gaps_in_the_tables_own_symbols(rng):
    words, signs = rng.choice(["y", "n"], (4, 20)), rng.choice([-1, 1], (4, 20))
    votes = pd.concat(
        [pd.DataFrame(words).add_prefix("a"), pd.DataFrame(signs).add_prefix("b")], axis=1
    )
    recalled = TableModel(Hopfield()).fit(votes).recall(votes.mask(rng.random(votes.shape) < 0.2))
    assert (recalled[votes.columns] == votes).all(axis=None)


def test_pixels_share_one_scale():
    X, y = load_digits(return_X_y=True)
    assert_array_equal(TableModel(KNNClassifier()).fit(X, y).encode(X), X / 16)


def test_padding_number_types_and_containers_do_not_change_words(birds):
    model = TableModel(KNNClassifier(1)).fit(
        pd.DataFrame({"size": ["1", "2", "L", "L"]}), [1, 2, 3, 3]
    )
    assert model.predict(pd.DataFrame({"size": [2.0, 1.0]})).tolist() == [2, 1]
    assert model.predict(pl.DataFrame({"size": [" L "]})).tolist() == [3]
    assert model.coding_.unknown_words(pd.DataFrame({"size": ["XL", "L"]})) == {"size": ["XL"]}
    known = birds.dropna(subset="species")
    assert (
        cross_val_score(
            TableModel(KNNClassifier()), known.drop(columns="species"), known["species"]
        ).min()
        > 0.9
    )


def test_mistakes_name_the_column(birds):
    model = TableModel(KNNClassifier()).fit(birds, "Species")
    with pytest.raises(ValueError, match=r"no column 'mass'\. Did you mean 'mas'"):
        model.predict(birds.rename(columns={"mass": "mas"}))
    with pytest.raises(ValueError, match="'mass' must hold numbers, but row 0 has 'heavy'"):
        model.predict(birds.assign(mass="heavy"))
    with pytest.raises(ValueError, match="'island' must hold numbers"):
        TableModel(DeltaRegressor()).fit(birds, "island")


def test_an_array_is_matched_by_position_with_or_without_the_target(rng):
    X = rng.random((40, 3))
    model = TableModel(DeltaRegressor()).fit(np.c_[X @ [1, 2, 3], X], "x1")
    assert_allclose(model.predict(X), X @ [1, 2, 3], atol=0.01)
    assert_array_equal(model.predict(np.c_[np.zeros(40), X]), model.predict(X))
    with pytest.raises(ValueError, match="2 columns and no header"):
        model.predict(X[:, :2])


def test_two_valued_numbers_do_not_bind_a_memory_to_two_values():
    model = TableModel(hebbkit.ModernHopfield()).fit(pd.DataFrame({"a": [1, 5], "b": [7, 3]}))
    assert_allclose(model.recall(pd.DataFrame({"a": [4.5], "b": [3.2]})), [[5, 3]], atol=0.01)
