"""Any model, together with the preparation that lets it take a table as it is."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from hebbkit._base import params
from hebbkit._base.model import Model
from hebbkit._catalog import MODELS
from hebbkit._engine.arrays import Array
from hebbkit.tables import columns
from hebbkit.tables.coding import MOST_CATEGORIES, Coding, as_numbers

Method = TypeVar("Method")

_MODEL = params.Allowed("one of hebbkit's models", lambda model: type(model).__name__ in MODELS)
_NAMES = params.instance("a list of column names", list, tuple) | params.NONE
_SCALED = {
    "standard": "Scaled {} to mean 0 and deviation 1.",
    "shared": "Scaled {} together, from 0 to 1, as they share one range.",
    "unit": "Scaled {} from 0 to 1.",
    "raw": "Took {} unscaled.",
    "bits": "Cut {} into bits.",
}


def _offers(*methods: str) -> Callable[[Method], Method]:
    return available_if(lambda self: any(hasattr(self.model, method) for method in methods))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


class TableModel(Model):
    """A model that takes raw rows: numbers of any scale, text and gaps, matched by column name.

    Numbers are standardised, or cut into bits at their quantiles for a two-valued model. Text
    becomes one bit a category. Gaps stay for a model that can use them, and are else filled with the
    median. Identifiers, dates and empty columns are left out. `hebbkit.save` keeps all of that.

    Parameters
    ----------
    model : a hebbkit model
    columns : list of names, optional
        Use these and no others, whatever they look like.
    drop : list of names, optional
    scale : bool
        Whether to scale numbers.

    Attributes
    ----------
    model_ : the fitted model, which works on coded rows
    coding_ : turns rows into those (``encode``), and prototypes back (``decode``)
    target_names_ : the names of the targets; empty if there are none
    notes_ : sentences that say what ``fit`` did to the table

    Examples
    --------
    >>> from hebbkit import KNNClassifier
    >>> pets = pd.DataFrame({"kg": [4, 30, None], "says": ["miaow", "woof", "woof"]})
    >>> model = TableModel(KNNClassifier(1)).fit(pets, ["cat", "dog", "dog"])
    >>> model.predict(pd.DataFrame({"Says": ["miaow"], "kg": [5]})).tolist()
    ['cat']
    """

    _params = {"model": _MODEL, "columns": _NAMES, "drop": _NAMES, "scale": params.FLAG}
    _state = {
        "model_": _MODEL,
        "inputs_": params.instance("a coding", dict),
        "targets_": params.instance("a coding", dict) | params.NONE,
        "target_names_": params.instance("a list", list),
        "notes_": params.instance("a list", list),
    }

    model_: Any
    targets_: dict[str, Any] | None

    def __init__(
        self,
        model: Any,
        *,
        columns: Sequence[str] | None = None,
        drop: Sequence[str] | None = None,
        scale: bool = True,
    ) -> None:
        self.model = model
        self.columns = columns
        self.drop = drop
        self.scale = scale

    @property
    def coding_(self) -> Coding:
        """The coding of the inputs."""
        self._require_fitted()
        return self._ready_inputs

    @property
    def classes_(self) -> Array:
        """A classifier's labels."""
        return self.model_.classes_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the preparation, and fit a copy of the model on the prepared rows.

        y is the name of a column of X, a list of such names, or the targets themselves. Rows
        without a target are left out.
        """
        with self._all_or_nothing():
            rows, targets = self.prepare(X, y)
            self.model_.fit(rows, targets)
            self.n_steps_, self.seed_ = self.model_.n_steps_, self.model_.seed_
        return self

    def prepare(self, X: Any, y: Any = None) -> tuple[Array, Any]:
        """Learn the preparation only, and return the rows and targets that ``model_`` is to fit."""
        self._check_params()
        self._reset()
        self.model_, self.notes_ = clone(self.model), []
        frame, targets = self._split(columns.as_frame(X), y)
        if targets is not None:
            if not (has_target := _has_target(targets)).any():
                raise ValueError("No row has a target.")
            if not has_target.all():
                self.notes_.append(f"Left out {_count((~has_target).sum(), 'row')} with no target.")
                frame, targets = frame[has_target], targets[has_target]
        frame = self._choose_columns(frame)
        coding = Coding.learn(frame, self._form())
        self.inputs_, self.n_features_in_ = coding.to_state(), frame.shape[1]
        self.target_names_ = [] if targets is None else list(targets.columns)
        self.targets_ = None if targets is None else self._learn_targets(targets)
        self._prepare()
        keeps_gaps = get_tags(self.model_).input_tags.allow_nan
        self._describe(frame, coding, keeps_gaps)
        rows = coding.encode(frame, keep_gaps=keeps_gaps)
        return rows, None if targets is None else self._code_targets(targets)

    def encode(self, X: Any) -> Array:
        """Return raw rows as ``model_`` takes them."""
        keeps_gaps = get_tags(self.model).input_tags.allow_nan
        return self.coding_.encode(columns.as_frame(X), keep_gaps=keeps_gaps)

    def predict(self, X: Any) -> Any:
        """Return the model's answer for each row: `recall` for a memory, or else its outputs."""
        self._require_fitted()
        if hasattr(self.model_, "recall"):
            return self.recall(X)
        method = "predict" if hasattr(self.model_, "predict") else "transform"
        return getattr(self.model_, method)(self.encode(X))

    @_offers("recall", "complete")
    def recall(self, X: Any) -> Any:
        """Return a frame of the recalled rows, or a memory of pairs' targets. Gaps are unknown."""
        cues = self.coding_.encode(frame := columns.as_frame(X), keep_gaps=True)
        recalled = (getattr(self.model_, "recall", None) or self.model_.complete)(cues)
        if self.target_names_ and self._ready_targets is None:
            return recalled
        coding = self._ready_targets or self._ready_inputs
        answers = coding.decode(recalled.reshape(len(cues), -1)).set_axis(frame.index)
        return answers.iloc[:, 0].to_numpy() if len(self.target_names_) == 1 else answers

    @_offers("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability."""
        return self._call("predict_proba", X)

    @_offers("transform")
    def transform(self, X: Any) -> Array:
        """Return the model's ``transform`` of the coded rows."""
        return self._call("transform", X)

    @_offers("score_samples")
    def score_samples(self, X: Any) -> Array:
        """Return how ordinary each row is to the model."""
        return self._call("score_samples", X)

    @_offers("score")
    def score(self, X: Any, y: Any = None) -> float:
        """Return the model's own score. The targets may be left in X, under their names."""
        self._require_fitted()
        if not self.target_names_:
            return float(self._call("score", X))
        frame, targets = self._split(columns.as_frame(X), self.target_names_ if y is None else y)
        is_known = _has_target(targets)
        return float(self._call("score", frame[is_known], self._code_targets(targets[is_known])))

    def _call(self, method: str, X: Any, *arguments: Any) -> Any:
        rows = self.encode(X)
        return getattr(self.model_, method)(rows, *arguments)

    def _split(self, frame: Any, y: Any) -> tuple[Any, Any]:
        if y is None:
            return frame, None
        is_names = (
            isinstance(y, list | tuple) and len(y) < frame.shape[1] and {*map(type, y)} == {str}
        )
        if isinstance(y, str) or (
            is_names and (len(y) != len(frame) or set(y) <= set(frame.columns))
        ):
            places = columns.find([y] if isinstance(y, str) else y, list(frame.columns))
            return frame.iloc[:, np.delete(np.arange(frame.shape[1]), places)], frame.iloc[
                :, places
            ]
        if not hasattr(y, "columns") and np.ndim(y) == 1:
            y = pd.DataFrame(
                {getattr(y, "name", None) or "y": y if isinstance(y, pd.Series) else list(y)}
            )
        if len(targets := columns.as_frame(y)) != len(frame):
            raise ValueError(f"X has {len(frame)} rows but y has {len(targets)}.")
        return frame, targets.set_axis(frame.index)

    def _choose_columns(self, frame: Any) -> Any:
        names = list(frame.columns)
        wanted = columns.find(names if self.columns is None else self.columns, names)
        unwanted = set(columns.find(self.drop or (), names))
        places = [place for place in dict.fromkeys(wanted) if place not in unwanted]
        kept = []
        for place in places:
            is_alone = self.columns is not None or len(places) == 1
            if reason := columns.reason_to_leave_out(
                names[place], frame.iloc[:, place], is_alone=is_alone
            ):
                self.notes_.append(f"Left out {names[place]!r}: {reason}.")
            else:
                kept.append(place)
        if not kept:
            raise ValueError(" ".join(["No column is left to learn from.", *self.notes_[:5]]))
        return frame.iloc[:, kept]

    def _form(self) -> str:
        if getattr(self.model, "threshold", None) is not None or getattr(
            self.model, "packed", False
        ):
            return "raw"
        if (
            MODELS[type(self.model).__name__].takes_bits
            or getattr(self.model, "rule", "") == "willshaw"
        ):
            return "bits"
        if not self.scale or hasattr(self.model, "n_taps"):
            return "raw"
        return "unit" if get_tags(self.model).input_tags.positive_only else "standard"

    def _learn_targets(self, targets: Any) -> dict[str, Any] | None:
        """Return a coding for a model whose targets are patterns, and None for any other."""
        name, first = targets.columns[0], targets.iloc[:, 0]
        if (
            is_regressor(self.model_)
            or is_classifier(self.model_)
            or type(self.model_).__name__ == "CAM"
        ):
            return None
        if not columns.is_number(first) and first.nunique() > MOST_CATEGORIES:
            raise ValueError(f"{name!r} has more than {MOST_CATEGORIES} labels, too many to code.")
        return Coding.learn(targets, "bits" if self._form() == "bits" else "raw").to_state()

    def _code_targets(self, targets: Any) -> Array:
        if self._ready_targets is not None:
            return self._ready_targets.encode(targets, keep_gaps=False)
        parts = []
        for _, column in targets.items():
            if is_regressor(self.model_):
                parts.append(as_numbers(column.to_frame())[:, 0])
            elif columns.is_number(column):
                values = column.to_numpy(np.float64)
                is_whole = (values == np.rint(values)).all()
                parts.append(column.to_numpy(np.int64) if is_whole else values)
            else:
                codes, words = columns.as_words(column)
                parts.append(np.array(words)[codes])
        return parts[0] if len(parts) == 1 else np.column_stack(parts)

    def _describe(self, frame: Any, coding: Coding, keeps_gaps: bool) -> None:
        if coding.numbers:
            self.notes_.append(
                _SCALED[coding.form].format(_count(len(coding.numbers), "number column"))
            )
        for name, words in zip(coding.texts, coding.categories, strict=True):
            which = "the commonest " * (len(words) == MOST_CATEGORIES)
            self.notes_.append(f"Coded {name!r} as {which}{len(words)} categories.")
        if n_gaps := int(frame.isna().sum().sum()):
            treatment = (
                "Left {} for the model to pass over."
                if keeps_gaps
                else "Filled {}: a number with its column's median, a text with no category."
            )
            self.notes_.append(treatment.format(_count(n_gaps, "missing value")))

    def _prepare(self) -> None:
        self._ready_inputs = Coding.from_state(self.inputs_)
        self._ready_targets = None if self.targets_ is None else Coding.from_state(self.targets_)

    def _check_consistency(self) -> None:
        self.model_._require_fitted()
        if len(Coding.from_state(self.inputs_).feature_names) != self.model_.n_features_in_:
            raise ValueError("The coded columns are not as many as the model's features.")

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _has_target(targets: Any) -> Array:
    present = [
        column.notna().to_numpy() if columns.is_number(column) else columns.as_words(column)[0] >= 0
        for _, column in targets.items()
    ]
    return np.logical_and.reduce(present)
