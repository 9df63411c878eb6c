"""The figures that ``fit`` prints for a model."""

from typing import Any

import numpy as np
from sklearn.base import clone

from hebbkit.cli import _scoring
from hebbkit.cli._choice import CLASSIFICATION
from hebbkit.cli._data import Examples
from hebbkit.tables.wrapper import takes_bits

_LEAST_ROWS_TO_SPLIT, _MOST_ROWS_TO_SPLIT = 12, 100_000
_MOST_ROWS_TO_MEASURE, _MOST_ROWS_TO_RECALL = 20_000, 200
_PARTS = 4
STABLE = "share of stable patterns"


def can_split(data: Examples, task: str) -> bool:
    """Say whether rows can be held out and still leave something to learn from."""
    is_repeated = task != CLASSIFICATION or data.targets.duplicated().mean() >= 0.25
    return len(data) >= _LEAST_ROWS_TO_SPLIT and bool(is_repeated)


def held_out_scores(
    model: Any, data: Examples, task: str, seed: int
) -> tuple[dict[str, float], str]:
    """Fit a copy of a wrapped model on three quarters of the rows, and score it on the others."""
    is_signal = getattr(model, "n_past_rows_", 0) > 0
    if is_signal:
        # A signal's samples must stay in order, and the future out of sight.
        train, test = np.split(np.arange(len(data)), [len(data) - len(data) // _PARTS])
    else:
        rows = _scoring.shuffled(data.targets, task, seed, _MOST_ROWS_TO_SPLIT)
        train, test = _scoring.fold(rows, _PARTS - 1, _PARTS)
    seen, unseen = data.take(train), data.take(test)
    copy = clone(model).fit(seen.X, seen.y)
    predicted = copy.predict(data.X)[test] if is_signal else copy.predict(unseen.X)
    note = (
        f"Scored on {len(test):,} held-out rows after learning from {len(train):,}, "
        f"then fitted on all {data.n_rows:,}."
    )
    return _beside_baseline("held-out", task, seen, unseen, predicted), note


def training_scores(model: Any, data: Examples, task: str) -> dict[str, float]:
    """Score a model on the rows that it was fitted on."""
    data = _spread(data, _MOST_ROWS_TO_MEASURE)
    return _beside_baseline("training", task, data, data, model.predict(data.X))


def _beside_baseline(
    kind: str, task: str, seen: Examples, unseen: Examples, predicted: Any
) -> dict[str, float]:
    metric, trivial = _scoring.METRICS[task], _scoring.baseline(task, seen.targets, len(unseen))
    return {
        f"{kind} {metric}": _scoring.score(task, unseen.targets, predicted),
        f"baseline {metric}": _scoring.score(task, unseen.targets, trivial),
    }


def unsupervised_scores(model: Any, data: Examples) -> dict[str, float]:
    """Return whichever measures of its own fit a model has, from a sample of the rows."""
    inner, scores = model.model_, {}
    rows = model.encode(_spread(data, _MOST_ROWS_TO_MEASURE).X)
    for method in ("quantization_error", "topographic_error"):
        if hasattr(inner, method):
            scores[method.replace("_", " ")] = float(getattr(inner, method)(rows))
    if hasattr(inner, "diagnose") and takes_bits(inner) and inner.threshold is None:
        rows = rows[:: -(-len(rows) // _MOST_ROWS_TO_RECALL)]
        is_kept = ((inner.recall(rows) > 0.5) == (rows > 0.5)) | np.isnan(rows)
        scores[STABLE] = float(is_kept.all(axis=1).mean())
    elif hasattr(inner, "predict") and not hasattr(inner, "recall"):
        answers = inner.predict(rows)
        name = "clusters" if getattr(inner, "n_clusters", None) else "units in use"
        scores[name] = len(np.unique(answers[answers >= 0]))
    elif len(getattr(inner, "history_", ())):
        for name in inner.history_.dtype.names:
            scores[f"final {name.replace('_', ' ')}"] = float(inner.history_[name][-1])
    return scores


def _spread(data: Examples, most: int) -> Examples:
    return data.take(np.arange(0, len(data), -(-len(data) // most)))
