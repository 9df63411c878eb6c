"""The skeleton that every model trains on."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from hebbkit import _large
from hebbkit._base import fitted, large, params
from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_rows
from hebbkit._base.state import Field, Tensor, check_state
from hebbkit._base.traits import Traits
from hebbkit._engine.arrays import Array
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.driver import slices
from hebbkit._engine.random import draw_seed

# Axes whose length is also a field of its own.
_SIZES = {"features": "n_features_in_", "outputs": "n_outputs_"}
_IMMUTABLE = (int, float, str, tuple, type(None))
_last_checked: dict[type, list[Any]] = {}


class DivergenceError(ValueError):
    """Training ran away. `hebbkit.trace` shows the steps that led there."""


class Watcher(Protocol):
    """Looks on while a model trains. Set one with `watching`."""

    def longest_slice(self, model: "Model", batch: Batch) -> int:
        """Return how many steps may pass before the next call of `after_slice`."""

    def after_slice(self, model: "Model", batch: Batch, stop: int) -> None:
        """Look at the model, which has taken the steps of this pass up to ``stop``."""


_watcher: ContextVar[tuple["Model", Watcher] | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watching(model: "Model", watcher: Watcher) -> Iterator[None]:
    """Have ``watcher`` look on whenever ``model`` trains inside this block."""
    token = _watcher.set((model, watcher))
    try:
        yield
    finally:
        _watcher.reset(token)


class Model(BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator with declared parameters and state.

    ``fit`` is reset, initialise, advance, and ``partial_fit`` is the last two; both are `_learn`.
    A subclass declares ``_params`` and ``_state``, which add to those of its parents, and fills in
    `_check_batch`, `_initialise` and `_advance`.
    """

    _traits = Traits()
    _params: ClassVar[Any] = params.COMMON
    _state: ClassVar[Any] = {
        "n_features_in_": params.integer(1),
        "n_steps_": params.integer(0),
        "seed_": params.integer(0),
    }

    n_jobs: int | None = None
    #: Set in a model whose stored rows stay on a cluster.
    _shards: Any = None
    n_features_in_: int
    n_steps_: int
    seed_: int

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        """Validate training data. With ``reset``, record what later data must agree with."""
        raise NotImplementedError

    def _initialise(self, batch: Batch) -> None:
        """Give every field of the state its starting value."""
        raise NotImplementedError

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        """Take steps ``start`` to ``stop`` of this pass. ``n_steps_`` counts those before."""
        raise NotImplementedError

    def _count_steps(self, batch: Batch) -> int:
        """Return the number of steps in one pass over the batch."""
        return batch.n_rows

    def _step_work(self, batch: Batch) -> float:
        """Return roughly how many multiply-adds a step takes."""
        return 0.0

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        """Return the parameters that training would ignore, each with what it needs to count."""
        return {}

    def _check_slice(self) -> None:
        """Raise a `DivergenceError` if the steps just taken have diverged."""

    def _finish(self, batch: Batch) -> None:
        """Bring up to date the state that steps do not. It must not change what later steps do."""

    def _prepare(self) -> None:
        """Build what inference needs from the state, in attributes that start with ``_ready``."""

    def _snapshot(self) -> dict[str, Any]:
        """Return what a trace keeps of the model after a step."""
        found = {name: getattr(self, name + "_", None) for name in ("weights", "bias")}
        return {name: value for name, value in found.items() if value is not None}

    def _check_traceable(self) -> None:
        """Raise a ValueError if a trace would not show the steps of the model's rule."""

    def _check_consistency(self) -> None:
        """Raise a ValueError if loaded state breaks a relation that the schema cannot express."""

    def _learn(self, X: Any, y: Any, *, partial: bool, **options: Any) -> Self:
        is_fresh = not (partial and self.__sklearn_is_fitted__())
        if not is_fresh:
            self._require_fitted()
        with self._all_or_nothing(), serial_blas:
            self._check_params()
            if is_fresh:
                self._refuse_unused_params(partial=partial)
            if self._takes_in_blocks(X):
                blocks = _large.as_blocks(X, y, options.pop("sample_weight", None))
                blocks.n_jobs = self.n_jobs
                options = large.with_classes(self, blocks, options) if is_fresh else options
                self._learn_blocks(blocks, is_fresh=is_fresh, partial=partial, **options)
            else:
                batch = self._start_learning(X, y, is_fresh=is_fresh, **options)
                self._learn_batch(batch, is_fresh=is_fresh, partial=partial)
            self._get_ready()
        return self

    def _get_ready(self) -> None:
        """`_prepare`, unless the model leaves that until it is asked something."""
        self._prepare()

    def _refuse_unused_params(self, *, partial: bool) -> None:
        for name, need in self._unused_params(partial=partial).items():
            value, default = getattr(self, name), self._defaults().get(name)
            if name in self._defaults() and (np.ndim(value) or value != default):
                raise ValueError(f"{name}={value!r} would have no effect: it needs {need}.")

    def _takes_in_blocks(self, X: Any) -> bool:
        return type(X) is not np.ndarray and _large.is_large(X) and not self._reads_in_place(X)

    def _reads_in_place(self, X: Any) -> bool:
        """Say whether large X is a memory map that is best taken as an ordinary array."""
        return isinstance(X, np.memmap)

    def _learn_blocks(
        self, blocks: _large.Blocks, *, is_fresh: bool, partial: bool, **options: Any
    ) -> None:
        """Learn from data that must not be loaded whole."""
        raise ValueError(
            f"{self!r} keeps every row, so it cannot learn block by block. If they fit in memory, "
            "load them with X.compute()."
        )

    def _start_on(self, block: _large.Block, *, is_fresh: bool, **options: Any) -> Batch:
        weights = {"sample_weight": block.sample_weight}
        return self._start_learning(block.X, block.y, is_fresh=is_fresh, **weights, **options)

    def _start_learning(self, X: Any, y: Any, *, is_fresh: bool, **options: Any) -> Batch:
        if is_fresh:
            self._check_params()
            self._reset()
            self.seed_ = draw_seed(getattr(self, "random_state", 0))
            self.n_steps_ = 0
        else:
            for name in self._fields_changed_in_place():
                if (array := vars(self).get(name)) is not None:
                    setattr(self, name, array.copy())
        return self._check_batch(X, y, reset=is_fresh, **options)

    def _learn_batch(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        """Learn from checked rows as the user gave them."""
        self._train(batch, is_fresh=is_fresh, partial=partial)

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        if is_fresh:
            self._initialise(batch)
        self._run_pass(batch)
        self._finish(batch)

    def _run_pass(self, batch: Batch, report: Callable[[int], None] | None = None) -> None:
        watched = _watcher.get()
        watcher = watched[1] if watched and watched[0] is self else None
        for start, end in slices(self._count_steps(batch), self._step_work(batch)):
            while start < end:
                stop = (
                    min(end, start + watcher.longest_slice(self, batch))
                    if watcher is not None
                    else end
                )
                self._advance(batch, start, stop)
                self.n_steps_ += stop - start
                self._check_slice()
                if watcher is not None:
                    watcher.after_slice(self, batch, stop)
                start = stop
            if report:
                report(self.n_steps_)

    def _reset(self) -> None:
        for name in list(vars(self)):
            if name.endswith("_") or name.startswith(("_ready", "_shards")):
                del self.__dict__[name]

    if not TYPE_CHECKING:  # Type checkers would take any attribute for declared.

        def __setattr__(self, name, value):
            if name[-1] == "_" and fitted.is_sealed(self):
                self._refuse_edit(name)
            object.__setattr__(self, name, value)

        def __delattr__(self, name):
            if fitted.is_sealed(self):
                self._refuse_edit(name)
            object.__delattr__(self, name)

    def _refuse_edit(self, name: str) -> None:
        if name in self._schema():
            advice = (
                " To start from other weights, give them as init=." if "init" in vars(self) else ""
            )
            raise AttributeError(f"{name} is fitted state, and is read-only.{advice}")

    def _seed_of_call(self, random_state: Any = None) -> int:
        """Return the seed of one call's noise: the one given, or the model's, or else a new one."""
        params.RANDOM_STATE.check("random_state", random_state)
        if random_state is None and getattr(self, "random_state", None) is not None:
            return self.seed_
        return draw_seed(random_state)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_steps_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if self._shards is not None:
            raise ValueError(
                f"This {type(self).__name__} leaves its rows in a Dask collection. It answers "
                "queries, but cannot be changed, inspected or saved."
            )

    def _check_floats(self, X: Any, *, allow_nan: bool = False) -> Array:
        """Validate the input of inference, as float32 if it is that and else as float64."""
        self._require_fitted()
        return as_floats(check_rows(self, X), allow_nan=allow_nan)

    def _check_params(self) -> None:
        cls, table = type(self), self._allowed_params()
        values = [getattr(self, name) for name, _ in table]
        # Checking is much of a one-row call, and the very same immutable values need none.
        if (last := _last_checked.get(cls)) and all(map(operator.is_, values, last)):
            return
        for (name, allowed), value in zip(table, values, strict=True):
            allowed.check(name, value)
        if all(isinstance(value, _IMMUTABLE) for value in values):
            _last_checked[cls] = values

    def _require_unchanged(self, *names: str) -> None:
        """Refuse to go on if a parameter differs from the fitted copy, ``name_``."""
        for name in names:
            if (now := getattr(self, name)) != (then := getattr(self, name + "_")):
                raise ValueError(f"{name} changed from {then!r} to {now!r}. Call fit again.")

    @classmethod
    def _inherited(cls, table: str) -> dict[str, Any]:
        tables = (vars(parent).get(table, {}) for parent in reversed(cls.__mro__))
        return {name: entry for entries in tables for name, entry in entries.items()}

    @classmethod
    @functools.cache
    def _allowed_params(cls) -> list[tuple[str, params.Allowed]]:
        allowed = cls._inherited("_params")
        # A user's subclass may have parameters of its own.
        return [(name, allowed[name]) for name in cls._defaults() if name in allowed]

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        return {name: found.default for name, found in inspect.signature(cls).parameters.items()}

    @classmethod
    @functools.cache
    def _array_fields(cls) -> list[str]:
        arrays = [name for name, field in cls._schema().items() if isinstance(field, Tensor)]
        return [*arrays, "feature_names_in_"]

    @classmethod
    @functools.cache
    def _schema(cls) -> dict[str, Field]:
        return cls._inherited("_state")

    @classmethod
    @functools.cache
    def _fields_changed_in_place(cls) -> list[str]:
        fields = cls._schema().items()
        return [name for name, field in fields if isinstance(field, Tensor) and field.in_place]

    def _export_state(self) -> dict[str, Any]:
        self._require_fitted()
        names = [*self._schema(), *({"feature_names_in_"} & vars(self).keys())]
        return {name: getattr(self, name) for name in names}

    def _import_state(self, state: Mapping[str, Any]) -> None:
        """Adopt state from outside, trusting none of it."""
        self._check_params()
        schema = dict(self._schema())
        if "feature_names_in_" in state:
            schema["feature_names_in_"] = Tensor("object", "features")
        sizes = {axis: state[name] for axis, name in _SIZES.items() if name in state}
        check_state(schema, state, sizes)
        with self._all_or_nothing(), serial_blas:
            self.__dict__.update(state)
            self._check_consistency()
            self._prepare()

    def _portable_attributes(self) -> dict[str, Any]:
        # What inference needs is laid out for this processor, so each process builds its own.
        return fitted.portable(self.__dict__)

    def __getstate__(self) -> dict[str, Any]:
        return self._portable_attributes()

    def __setstate__(self, state: dict[str, Any]) -> None:
        with self._all_or_nothing(), serial_blas:
            super().__setstate__(state)
            if self.__sklearn_is_fitted__():
                self._prepare()

    def _all_or_nothing(self) -> fitted.Change:
        """Guard a change of state, so that a failure or Ctrl-C leaves the model as it was."""
        return fitted.Change(self)
