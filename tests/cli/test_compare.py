import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold, cross_validate

import hebbkit


def scores(outcome, model):
    return next(one["scores"] for one in outcome.json["results"] if one["model"] == model)


def test_scores_are_scikit_learns_and_a_rare_class_counts(hebbkit_, rng):
    y = np.arange(300) < 20
    X = pd.DataFrame(rng.normal(size=(300, 2)) + 1.5 * y[:, None], columns=["a", "b"])
    X.assign(ill=y).to_csv("t.csv", index=False)
    outcome = hebbkit_("compare t.csv -t ill --folds 2 --json")
    expected = cross_validate(
        hebbkit.TableModel(hebbkit.KNNClassifier(5)),
        X,
        y,
        cv=StratifiedKFold(2, shuffle=True, random_state=0),
        scoring={"balanced accuracy": "balanced_accuracy", "AUC": "roc_auc"},
    )
    for name, score in scores(outcome, "KNNClassifier").items():
        assert score == pytest.approx(expected[f"test_{name}"].mean())
    assert scores(outcome, "commonest class") == {"balanced accuracy": 0.5, "AUC": 0.5}
    ranked = [one["score"] for one in outcome.json["results"][:-1]]
    assert ranked == sorted(ranked, reverse=True)


def test_a_group_stays_in_one_fold(hebbkit_, rng):
    mouse = np.repeat(np.arange(40), 6)
    table = pd.DataFrame(rng.normal(size=(40, 4))[mouse] + rng.normal(0, 0.01, (240, 4)))
    table.add_prefix("p").assign(mouse=mouse, y=mouse % 2).to_csv("t.csv", index=False)
    line = "compare t.csv -t y --folds 3 --metric accuracy --json"
    assert scores(hebbkit_(f"{line} --drop mouse"), "KNNClassifier")["accuracy"] > 0.85
    assert scores(hebbkit_(f"{line} --group mouse"), "KNNClassifier")["accuracy"] < 0.7


def test_ordered_rows_are_tested_on_their_future_and_errors_rank_low_first(hebbkit_, rng):
    time = np.sort(rng.random(120))
    pd.DataFrame({"time": time, "y": 100 * time}).to_csv("t.csv", index=False)
    line = "compare t.csv -t y --folds 2 --metric MAE,r2 --json"
    shuffled, ordered = hebbkit_(line), hebbkit_(f"{line} --ordered")
    assert scores(shuffled, "KNNRegressor")["MAE"] < 3 < 10 < scores(ordered, "KNNRegressor")["MAE"]
    ranked = [one["score"] for one in ordered.json["results"][:-1]]
    assert ranked == sorted(ranked)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--metric r2", "no metric 'r2' for classification"),
        ("--group nest --ordered", "one of them"),
        ("--group mass", "Row 4 has no 'mass'"),
        ("--group species", "other than the target"),
    ],
)
def test_a_mistake_is_named(hebbkit_, birds, flags, words):
    assert words in hebbkit_(f"compare birds.csv -t species {flags}", 2).err
