"""The folds, baselines and scores of commands and reports."""

import functools
import math
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn import dummy, metrics, model_selection

from hebbkit._engine.arrays import Array
from hebbkit._labels import classes_of
from hebbkit._view import ModelView
from hebbkit.tables.coding import as_numbers
from hebbkit.tables.words import as_words
from hebbkit.tables.wrapper import Wrapper, has_method

CLASSIFICATION, REGRESSION = "classification", "regression"
BASELINES = {CLASSIFICATION: "commonest class", REGRESSION: "mean"}

COMMONEST_SHARE, STABLE_SHARE = "share of the commonest class", "share of stable patterns"
QUANTIZATION_ERROR, TOPOGRAPHIC_ERROR = "quantization error", "topographic error"
# A command words some scores more briefly than a page does.
_SYNONYMS = {
    "baseline accuracy": COMMONEST_SHARE,
    "units in use": "clusters",
    "units that hold a row": "clusters",
    "clusters that hold a row": "clusters",
}


class Scorer(NamedTuple):
    """One of scikit-learn's metrics."""

    task: str
    function: Callable[[Array, Array], float]
    is_error: bool = False
    #: Whether it judges the order of the beliefs in a class, and not the predictions.
    ranks: bool = False


METRICS = {
    "balanced accuracy": Scorer(CLASSIFICATION, metrics.balanced_accuracy_score),
    "AUC": Scorer(CLASSIFICATION, metrics.roc_auc_score, ranks=True),
    "accuracy": Scorer(CLASSIFICATION, metrics.accuracy_score),
    "F1": Scorer(CLASSIFICATION, functools.partial(metrics.f1_score, average="macro")),
    "MCC": Scorer(CLASSIFICATION, metrics.matthews_corrcoef),
    "average precision": Scorer(CLASSIFICATION, metrics.average_precision_score, ranks=True),
    "R2": Scorer(REGRESSION, metrics.r2_score),
    "RMSE": Scorer(REGRESSION, metrics.root_mean_squared_error, is_error=True),
    "MAE": Scorer(REGRESSION, metrics.mean_absolute_error, is_error=True),
}


def score_key(name: str) -> str:
    """Return what all names of a score share, whatever their unit, case or spelling of R²."""
    plain = unicodedata.normalize("NFKC", str(name)).casefold().partition(",")[0]
    return _SYNONYMS.get(plain, plain)


def folds(
    targets: pd.DataFrame,
    task: str,
    n_folds: int,
    seed: int,
    groups: Array | None = None,
    *,
    is_ordered: bool = False,
) -> list[tuple[Array, Array]]:
    """Return for each fold the rows to train on and those to test on, in the table's order."""
    classes = as_words(targets.iloc[:, 0])[0] if task == CLASSIFICATION else None
    is_stratified = classes is not None and np.bincount(classes).max() >= n_folds
    if is_ordered:
        splitter = model_selection.TimeSeriesSplit(n_folds)
    elif groups is None:
        kind = model_selection.StratifiedKFold if is_stratified else model_selection.KFold
        splitter = kind(n_folds, shuffle=True, random_state=seed)
    elif is_stratified:
        # Its own shuffle loses the stratification in some versions.
        groups = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        splitter = model_selection.StratifiedGroupKFold(n_folds)
    else:
        splitter = model_selection.GroupKFold(n_folds, shuffle=True, random_state=seed)
    # A class with fewer rows than folds is spread as far as it goes.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        found = list(splitter.split(targets, classes, groups))
    return [(train, test) for train, test in found if len(test)]


def beliefs_of(model: Wrapper[Any], X: Any) -> pd.DataFrame | None:
    """Return for each class a column that rises with the belief in it, if the model has such."""
    if has_method(model, "predict_proba"):
        beliefs = model.predict_proba(X)
    elif has_method(model, "decision_function"):
        beliefs = model.decision_function(X)
    else:
        return None
    beliefs = np.column_stack([-beliefs, beliefs]) if beliefs.ndim == 1 else beliefs
    return pd.DataFrame(dict(zip(model.classes_, beliefs.T, strict=False)))


def score(
    name: str, true: ArrayLike, predicted: ArrayLike, beliefs: pd.DataFrame | None = None
) -> float:
    """Return a metric, or NaN where these rows cannot give it.

    Several numbers a row count by the mean of their scores. Several labels must all be right.
    """
    metric, targets, answers = METRICS[name], pd.DataFrame(true), pd.DataFrame(predicted)
    if isinstance(answers.columns[0], str):
        answers = answers[list(targets)]
    # A fold may lack a class, or have one row.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        if metric.task == REGRESSION:
            return float(metric.function(as_numbers(targets), as_numbers(answers)))
        if metric.ranks:
            return _ranking_score(metric, targets, answers, beliefs)
        return float(metric.function(*_row_classes(targets, answers)))


def _ranking_score(
    metric: Scorer, targets: pd.DataFrame, answers: pd.DataFrame, beliefs: pd.DataFrame | None
) -> float:
    """Return the mean over the classes, each against the rest. Of two, the rarer one counts."""
    beliefs = pd.DataFrame() if beliefs is None else beliefs
    (true, predicted, known), _ = classes_of(targets, answers, beliefs.columns)
    belief_in = dict(zip(known, beliefs.to_numpy().T, strict=True))
    classes, counts = np.unique(true, return_counts=True)
    if len(classes) < 2:
        return math.nan
    judged = classes if len(classes) > 2 else [classes[counts.argmin()]]
    scores = [metric.function(true == one, belief_in.get(one, predicted == one)) for one in judged]
    return float(np.mean(scores))


def _row_classes(*frames: pd.DataFrame) -> list[Array]:
    """Number the rows of frames of labels, alike where all their labels match."""
    codes = [
        np.concatenate(classes_of(*(frame.iloc[:, place] for frame in frames))[0])
        for place in range(frames[0].shape[1])
    ]
    classes = np.unique(np.column_stack(codes), axis=0, return_inverse=True)[1].ravel()
    return np.split(classes, len(frames))


def baseline(task: str, seen: ArrayLike, count: int) -> Array:
    """Return ``count`` times the best answer that ignores the inputs."""
    targets, no_inputs = pd.DataFrame(seen), np.zeros(count)
    if task == REGRESSION:
        return dummy.DummyRegressor().fit(targets, as_numbers(targets)).predict(no_inputs)
    (classes,) = _row_classes(targets)
    commonest = dummy.DummyClassifier().fit(targets, classes).predict(no_inputs)
    first_rows = np.unique(classes, return_index=True)[1]
    return targets.to_numpy()[first_rows[commonest]]


def quantizer_errors(view: ModelView, rows: ArrayLike) -> dict[str, float]:
    """Return how well a quantizer or a map stands for coded rows. Other models have no errors."""
    errors = {}
    if view.is_quantizer:
        errors[QUANTIZATION_ERROR] = float(view.model.quantization_error(rows))
    if view.is_map:
        errors[TOPOGRAPHIC_ERROR] = float(view.model.topographic_error(rows))
    return errors


def count_clusters(predicted: Array) -> int:
    """Return how many clusters or units hold a row. A row in none has -1."""
    return len(np.unique(predicted[predicted >= 0]))
