from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

import hebbkit
from hebbkit._catalog import MODELS, model_class
from hebbkit.cli import _saved


@pytest.mark.parametrize("key", MODELS)
def test_every_model_is_fitted_asked_and_inspected(hebbkit_, birds, key):
    model = model_class(key)()
    target = "--target " + ("bill" if is_regressor(model) else "species")
    target *= get_tags(model).target_tags.required
    fitted = hebbkit_(f"fit {MODELS[key].short_name} birds.csv {target} -o m.hebb --json").json
    assert fitted["model"] == key
    if is_classifier(model) or is_regressor(model):
        held_out, baseline = fitted["scores"].values()
        assert held_out > 0.8 > 0.4 > baseline
    answers = hebbkit_("predict m.hebb birds.csv").table
    assert answers[list(birds)].equals(pd.read_csv("birds.csv"))
    assert answers.columns[birds.shape[1]].startswith("prediction")
    assert hebbkit_("inspect m.hebb --json").json["state"]["n_features_in_"]["value"] > 1
    assert key in hebbkit_("inspect m.hebb").out


def test_the_target_picks_the_task_and_a_flag_overrides_it(hebbkit_, birds):
    birds.assign(eggs=birds["number"] // 30).to_csv("birds.csv", index=False)
    assert "KNNClassifier, as 'eggs' holds 3" in hebbkit_("fit knn birds.csv -t eggs").err
    assert "KNNRegressor" in hebbkit_("fit knn birds.csv -t eggs --task regression").out
    outcome = hebbkit_("fit knn birds.csv -t MASS -o m.hebb")
    assert "KNNRegressor" in outcome.out
    assert "Left out 2 rows with no target." in outcome.err
    assert "Left out 'number': it looks like an identifier." in hebbkit.load("m.hebb").notes_
    assert hebbkit.load("m.hebb").model_.n_steps_ == 88


def test_the_held_out_rows_are_not_learned_from(hebbkit_, rng):
    noise = pd.DataFrame({"x": rng.random(400), "y": rng.choice(["a", "b"], 400)})
    noise.to_csv("noise.csv", index=False)
    scores = hebbkit_("fit knn noise.csv -t y --set n_neighbors=1 --json").json["scores"]
    assert scores["held-out accuracy"] < 0.7


def test_settings_reach_the_model(hebbkit_, birds):
    hebbkit_(
        "fit som birds.csv -s shape=3x4 -s shuffle=false -s n-clusters=None -o m.hebb --seed 5"
    )
    model = hebbkit.load("m.hebb").model_
    assert (model.shape_, model.shuffle, model.random_state) == ((3, 4), False, 5)
    hebbkit_("fit competitive birds.csv -s layers=7 --columns mass,bill -o m.hebb")
    assert hebbkit.load("m.hebb").model_.layers == (7,)
    assert hebbkit.load("m.hebb").input_names_ == ["mass", "bill"]


def test_chunks_and_clashes_lose_nothing(hebbkit_, birds, monkeypatch):
    hebbkit_("fit knn birds.csv -t species --columns nest -o m.hebb")
    # The first chunks hold only 01 and 1, which as numbers would be one.
    monkeypatch.setattr(_saved, "_CHUNK_ROWS", 7)
    hebbkit_("predict m.hebb birds.csv -o once.csv")
    twice = hebbkit_("predict m.hebb once.csv --probabilities")
    assert "'prediction' stays" in twice.err
    for name in ("prediction", "prediction_2"):
        assert_array_equal(twice.table[name], birds["species"])
    assert_array_equal(twice.table["probability_gull"], birds["species"] == "gull")


def test_a_filter_remembers_across_chunks(hebbkit_, rng, monkeypatch):
    signal = pd.DataFrame({"heard": (heard := rng.normal(size=300))})
    signal.assign(wanted=np.convolve(heard, [1, 2, 3])[:300]).to_csv("s.csv", index=False)
    hebbkit_("fit filter s.csv -t wanted -s n_taps=3 -s rule=rls -o m.hebb --report m.html")
    monkeypatch.setattr(_saved, "_CHUNK_ROWS", 2)
    answers = hebbkit_("predict m.hebb s.csv").table
    assert_allclose(answers["prediction"], hebbkit.load("m.hebb").predict(signal))
    assert_allclose(answers["prediction"], answers["wanted"], atol=0.01)


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("dropped", [[], ["species"], ["species", "number"]])
def test_a_file_without_a_header_is_matched_by_position(hebbkit_, birds, header, dropped):
    birds.to_csv("train.csv", index=False, header=header)
    birds.drop(columns=dropped).to_csv("new.csv", index=False, header=False)
    hebbkit_(f"fit knn train.csv -t {'species' if header else 'x1'} -o m.hebb")
    assert_array_equal(hebbkit_("predict m.hebb new.csv").table["prediction"], birds["species"])


def test_a_header_that_looks_made_up_is_matched_by_name(hebbkit_):
    Path("train.csv").write_text("x2,x1,y\n0,9,a\n9,0,b\n")
    Path("new.csv").write_text("x1,x2\n9,0\n")
    hebbkit_("fit knn train.csv -t y -s n_neighbors=1 -o m.hebb")
    assert hebbkit_("predict m.hebb new.csv --json").json["columns"] == {"prediction": ["a"]}


def test_several_targets_and_unknown_categories(hebbkit_, birds):
    hebbkit_("fit delta birds.csv -t mass,bill -o m.hebb")
    birds.assign(species="dodo").to_csv("new.csv", index=False)
    outcome = hebbkit_("predict m.hebb new.csv")
    assert list(outcome.table)[-2:] == ["prediction_mass", "prediction_bill"]
    assert "'species' has unknown categories" in outcome.err
    assert "'dodo'" in outcome.err


@pytest.mark.parametrize("has_names", [True, False])
def test_a_model_saved_without_a_wrapper(hebbkit_, birds, has_names):
    X = birds[["bill", "mass"]]
    model = hebbkit.KNNClassifier().fit(X if has_names else X.to_numpy(), birds["species"])
    hebbkit.save(model, "m.hebb")
    (birds if has_names else X).to_csv("new.csv", index=False)
    assert_array_equal(hebbkit_("predict m.hebb new.csv").table["prediction"], birds["species"])
    assert "auk, gull, tern" in hebbkit_("inspect m.hebb").out
    hebbkit_("report m.hebb new.csv")
    assert "KNNClassifier" in Path("m.html").read_text()


def test_reports(hebbkit_, birds):
    hebbkit_("fit som birds.csv --set n_clusters=3 -o map.hebb --report fit.html")
    hebbkit_("report map.hebb birds.csv -o map.html")
    assert all("mass" in Path(name).read_text() for name in ("fit.html", "map.html"))
