"""Records a model's weights step by step, while its ordinary ``fit`` runs."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.learner import Learner
from hebbkit._base.model import DivergenceError, Model, watching
from hebbkit._engine.room import available_memory
from hebbkit.tracing.table import Trace

# The entries, the stacked arrays and their changes all exist at once.
_COPIES = 4
_ENTRY_OVERHEAD = 1000


def _copy(value: Any) -> Any:
    return [np.array(layer) for layer in value] if isinstance(value, list) else np.array(value)


def _copy_of_state(model: Model) -> dict[str, Any]:
    state = model._portable_attributes()
    changing = (name for name in model._fields_changed_in_place() if state[name] is not None)
    return state | {name: state[name].copy() for name in changing}


def _count_bytes(entry: dict[str, Any]) -> int:
    parts = (value if isinstance(value, list) else [value] for value in entry.values())
    return _ENTRY_OVERHEAD + sum(
        max(array.nbytes, 8 * array.size) for part in parts for array in part
    )


class _Recorder:
    def __init__(self, every: int) -> None:
        self.every = every
        self.entries: list[dict[str, Any]] = []
        self.start: dict[str, Any] | None = None
        #: The model's attributes at the latest entry, since a fit that fails takes them back.
        self.last_state: dict[str, Any] = {}
        self._room = available_memory() / (2 * _COPIES)
        self._latest: tuple[Batch, int] | None = None

    def longest_slice(self, model: Model, batch: Batch) -> int:
        if self.start is None:
            # A model that is not a learner starts empty.
            self.start = self._snapshot(model, batch) if isinstance(model, Learner) else {}
            self._check_room(model, batch, _count_bytes(self.start))
        return self.every - model.n_steps_ % self.every

    def after_slice(self, model: Model, batch: Batch, stop: int) -> None:
        self._latest = batch, stop
        if model.n_steps_ % self.every == 0:
            self.entries.append(self._describe(model, batch, stop) | self._snapshot(model, batch))
            self._check_room(model, batch, _count_bytes(self.entries[-1]))
            self.last_state = _copy_of_state(model)

    def close(self, model: Model) -> None:
        """End on what ``fit`` left, which may be earlier weights that it kept as the best."""
        if self._latest is None:
            raise ValueError(f"This {type(model).__name__} took no steps that a trace can keep.")
        if model.n_steps_ % self.every:
            self.entries.append(self._describe(model, *self._latest))
        self.entries[-1] |= {name: _copy(value) for name, value in model._snapshot().items()}

    def _snapshot(self, model: Model, batch: Batch) -> dict[str, Any]:
        model._finish(batch)
        return {name: _copy(value) for name, value in model._snapshot().items()}

    def _describe(self, model: Model, batch: Batch, stop: int) -> dict[str, Any]:
        n_steps = model._count_steps(batch)
        entry: dict[str, Any] = {"step": model.n_steps_}
        if isinstance(model, Learner):
            entry["epoch"] = (model.n_steps_ - 1) // n_steps + 1
        elif "epoch" in (batch.notes or {}):
            entry["epoch"] = stop
        if n_steps == batch.n_rows and (batch.order is not None or "epoch" not in entry):
            row = stop - 1 if batch.order is None else batch.order[stop - 1]
            entry |= {"row": row, "input": batch.X[row]}
        return {name: _copy(value) for name, value in (entry | (batch.notes or {})).items()}

    def _check_room(self, model: Model, batch: Batch, n_bytes: int) -> None:
        n_steps = model.horizon_ if isinstance(model, Learner) else model._count_steps(batch)
        if n_bytes * math.ceil(n_steps / self.every) <= self._room:
            return
        if len(self.entries) > 1:
            # A model that grows may go on at this pace until it has seen every row.
            pace = (n_bytes - _count_bytes(self.entries[0])) / (model.n_steps_ - self.every)
            n_bytes += math.ceil(max(pace, 0) * max(batch.n_rows - model.n_steps_, 0))
        fitting = math.ceil(1.25 * n_bytes * n_steps / self._room)
        raise ValueError(
            f"A trace of up to {n_steps:,} steps does not fit in memory at every={self.every}. "
            f"Use every={min(max(fitting, self.every + 1), n_steps)} or more."
        )


def _unwrapped(wrapper: Any, X: Any, y: Any) -> tuple[Model, Any, Any]:
    """Return the model inside a wrapper, and the rows and targets that it would be given."""
    import pandas as pd

    rows, targets = wrapper.prepare(X, y)
    names = wrapper.coding_.feature_names if hasattr(wrapper, "coding_") else []
    if isinstance(rows, np.ndarray) and len(names) == rows.shape[1]:
        rows = pd.DataFrame(rows, columns=names)
    return wrapper.model_, rows, targets


def trace(model: Model, X: Any, y: Any = None, every: int = 1, **fit_params: Any) -> Trace:
    """Fit a copy of ``model``, and keep its weights after each step.

    The steps are taken by the code that ``fit`` runs, so the last one equals its result bit for
    bit. A step is a row, a mini-batch or an epoch, whichever the model learns by. If training
    diverges, the trace ends there, with a warning.

    Parameters
    ----------
    model : any hebbkit model
        It is left as it is. The fitted copy is ``Trace.model``. For a `TableModel` or a
        `PictureModel`, that is the model inside, and the trace shows coded rows.
    every : int
        Keep one step in so many, and the last.
    **fit_params
        Passed to ``fit``, such as ``sample_weight``.

    Examples
    --------
    >>> from hebbkit import VectorQuantizer
    >>> unit = VectorQuantizer(1, init=[[0]], learning_rate=0.5, n_epochs=1, shuffle=False)
    >>> trace(unit, [[8], [2]])
     step  epoch  row  x1  winner  Δw1  w1
        1      1    0   8       0    4   4
        2      1    1   2       0   -1   3
    """
    params.instance("a hebbkit model", Model).check("model", model)
    params.integer(1).check("every", every)
    if hasattr(model, "prepare"):
        model, X, y = _unwrapped(clone(model), X, y)
    copy, recorder = clone(model), _Recorder(int(every))
    copy._check_params()
    copy._check_traceable()
    try:
        with watching(copy, recorder):
            copy.fit(X, y, **fit_params)
    except DivergenceError as error:
        if not recorder.entries:
            raise
        last = recorder.entries[-1]["step"]
        warnings.warn(f"{error} The trace ends at step {last}.", ConvergenceWarning, stacklevel=2)
        copy.__setstate__(recorder.last_state)
    else:
        recorder.close(copy)
    return Trace(copy, recorder.entries, recorder.start or {})
