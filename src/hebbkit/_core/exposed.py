"""A model's public attributes. They are read-only, since kernels trust the state behind them."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Generic, Literal, NoReturn, TypeVar, cast

import numpy as np

Value = TypeVar("Value")


def locked(value: Value) -> Value:
    """Return a read-only view of an array, or of each in a list. Other values pass through."""
    if isinstance(value, list):
        return cast(Value, [locked(item) for item in value])
    if not isinstance(value, np.ndarray):
        return value
    view = value.view()
    view.setflags(write=False)
    return cast(Value, view)


class Exposed(Generic[Value]):
    """``weights_ = Exposed[Array]()`` shows the ``weights`` of a model's state.

    ``of`` names another part of `Fitted`. With ``if_set``, None means no such attribute.
    ``path``, such as "reader.names", leads to a value that lies deeper.
    """

    def __init__(
        self,
        of: Literal["state", "domain", "progress"] = "state",
        *,
        if_set: bool = False,
        path: str = "",
    ) -> None:
        self._part, self._if_set, self._path = of, if_set, path
        # Or `help` would show this class's text under each attribute.
        self.__doc__ = None

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self._read = operator.attrgetter(f"{self._part}.{self._path or name.removesuffix('_')}")

    def __get__(self, model: Any, owner: type | None = None) -> Value:
        if model is None:
            return cast(Value, self)
        # A model that leaves its rows on a cluster still knows its columns, classes and steps.
        fitted = model._require_fitted() if self._part == "state" else model._known()
        value = self._read(fitted)
        if value is None and self._if_set:
            raise AttributeError(f"This {type(model).__name__} has no {self._name}.")
        return locked(value)

    def __set__(self, model: Any, value: object) -> NoReturn:
        has_init = "init" in model.get_params(deep=False)
        advice = " To start from other weights, give them as init=." if has_init else ""
        raise AttributeError(f"{self._name} is fitted state, and is read-only.{advice}")

    def __delete__(self, model: Any) -> NoReturn:
        self.__set__(model, None)


def fitted_property(method: Callable[[Any], Value]) -> Value:
    """Make a property of a fitted model, for an attribute that is worked out when it is read."""

    @functools.wraps(method)
    def get(model: Any) -> Value:
        model._require_fitted()
        return locked(method(model))

    return cast(Value, property(get))
