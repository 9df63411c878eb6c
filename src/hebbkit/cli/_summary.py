"""The figures that ``fit`` prints for a model, and whether its file gives rows away."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from hebbkit._engine.random import sample_rows
from hebbkit.cli import _scoring
from hebbkit.cli._choice import CLASSIFICATION, REGRESSION
from hebbkit.cli._data import Examples
from hebbkit.cli._saved import keeps_rows
from hebbkit.tables.wrapper import takes_bits

_LEAST_ROWS_TO_SPLIT, _MOST_ROWS_TO_TEST = 12, 25_000
_MOST_ROWS_TO_MEASURE, _MOST_ROWS_TO_RECALL = 20_000, 200
_PARTS = 4
_METRICS = {CLASSIFICATION: "accuracy", REGRESSION: "R2"}
_STABLE = "share of stable patterns"

Scores = dict[str, float]


def scores_of(
    model: Any, train: Callable[..., None], data: Examples, task: str | None, seed: int
) -> tuple[Scores, list[str]]:
    """Return the scores of a wrapped model that ``train`` fitted, and sentences on them."""
    data = data.labelled()
    if task is None or not hasattr(model.model, "predict"):
        scores = _unsupervised_scores(model, data)
        if scores.get(_STABLE, 1) < 1:
            return scores, [
                "This memory does not hold all of its patterns. modern-hopfield holds more."
            ]
        return scores, []
    is_repeated = task != CLASSIFICATION or data.targets.duplicated().mean() >= 0.25
    if len(data) >= _LEAST_ROWS_TO_SPLIT and is_repeated:
        return _held_out_scores(model, train, data, task, seed)
    data = _sample(data, _MOST_ROWS_TO_MEASURE)
    return _beside_baseline("training", task, data, data, model.predict(data.X)), [
        "Scored on the training rows, as there are too few to hold some out."
    ]


def count_learned(model: Any, data: Examples) -> int:
    """Return how many of the examples a wrapped model learned from."""
    return data.n_rows - sum(note.value for note in model.notes_ if note.kind == "no target")


def _held_out_scores(
    model: Any, train: Callable[..., None], data: Examples, task: str, seed: int
) -> tuple[Scores, list[str]]:
    """Train a copy in the same way on all but some of the rows, and score it on those."""
    copy, is_signal = clone(model), getattr(model, "n_past_rows_", 0) > 0
    if is_signal:
        # A signal's samples must stay in order, and the future out of sight.
        test = np.arange(len(data) - len(data) // _PARTS, len(data))
    else:
        n_parts = max(_PARTS, -(-len(data) // _MOST_ROWS_TO_TEST))
        test = _scoring.folds(data.targets, task, n_parts, seed)[-1][1]
    if not data.is_pictures:
        copy.set_params(columns=model.input_names_, drop=None)
    seen, unseen = data.without(test), data.take(test)
    copy.fit_by(train, seen.all_rows, seen.y)
    predicted = copy.predict(data.X)[test] if is_signal else copy.predict(unseen.X)
    n_seen = count_learned(copy, seen)
    note = (
        f"Scored on {len(test):,} held-out rows after learning from {n_seen:,}, "
        f"then fitted on all {n_seen + len(test):,}."
    )
    return _beside_baseline("held-out", task, seen, unseen, predicted), [note]


def _beside_baseline(
    kind: str, task: str, seen: Examples, unseen: Examples, predicted: Any
) -> Scores:
    metric, trivial = _METRICS[task], _scoring.baseline(task, seen.targets, len(unseen))
    return {
        f"{kind} {metric}": _scoring.score(metric, unseen.targets, _scoring.Answers(predicted)),
        f"baseline {metric}": _scoring.score(metric, unseen.targets, trivial),
    }


def _unsupervised_scores(model: Any, data: Examples) -> Scores:
    """Return whichever measures of its own fit a model has, from a sample of the rows."""
    inner, scores = model.model_, {}
    rows = model.encode(_sample(data, _MOST_ROWS_TO_MEASURE).X)
    for method in ("quantization_error", "topographic_error"):
        if hasattr(inner, method):
            scores[method.replace("_", " ")] = float(getattr(inner, method)(rows))
    if hasattr(inner, "diagnose") and takes_bits(inner) and inner.threshold is None:
        rows = model.encode(_sample(data, _MOST_ROWS_TO_RECALL).X)
        is_kept = ((inner.recall(rows) > 0.5) == (rows > 0.5)) | np.isnan(rows)
        scores[_STABLE] = float(is_kept.all(axis=1).mean())
    elif hasattr(inner, "predict") and not hasattr(inner, "recall"):
        answers = inner.predict(rows)
        name = "clusters" if getattr(inner, "n_clusters", None) else "units in use"
        scores[name] = len(np.unique(answers[answers >= 0]))
    elif len(getattr(inner, "history_", ())):
        for name in inner.history_.dtype.names:
            scores[f"final {name.replace('_', ' ')}"] = float(inner.history_[name][-1])
    return scores


def _sample(data: Examples, most: int) -> Examples:
    return data.take(sample_rows(len(data), min(len(data), most), 0))


def holds_rows(model: Any, data: Examples) -> bool:
    """Say whether rows of the data can be read from a wrapped model's file."""
    inner = model.model_
    if keeps_rows(inner):
        return True
    # Any other model may have a prototype that is one row, since it won no second.
    rows = np.asarray(model.encode(_sample(data, _MOST_ROWS_TO_MEASURE).X), np.float64)
    arrays = [*inner._export_state().values(), getattr(inner, "boxes_", None)]
    held = [
        part.reshape(-1, rows.shape[1])
        for part in arrays
        if isinstance(part, np.ndarray) and part.ndim > 1 and part.shape[-1] == rows.shape[1]
        if part.dtype.kind in "biuf"
    ]
    return bool(_fingerprints(rows) & set().union(*map(_fingerprints, held)))


def _fingerprints(rows: Any) -> set[bytes]:
    rounded = np.round(np.asarray(rows, np.float64), 4) + 0.0
    return {row.tobytes() for row in rounded[rounded.any(axis=1)]}
