"""What the models that prepare their own input share."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from hebbkit._base import params
from hebbkit._base.model import Model
from hebbkit._catalog import MODELS
from hebbkit._engine.arrays import Array

Method = TypeVar("Method")

_MODEL = params.Allowed("one of hebbkit's models", lambda model: type(model).__name__ in MODELS)
WORDS = params.Allowed(
    "a list of text", lambda words: isinstance(words, list) and all(type(w) is str for w in words)
)


def offers(*methods: str) -> Callable[[Method], Method]:
    """Give a wrapper the decorated method only if its model has one of ``methods``."""
    return available_if(lambda self: any(hasattr(self.model, method) for method in methods))


def counted(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def takes_bits(model: Any) -> bool:
    """Say whether a model's input must be two-valued."""
    return MODELS[type(model).__name__].takes_bits or getattr(model, "rule", "") == "willshaw"


def cuts_for_itself(model: Any) -> bool:
    """Say whether a model was told how to get bits from the numbers as they are."""
    return getattr(model, "threshold", None) is not None or getattr(model, "packed", False)


class Wrapper(Model):
    """A model and the coding of its input. A subclass supplies `prepare` and `encode`."""

    _params: ClassVar[Any] = {"model": _MODEL}
    _state: ClassVar[Any] = {"model_": _MODEL, "notes_": WORDS}

    model: Any
    model_: Any
    notes_: list[str]

    def prepare(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Learn the coding only, and return the rows and targets that ``model_`` is to fit."""
        raise NotImplementedError

    def encode(self, X: Any) -> Array:
        """Return raw input as ``model_`` takes it."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the coding, and fit a copy of the model on the coded rows."""
        return self.fit_by(lambda model, rows, targets: model.fit(rows, targets), X, y)

    def fit_by(self, train: Callable[[Any, Any, Any], Any], X: Any, y: Any = None) -> Self:
        """Do as `fit`, but have ``train(model, rows, targets)`` fit the copy."""
        with self._all_or_nothing():
            rows, targets = self.prepare(X, y)
            train(self.model_, rows, targets)
            self.n_steps_, self.seed_ = self.model_.n_steps_, self.model_.seed_
        return self

    @property
    def classes_(self) -> Array:
        """A classifier's labels."""
        return self.model_.classes_

    def predict(self, X: Any) -> Any:
        """Return the model's answers: a memory's ``recall``, predictions, or else outputs."""
        if hasattr(self.model, "recall"):
            return self.recall(X)
        return self._call("predict" if hasattr(self.model, "predict") else "transform", X)

    @offers("predict_proba")
    def predict_proba(self, X: Any) -> Array:
        """Return each class's probability."""
        return self._call("predict_proba", X)

    @offers("transform")
    def transform(self, X: Any) -> Array:
        """Return the model's ``transform`` of the coded rows."""
        return self._call("transform", X)

    @offers("score_samples")
    def score_samples(self, X: Any) -> Array:
        """Return how ordinary each row is to the model."""
        return self._call("score_samples", X)

    def _require_prepared(self) -> None:
        if "model_" not in vars(self):
            self._require_fitted()

    def _call(self, method: str, X: Any, *arguments: Any) -> Any:
        self._require_fitted()
        return getattr(self.model_, method)(self.encode(X), *arguments)

    def _recall_rows(self, cues: Array) -> Array:
        return (getattr(self.model_, "recall", None) or self.model_.complete)(cues)

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.input_tags.allow_nan = True
        return tags
