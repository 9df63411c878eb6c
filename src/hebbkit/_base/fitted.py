"""Keeps a fitted model's state from being edited, since kernels trust it and answers cache it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

Value = TypeVar("Value")

# While a model is sealed, this attribute holds the arrays behind its read-only views.
_WRITABLE = "_ready_writable"
_IS_CHANGING = "_is_changing"


def is_sealed(model: Any) -> bool:
    """Say whether the model is fitted, and is not in the middle of a `Change`."""
    return _WRITABLE in model.__dict__


def locked(value: Value) -> Value:
    """Return a read-only view of an array, or of each in a list. Other values pass through."""
    if isinstance(value, list):
        return cast(Value, [locked(item) for item in value])
    if not isinstance(value, np.ndarray):
        return value
    view = value.view()
    view.setflags(write=False)
    return cast(Value, view)


def fitted_property(method: Callable[[Any], Value]) -> Value:
    """Make a property of a fitted model, whose arrays are read-only: an edit would be lost."""

    @functools.wraps(method)
    def get(model: Any) -> Value:
        model._require_fitted()
        return locked(method(model))

    return cast(Value, property(get))


class Change:
    """Opens a model's state, and seals it again. After a failure or Ctrl-C it is as it was."""

    def __init__(self, model: Any) -> None:
        self._model, self._attributes = model, model.__dict__
        self._before = self._attributes.copy()

    def __enter__(self) -> None:
        self._attributes.update(self._attributes.pop(_WRITABLE, ()))
        self._attributes[_IS_CHANGING] = True

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self._attributes.clear()
            self._attributes.update(self._before)
        elif _IS_CHANGING not in self._before:
            del self._attributes[_IS_CHANGING]
            if self._model.__sklearn_is_fitted__():
                self._seal()

    def _seal(self) -> None:
        attributes, writable = self._attributes, {}
        earlier = self._before.get(_WRITABLE, {})
        for name in self._model._array_fields():
            if isinstance(array := attributes.get(name), np.ndarray):
                writable[name] = array
                attributes[name] = (
                    self._before[name] if earlier.get(name) is array else locked(array)
                )
        attributes[_WRITABLE] = writable


def portable(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return a model's attributes without what each process builds for itself."""
    found = attributes | attributes.get(_WRITABLE, {})
    return {name: found[name] for name in found if not name.startswith(("_ready", _IS_CHANGING))}
