"""Splits rows into folds, and scores answers to the rows that a model has not seen."""

import functools
import math
import re
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics, model_selection

from hebbkit._engine.arrays import Array
from hebbkit.cli._choice import CLASSIFICATION, REGRESSION
from hebbkit.cli._console import suggest
from hebbkit.tables.coding import as_numbers
from hebbkit.tables.words import as_words, word_of

BASELINES = {CLASSIFICATION: "commonest class", REGRESSION: "mean"}


class Answers(NamedTuple):
    """A model's answers for some rows."""

    predicted: Any
    #: For each class's word, a number for each row that rises with the belief in that class.
    beliefs: dict[str | None, Array] = {}


class Metric(NamedTuple):
    """A score. Its function takes a matrix of true values, one of predictions, and the beliefs."""

    task: str
    function: Callable[[Array, Array, Any], float]
    is_error: bool = False


def _of_predictions(function: Any, true: Array, predicted: Array, _: Any) -> float:
    return float(np.mean([function(*pair) for pair in zip(true.T, predicted.T, strict=True)]))


def _of_beliefs(function: Any, true: Array, predicted: Array, beliefs: Any) -> float:
    """Return the mean over the classes, each against the rest. Of two, the rarer one counts."""
    words, counts = np.unique(true, return_counts=True)
    if len(words) < 2:
        return math.nan
    judged = words if len(words) > 2 else [words[counts.argmin()]]
    scores = [function(true[:, 0] == w, beliefs.get(w, predicted[:, 0] == w)) for w in judged]
    return float(np.mean(scores))


def _labels(function: Any, **options: Any) -> Metric:
    scorer = functools.partial(function, **options)
    return Metric(CLASSIFICATION, functools.partial(_of_predictions, scorer))


def _numbers(function: Any, *, is_error: bool) -> Metric:
    return Metric(REGRESSION, functools.partial(_of_predictions, function), is_error)


def _ranking(function: Any) -> Metric:
    return Metric(CLASSIFICATION, functools.partial(_of_beliefs, function))


METRICS = {
    "balanced accuracy": _labels(metrics.balanced_accuracy_score),
    "AUC": _ranking(metrics.roc_auc_score),
    "accuracy": _labels(metrics.accuracy_score),
    "F1": _labels(metrics.f1_score, average="macro"),
    "MCC": _labels(metrics.matthews_corrcoef),
    "average precision": _ranking(metrics.average_precision_score),
    "R2": _numbers(metrics.r2_score, is_error=False),
    "RMSE": _numbers(metrics.root_mean_squared_error, is_error=True),
    "MAE": _numbers(metrics.mean_absolute_error, is_error=True),
}
_DEFAULTS = {CLASSIFICATION: ["balanced accuracy", "AUC"], REGRESSION: ["R2"]}
# The names that scikit-learn's users know.
_ALIASES = {"roc-auc": "auc", "f1-macro": "f1", "matthews-corrcoef": "mcc"}


def read_metrics(given: Sequence[str] | None, task: str) -> list[str]:
    """Return the metrics that ``--metric`` names, or else the task's usual ones."""
    known = {_dashed(name): name for name, metric in METRICS.items() if metric.task == task}
    names = []
    for word in (_dashed(word) for text in given or () for word in text.split(",")):
        if (key := _ALIASES.get(word, word)) not in known:
            raise ValueError(f"There is no metric {word!r} for {task}. {suggest(word, known)}")
        names.append(known[key])
    return list(dict.fromkeys(names)) or _DEFAULTS[task]


def _dashed(name: str) -> str:
    return re.sub("[ _]", "-", name.strip().lower())


def folds(
    targets: Any,
    task: str,
    n_folds: int,
    seed: int,
    groups: Any = None,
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


def ask(model: Any, X: Any) -> Answers:
    """Return a wrapped model's predictions, and its beliefs if it has any."""
    believe = getattr(model, "predict_proba", None) or getattr(model, "decision_function", None)
    if believe is None:
        return Answers(model.predict(X))
    beliefs = believe(X)
    beliefs = np.column_stack([-beliefs, beliefs]) if beliefs.ndim == 1 else beliefs
    words = map(word_of, model.classes_)
    return Answers(model.predict(X), dict(zip(words, beliefs.T, strict=False)))


def score(name: str, targets: Any, answers: Answers) -> float:
    """Return a metric, averaged over the targets. It is NaN where these rows cannot give it."""
    metric, predicted = METRICS[name], pd.DataFrame(answers.predicted)
    if isinstance(predicted.columns[0], str):
        predicted = predicted[list(targets)]
    as_matrix = _words if metric.task == CLASSIFICATION else as_numbers
    # A fold may lack a class, or have one row.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return metric.function(as_matrix(targets), as_matrix(predicted), answers.beliefs)


def baseline(task: str, seen: Any, count: int) -> Answers:
    """Return ``count`` times the best answer that ignores the inputs."""
    if task == CLASSIFICATION:
        return Answers(np.tile(pd.DataFrame(_words(seen)).mode().to_numpy()[0], (count, 1)))
    return Answers(np.tile(as_numbers(seen).mean(axis=0), (count, 1)))


def _words(frame: Any) -> Array:
    coded = (as_words(column) for _, column in frame.items())
    return np.column_stack([np.array([*words, ""])[codes] for codes, words in coded])
