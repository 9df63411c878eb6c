"""What the models that prepare their own input share."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from hebbkit._schema import params
from hebbkit._core.model import Model
from hebbkit._engine.arrays import Array
from hebbkit.tables.notes import Note

Method = TypeVar("Method")

_MODEL = params.Allowed(
    "one of hebbkit's models",
    lambda model: isinstance(model, Model) and not isinstance(model, Wrapper),
)
WORDS = params.Allowed(
    "a list of text", lambda words: isinstance(words, list) and all(type(w) is str for w in words)
)


def has_method(model: Model, name: str) -> bool:
    """Say whether a model has an optional method for which there is no trait or tag."""
    return hasattr(model, name)


def offers(*methods: str) -> Callable[[Method], Method]:
    """Give a wrapper the decorated method only if its model has one of ``methods``."""
    return available_if(lambda self: any(has_method(self.model, method) for method in methods))


def _on_coded_rows(name: str) -> Any:
    def method(self: "Wrapper", X: Any, *arguments: Any, **options: Any) -> Any:
        return self._call(name, X, *arguments, **options)

    method.__name__, method.__doc__ = name, f"Return the model's ``{name}`` of the coded rows."
    return offers(name)(method)


def _on_the_model(name: str) -> Any:
    def method(self: "Wrapper", *arguments: Any, **options: Any) -> Any:
        self._require_fitted()
        return getattr(self.model_, name)(*arguments, **options)

    method.__name__, method.__doc__ = name, f"Return the model's ``{name}``."
    return offers(name)(method)


def calling(name: str) -> Callable[..., Any]:
    """Return a function that calls the method ``name`` of its first argument with the others."""
    return lambda model, *arguments, **options: getattr(model, name)(*arguments, **options)


def counted(number: int, noun: str) -> str:
    """Return "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def takes_targets(model: Model) -> bool:
    """Say whether a model must or may learn from targets."""
    return get_tags(model).target_tags.required or model._traits.may_take_targets


def cuts_for_itself(model: Model) -> bool:
    """Say whether a model was told how to get bits from the numbers as they are."""
    settings = model.get_params(deep=False)
    return settings.get("threshold") is not None or settings.get("packed", False)


class Wrapper(Model):
    """A model and the coding of its input. A subclass supplies `prepare` and `encode`."""

    _params: ClassVar[Any] = {"model": _MODEL}
    _state: ClassVar[Any] = {"model_": _MODEL, "notes_": params.instance("a list", list)}

    model: Any
    model_: Any
    notes_: list[Note]

    def prepare(self, X: Any, y: Any = None) -> tuple[Any, Any]:
        """Learn the coding only, and return the rows and targets that ``model_`` is to fit."""
        raise NotImplementedError

    def encode(self, X: Any) -> Array:
        """Return raw input as ``model_`` takes it."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Learn the coding, and fit a copy of the model on the coded rows.

        ``fit_params``, such as ``sample_weight``, go to the model's own ``fit``.
        """
        return self.fit_by(calling("fit"), X, y, **fit_params)

    def fit_by(self, train: Callable[..., Any], X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Do as `fit`, but have ``train(model, rows, targets, **fit_params)`` fit the copy."""
        with self._all_or_nothing():
            rows, targets, fit_params = self._prepare_fit(X, y, fit_params)
            train(self.model_, rows, targets, **fit_params)
            self.n_steps_, self.seed_ = self.model_.n_steps_, self.model_.seed_
        return self

    def _prepare_fit(
        self, X: Any, y: Any, fit_params: dict[str, Any]
    ) -> tuple[Any, Any, dict[str, Any]]:
        """Do as `prepare`, and return ``fit_params`` as they apply to its rows."""
        return (*self.prepare(X, y), fit_params)

    @property
    def classes_(self) -> Array:
        """A classifier's labels."""
        return self.model_.classes_

    def predict(self, X: Any) -> Any:
        """Return the model's answers: a memory's ``recall``, predictions, or else outputs."""
        answer = self.model._traits.answer
        return self.recall(X) if answer == "recall" else self._call(answer, X)

    predict_proba = _on_coded_rows("predict_proba")
    decision_function = _on_coded_rows("decision_function")
    transform = _on_coded_rows("transform")
    score_samples = _on_coded_rows("score_samples")
    winners = _on_coded_rows("winners")
    hits = _on_coded_rows("hits")
    project = _on_coded_rows("project")
    kneighbors = _on_coded_rows("kneighbors")
    search = _on_coded_rows("search")
    match = _on_coded_rows("match")
    energy = _on_coded_rows("energy")
    free_energy = _on_coded_rows("free_energy")
    pseudo_log_likelihood = _on_coded_rows("pseudo_log_likelihood")
    quantization_error = _on_coded_rows("quantization_error")
    topographic_error = _on_coded_rows("topographic_error")
    u_matrix = _on_the_model("u_matrix")
    graph = _on_the_model("graph")
    components = _on_the_model("components")
    diagnose = _on_the_model("diagnose")
    log_partition = _on_the_model("log_partition")

    def _require_prepared(self) -> None:
        if "model_" not in vars(self):
            self._require_fitted()

    def _call(self, method: str, X: Any, *arguments: Any, **options: Any) -> Any:
        self._require_fitted()
        return getattr(self.model_, method)(self.encode(X), *arguments, **options)

    def _recall_rows(self, cues: Array, **options: Any) -> Any:
        is_memory = self.model._traits.answer == "recall"
        return (self.model_.recall if is_memory else self.model_.complete)(cues, **options)

    def _export_state(self) -> dict[str, Any]:
        return super()._export_state() | {"notes_": [note.to_state() for note in self.notes_]}

    def _import_state(self, state: Mapping[str, Any]) -> None:
        with self._all_or_nothing():
            super()._import_state(state)
            self.notes_ = [Note(*fields) for fields in state["notes_"]]

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.model)
        tags.estimator_type, tags.target_tags = inner.estimator_type, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        tags.transformer_tags = inner.transformer_tags
        tags.input_tags.allow_nan = True
        return tags
