"""Turns a short name, the targets and the settings into a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from hebbkit._catalog import MODELS, model_class
from hebbkit.cli._console import suggest
from hebbkit.cli._settings import require_known
from hebbkit.tables import columns
from hebbkit.tables.wrapper import takes_targets

CLASSIFICATION, REGRESSION, UNSUPERVISED = "classification", "regression", "unsupervised"
_TASKS = {
    **dict.fromkeys((CLASSIFICATION, "classify", "classifier"), CLASSIFICATION),
    **dict.fromkeys((REGRESSION, "regress", "regressor"), REGRESSION),
    **dict.fromkeys((UNSUPERVISED, "cluster", "clustering"), UNSUPERVISED),
}
_MOST_NUMBERED_CLASSES = 30


def classes_called(name: str) -> list[str]:
    """Return the classes that have this short name, or the one that has this name in full."""
    word = name.lower().replace("_", "-")
    found = [key for key, entry in MODELS.items() if entry.short_name == word]
    found = found or [key for key in MODELS if key.lower() == word]
    if not found:
        known = dict.fromkeys(entry.short_name for entry in MODELS.values())
        raise ValueError(f"There is no model {name!r}. {suggest(name, known)}")
    return found


def read_task(word: str | None) -> str | None:
    """Return the task that ``--task`` names."""
    if word is not None and word.lower() not in _TASKS:
        known = dict.fromkeys(_TASKS.values())
        raise ValueError(f"There is no task {word!r}. {suggest(word, known)}")
    return word and _TASKS[word.lower()]


def task_of(model: Any) -> str | None:
    """Return what a model does with targets, if it is a classifier or a regressor."""
    return _TASKS.get(get_tags(model).estimator_type)


def guess_task(targets: Any) -> tuple[str, str]:
    """Return the task that suits a frame of targets, and the reason."""
    guesses = [_guess_from(name, column.dropna()) for name, column in targets.items()]
    return next((guess for guess in guesses if guess[0] == REGRESSION), guesses[0])


def _guess_from(name: str, column: Any) -> tuple[str, str]:
    if not columns.is_number(column):
        return CLASSIFICATION, f"{name!r} holds labels"
    if not _is_whole(column):
        return REGRESSION, f"{name!r} holds fractions"
    count = column.nunique()
    is_few = count <= max(2, min(_MOST_NUMBERED_CLASSES, len(column) / 3))
    return CLASSIFICATION if is_few else REGRESSION, f"{name!r} holds {count:,} whole values"


def _is_whole(column: Any) -> bool:
    values = column.dropna().to_numpy(float)
    return bool((values == np.rint(values)).all())


def choose(
    name: str, targets: Any, task: str | None, *, is_pictures: bool = False
) -> tuple[Any, str | None, str]:
    """Return a new model, the task by which to score it, and a sentence on the choice."""
    models = {task_of(model := model_class(key)()): model for key in classes_called(name)}
    plain = models.get(None)
    if is_pictures and targets is None and hasattr(plain, "recall"):
        # A memory of pairs ties each picture to itself.
        return plain, None, f"Model: {type(plain).__name__}."
    if targets is None or task == UNSUPERVISED:
        if (
            plain is None
            or get_tags(plain).target_tags.required
            or task not in (None, UNSUPERVISED)
        ):
            raise ValueError(
                f"{name} needs a target: a column named by --target, or a subfolder of pictures "
                "for each label."
            )
        return plain, None, f"Model: {type(plain).__name__}."
    guess, reason = guess_task(targets)
    if set(models) == {None}:
        if not takes_targets(plain):
            raise ValueError(f"{name} learns without a target. Use --drop to leave a column out.")
        return plain, task or guess, f"Model: {type(plain).__name__}."
    if task is None and guess in models:
        other = ({CLASSIFICATION, REGRESSION} - {guess}).pop()
        are_numbers = all(columns.is_number(column) for _, column in targets.items())
        hint = f" --task {other} overrides that." if other in models and are_numbers else ""
        return models[guess], guess, f"Model: {type(models[guess]).__name__}, as {reason}.{hint}"
    (only, *_) = filter(None, models)
    if task is None and only == CLASSIFICATION:
        raise ValueError(
            f"{name} only classifies, but {reason}. Add --task classification to take them as "
            "labels, or use knn, som, delta or backprop."
        )
    if (task := task or only) not in models:
        raise ValueError(f"{name} does {only} only. knn, som, delta and backprop do both.")
    return models[task], task, f"Model: {type(models[task]).__name__}."


def needs_targets(name: str) -> bool:
    """Say whether some model of this name cannot learn without targets."""
    return any(get_tags(model_class(key)()).target_tags.required for key in classes_called(name))


def configure(model: Any, settings: Mapping[str, Any], **defaults: Any) -> Any:
    """Set the user's parameters, over those of ``defaults`` that the model has."""
    own, allowed = model.get_params(deep=False), dict(model._allowed_params())
    direct = {name: value for name, value in settings.items() if "__" not in name}
    require_known(direct, own, type(model).__name__)
    for name, value in direct.items():
        # layers=8 means one layer.
        if type(value) is int and not allowed[name].accepts(value):
            direct[name] = (value,) if allowed[name].accepts((value,)) else value
    model.set_params(**{name: defaults[name] for name in defaults if name in own} | direct)
    model._check_params()
    nested = [name for name in model.get_params() if "__" in name]
    if strays := [name for name in settings if name not in direct and not nested]:
        raise ValueError(f"{type(model).__name__} has no {strays[0]!r}, nor any named numbers.")
    require_known(settings.keys() - direct.keys(), nested, type(model).__name__)
    return model.set_params(**{name: settings[name] for name in settings if name not in direct})
