"""The numbers that say how good a model is, by its kind."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import is_classifier, is_regressor

from hebbkit._catalog import MODELS
from hebbkit.plot.style import sample
from hebbkit.plot.subject import as_series, classes_of, is_quantity
from hebbkit.report.page import Facts, Notes, Table
from hebbkit.report.subject import Subject
from hebbkit.tables.wrapper import counted

_NOISE = (0.0, 0.1, 0.2, 0.3)
_MOST_CUES = 100
_MOST_LIKELIHOODS = 1000
_MOST_ENUMERATED_UNITS = 18
_LEAST_CLASSES_TO_LIST, _MOST_MISTAKES = 6, 10
_BASELINE, _STABLE = "share of the commonest class", "share of stable patterns"
# The command's shorter names for scores that a page has too.
_SYNONYMS = {
    "baseline accuracy": _BASELINE,
    "units in use": "clusters",
    "units that hold a row": "clusters",
    "clusters that hold a row": "clusters",
}


def score_parts(subject: Subject, predicted: Any, given: Any, is_training: bool) -> list[Any]:
    """Return the caller's scores, and then the others that can be measured here."""
    given = dict(given or {})
    parts: list[Any] = [Facts(given)] if given else []
    if hasattr(subject.inner, "diagnose"):
        return parts + _recall(subject.inner, _NOISE[1:] if _STABLE in given else _NOISE)
    if subject.rows is None:
        return parts
    known = set(map(_plain_name, given))
    values = {
        name: value
        for name, value in _measure(subject, predicted, is_training).items()
        if _plain_name(name) not in known
    }
    if values:
        parts.append(Facts(values, _name_scored_rows(subject, is_training)))
    return parts + _mistakes(subject, predicted)


def _plain_name(name: str) -> str:
    """Return a score's name without its unit, and with R² as a terminal spells it."""
    plain = unicodedata.normalize("NFKC", str(name)).casefold().partition(",")[0]
    return _SYNONYMS.get(plain, plain)


def _name_scored_rows(subject: Subject, is_training: bool) -> str:
    model = subject.inner
    most = _MOST_LIKELIHOODS if _is_generative(model) else len(subject.places)
    if is_training:
        return f"On {subject.name_rows('training row', most)}. New rows may score worse."
    return (
        f"On {subject.name_rows('row', most)} given. If these are the training rows, "
        "new rows may score worse."
    )


def _mistakes(subject: Subject, predicted: Any) -> list[Table]:
    """List the commonest mistakes, where a picture has too many cells to find them in."""
    if subject.targets is None or not is_classifier(subject.inner) or predicted.ndim > 1:
        return []
    (true, answers), classes = classes_of(subject.targets, predicted)
    is_wrong = (true != answers) & (true >= 0) & (answers >= 0)
    if len(classes) < _LEAST_CLASSES_TO_LIST or not is_wrong.any():
        return []
    pairs, counts = np.unique(np.c_[true, answers][is_wrong], axis=0, return_counts=True)
    sizes, rows = np.bincount(true[true >= 0]), []
    for place in np.argsort(-counts, kind="stable")[:_MOST_MISTAKES]:
        (own, other), count = pairs[place], counts[place]
        rows.append([classes[own], classes[other], f"{count:,}", f"{count / sizes[own]:.1%}"])
    header = ["true class", "predicted", "rows", "of the class"]
    caption = f"The commonest mistakes, among {counted(is_wrong.sum(), 'wrong answer')}."
    return [Table(header, rows, caption, np.zeros((len(rows), 3)))]


def _is_generative(model: Any) -> bool:
    return MODELS[type(model).__name__].family == "boltzmann"


def _measure(subject: Subject, predicted: Any, is_training: bool) -> dict[str, Any]:
    model, rows, true = subject.inner, subject.rows, subject.targets
    values: dict[str, Any] = {}
    if true is not None and (is_classifier(model) or is_regressor(model)):
        measure = _classification if is_classifier(model) else _regression
        # Beside a held-out score, a bare "accuracy" would read as the same one again.
        kind = "training " if is_training else ""
        values |= {
            name if name == _BASELINE else kind + name: value
            for name, value in measure(true, predicted).items()
        }
    elif predicted is not None and predicted.ndim == 1 and not is_regressor(model):
        is_placed = predicted != -1
        if not is_classifier(model):
            noun = "units" if getattr(model, "unit_clusters_", 0) is None else "clusters"
            values[f"{noun} that hold a row"] = len(np.unique(predicted[is_placed]))
        if true is not None and true.ndim == 1 and not is_quantity(as_series(true)):
            (labels,), _ = classes_of(true)
            agreement = metrics.adjusted_rand_score(labels[labels >= 0], predicted[labels >= 0])
            values["adjusted Rand index with the labels"] = agreement
    elif predicted is not None and not (is_classifier(model) or is_regressor(model)):
        values["combinations of winners"] = len(np.unique(predicted, axis=0))
    units = ", in coded units" * (subject.model is not model)
    if hasattr(model, "quantization_error"):
        values["quantization error" + units] = model.quantization_error(rows)
    if hasattr(model, "topographic_error"):
        values["topographic error"] = f"{model.topographic_error(rows):.1%}"
    if hasattr(model, "inverse_transform") and not _is_generative(model):
        values |= _reconstruction(model, rows)
    if _is_generative(model):
        values |= _likelihood(model, subject)
    return values


def _classification(true: Any, predicted: Any) -> dict[str, Any]:
    is_right = (true.reshape(predicted.shape) == predicted).reshape(len(true), -1).all(axis=1)
    values = {"accuracy": is_right.mean()}
    if predicted.ndim == 1:
        _, classes, sizes = np.unique(true.ravel(), return_inverse=True, return_counts=True)
        values["balanced accuracy"] = (np.bincount(classes, is_right) / sizes).mean()
        values[_BASELINE] = sizes.max() / len(true)
    return {name: f"{share:.1%}" for name, share in values.items()}


def _regression(true: Any, predicted: Any) -> dict[str, Any]:
    return ({"R²": metrics.r2_score(true, predicted)} if len(true) > 1 else {}) | {
        "root mean squared error": metrics.root_mean_squared_error(true, predicted),
        "mean absolute error": metrics.mean_absolute_error(true, predicted),
    }


def _reconstruction(model: Any, rows: Any) -> dict[str, Any]:
    outputs, rows = np.asarray(model.transform(rows), np.float64), np.asarray(rows, np.float64)
    outputs, rows = outputs - outputs.mean(axis=0), rows - rows.mean(axis=0)
    if not (total := (rows**2).sum()):
        return {}
    # Least squares, since most rules' weights are not orthonormal.
    kept = ((outputs @ np.linalg.lstsq(outputs, rows)[0]) ** 2).sum()
    return {"variance that the outputs explain": f"{kept / total:.1%}"}


def _likelihood(model: Any, subject: Subject) -> dict[str, Any]:
    """Return the log-likelihood where it is exact and quick, and else a cheaper measure."""
    rows = subject.view.named(
        np.asarray(subject.rows)[sample(len(subject.rows), _MOST_LIKELIHOODS)]
    )
    values = {}
    if min(model.weights_.shape) <= _MOST_ENUMERATED_UNITS:
        values["mean log-likelihood, in nats"] = model.score(rows)
    if hasattr(model, "reconstruct"):
        error = metrics.root_mean_squared_error(np.ravel(rows), np.ravel(model.reconstruct(rows)))
        return values | {"root mean squared error of reconstruction": error}
    return values | {"mean energy": model.energy(rows).mean()}


def _recall(memory: Any, noises: Sequence[float]) -> list[Any]:
    # `diagnose` would try every stored pattern, however many there are.
    probe, rng = memory._probe(), np.random.default_rng(0)
    if not len(chosen := sample(len(probe.cues), _MOST_CUES)):
        return [Notes(["The memory is empty."])]
    damage = "{:.0%} of bits flipped" if probe.cues.dtype == bool else "noise of {:.0%} deviation"
    rows = []
    for noise in noises:
        is_right = probe.elements_right(chosen, noise, rng)
        name = damage.format(noise) if noise else "undamaged"
        rows.append((name, f"{is_right.all(axis=1).mean():.1%}", f"{is_right.mean():.1%}"))
    caption = f"Recall of {counted(len(chosen), 'stored pattern')}, which are training rows."
    header = ("cue", "recalled exactly", "elements right")
    return [
        Facts({"patterns stored": f"{len(probe.cues):,}"}),
        Table(header, rows, caption, np.zeros((len(rows), 2))),
    ]
