"""Values come back in the type in which they came, and mean the same in any other."""

import datetime
from collections import namedtuple
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import hebbkit as hk
from hebbkit.tables import UnknownCategoryWarning

X = pd.DataFrame({"x": [0.0, 1, 2, 10, 11, 12]})
LABELS = {
    "bool": pd.Series([False, True]),
    "nullable bool": pd.Series([False, True], dtype="boolean"),
    "int8": pd.Series([3, -1], dtype="int8"),
    "huge": pd.Series([1, 2**63 + 1], dtype="uint64"),
    "whole floats": pd.Series([1.0, 2.0]),
    "fractions": pd.Series([2.5, 10.5]),
    "words for flags": pd.Series(["true", "FALSE"]),
    "digits": pd.Series(["007", "7"]),
    "NA": pd.Series(["NA", "EU"]),
    "categories": pd.Series([10, 2], dtype="category"),
    "dates": pd.Series(pd.to_datetime(["2024-01-01", "2023-01-01"])),
    "mixed": pd.Series([1, "a"]),
}


def saved(model, folder):
    hk.save(model, folder / "m.hebb")
    return hk.load(folder / "m.hebb")


@pytest.mark.parametrize("kind", LABELS)
def test_labels_come_back_as_they_came(kind, tmp_path):
    y = LABELS[kind].repeat(3)
    model = saved(hk.TableModel(hk.KNNClassifier(1)).fit(X, y), tmp_path)
    predicted = pd.Series(model.predict(X)).tolist()
    assert [(label, type(label)) for label in predicted] == [(v, type(v)) for v in y.tolist()]
    assert model.score(X, y) == model.score(X[:2], y[:2]) == 1
    assert_array_equal(model.classes_[model.predict_proba(X).argmax(axis=1)], model.predict(X))


def test_labels_that_no_file_can_carry_are_saved_as_words(tmp_path):
    y = pd.cut(X["x"], [-1, 5, 20])
    model = hk.TableModel(hk.KNNClassifier(1)).fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert saved(model, tmp_path).score(X, y) == 1


def test_scores_follow_the_sorted_classes():
    y = np.repeat([2.5, 10.5], 3)
    model = hk.TableModel(hk.Perceptron(random_state=0)).fit(X, y)
    assert model.classes_.tolist() == [2.5, 10.5]
    assert roc_auc_score(y == 10.5, model.decision_function(X)) == 1


def test_class_weights_name_the_labels_as_they_came():
    model = hk.BackpropClassifier(n_epochs=1, class_weight={True: 9, False: 1})
    assert hk.TableModel(model).fit(X, X["x"] > 5).model_.class_weight == {"True": 9, "False": 1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("fitted", [[True, False], [1, 0], ["TRUE", "FALSE"]])
@pytest.mark.parametrize("served", [[True, False], [1, 0], [1.0, 0.0], ["true", "false"]])
def test_a_flag_may_come_in_any_type(fitted, served):
    model = hk.TableModel(hk.KNNClassifier(1)).fit({"vip": fitted}, [True, False])
    assert model.predict({"vip": served}).tolist() == [True, False]
    assert model.score({"vip": served}, served) == 1


def test_a_code_that_lost_its_zeros_is_still_known():
    model = hk.TableModel(hk.KNNClassifier(1)).fit({"zip": ["02134", "90210"]}, ["east", "west"])
    assert model.predict({"zip": [90210, 2134]}).tolist() == ["west", "east"]


def test_decimals_are_numbers(rng):
    spend = [Decimal(f"{value:.2f}") for value in rng.lognormal(5, 1, 100)]
    table = pd.DataFrame({"spend": [*spend[:-1], None], "twice": [2 * v for v in spend]})[:-1]
    assert hk.TableModel(hk.DeltaRegressor(random_state=0)).fit(table, "twice").score(table) > 0.99


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%d %b %Y",
        "%B %d, %Y",
    ],
)
def test_dates_in_text_are_dates(rng, form):
    days = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(9, size=60), "D"))
    others = {"day": days.dt.date, "month": days.dt.to_period("M"), "time": datetime.time(9)}
    kept = {"release": rng.choice(["1.2.10", "1.3.1"], 60), "name": rng.choice(["may", "jun"], 60)}
    table = pd.DataFrame({"text": days.dt.strftime(form), **others, **kept})
    model = hk.TableModel(hk.VectorQuantizer(2)).fit(table)
    assert model.input_names_ == list(kept)
    assert [note.columns for note in model.notes_ if note.kind == "dates"] == [
        (name,) for name in ("text", *others)
    ]


ROWS = {"kg": [4.0, 30.0], "says": ["miaow", "woof"]}
Pet = namedtuple("Pet", ROWS)


@pytest.mark.parametrize(
    "table",
    [
        ROWS,
        pd.DataFrame(ROWS).to_dict("records"),
        pd.DataFrame(ROWS).to_records(index=False),
        list(map(Pet, *ROWS.values())),
        list(map(list, zip(*ROWS.values(), strict=True))),
        pa.table(ROWS),
        pa.record_batch(ROWS),
        pl.DataFrame(ROWS),
        pl.LazyFrame(ROWS),
    ],
    ids=lambda table: type(table).__name__,
)
def test_a_table_may_come_in_any_container(table):
    model = hk.TableModel(hk.KNNClassifier(1)).fit(pd.DataFrame(ROWS), ["cat", "dog"])
    assert_allclose(model.encode(table), model.encode(pd.DataFrame(ROWS)))
    again = hk.TableModel(hk.KNNClassifier(1)).fit(table, pl.Series([True, False]))
    assert_allclose(again.encode(table), model.encode(table))
    assert again.predict(table).tolist() == [True, False]


def test_one_row_or_one_column_is_a_table():
    model = hk.TableModel(hk.KNNClassifier(1)).fit(ROWS, ["cat", "dog"])
    for row in ({"says": "woof", "kg": None}, pd.DataFrame(ROWS).iloc[1]):
        assert model.predict(row).tolist() == ["dog"]
    column = pl.Series("kg", [4, 30])
    assert hk.TableModel(hk.KNNClassifier(1)).fit(column, [1, 2]).predict(column).tolist() == [1, 2]


def test_only_a_word_that_fit_never_met_is_warned_of(rng):
    table = pd.DataFrame({"town": [f"t{n}" for n in rng.integers(70, size=900)]})
    model = hk.TableModel(hk.VectorQuantizer(2)).fit(table)
    assert model.coding_.unknown_words(table) == {}
    with pytest.warns(UnknownCategoryWarning, match="'town'.*'Atlantis'") as caught:
        model.predict({"town": ["t1", "Atlantis", "NA"]})
    assert caught[0].message.args[0].value == ["Atlantis"]


@pytest.mark.parametrize("labels", [[True, False], [2**60 + 1, 2**60 + 2]])
@pytest.mark.parametrize("in_pandas", [True, False])
def test_labels_with_gaps_in_arrow_come_back_as_they_came(labels, in_pandas):
    table = pa.table({"x": [1.0, 2.0, 3.0], "y": [*labels, None]})
    table = table.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else table
    model = hk.TableModel(hk.KNNClassifier(1)).fit(table, "y")
    assert list(map(repr, model.predict({"x": [1, 2]}).tolist())) == list(map(repr, labels))
    assert model.score(table) == 1
