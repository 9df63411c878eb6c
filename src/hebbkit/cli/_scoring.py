"""Scores predictions on rows that a model has not seen, beside a trivial baseline."""

import math
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from hebbkit._engine.arrays import Array
from hebbkit.cli._choice import CLASSIFICATION, REGRESSION
from hebbkit.tables import columns
from hebbkit.tables.coding import as_numbers

METRICS = {CLASSIFICATION: "accuracy", REGRESSION: "R2"}
BASELINES = {CLASSIFICATION: "commonest class", REGRESSION: "mean"}


def shuffled(targets: Any, task: str, seed: int, most: int) -> Array:
    """Return up to ``most`` random rows, class by class.

    Every k-th of them is then a stratified fold, however rare a class is.
    """
    rows = np.random.default_rng(seed).permutation(len(targets))[:most]
    if task == CLASSIFICATION:
        codes = columns.as_words(targets.iloc[rows, 0])[0]
        return rows[np.argsort(codes, kind="stable")]
    return rows


def fold(rows: Array, place: int, n_folds: int) -> tuple[Array, Array]:
    """Return the rows to train on and those to test on, each in the table's order."""
    is_test = np.arange(len(rows)) % n_folds == place
    return np.sort(rows[~is_test]), np.sort(rows[is_test])


def score(task: str, targets: Any, predicted: Any) -> float:
    """Return the accuracy or R2 of predictions, averaged over the targets."""
    predicted = pd.DataFrame(predicted)
    if isinstance(predicted.columns[0], str):
        predicted = predicted[list(targets)]
    if task == CLASSIFICATION:
        return float(np.mean(_words(targets) == _words(predicted)))
    true, guessed = as_numbers(targets), as_numbers(predicted)
    return float(r2_score(true, guessed)) if len(true) > 1 else math.nan


def baseline(task: str, seen: Any, count: int) -> Array:
    """Return ``count`` times the best answer that ignores the inputs."""
    if task == CLASSIFICATION:
        return np.tile(pd.DataFrame(_words(seen)).mode().to_numpy()[0], (count, 1))
    return np.tile(as_numbers(seen).mean(axis=0), (count, 1))


def _words(frame: Any) -> Array:
    coded = (columns.as_words(column) for _, column in frame.items())
    return np.column_stack([np.array([*words, ""], object)[codes] for codes, words in coded])
