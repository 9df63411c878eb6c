"""The skeleton of models that learn over epochs, by a schedule."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, Protocol

import numpy as np
import psutil

from hebbkit._base import bands, large, params, wild
from hebbkit._base.batch import Batch, merge
from hebbkit._base.model import DivergenceError, Model
from hebbkit._base.progress import progress_bar
from hebbkit._base.scaling import ColumnScale, measure_columns
from hebbkit._base.state import Tensor
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.user_code import fingerprint
from hebbkit._large.blocks import Blocks
from hebbkit.schedules import Schedule

LearningRate = float | str | Schedule | Callable[[int], float]
RATE = (
    params.AUTO
    | params.number(above=0)
    | params.Allowed("a schedule or other function of the step", callable)
)

_TALLIES = 8
# These change how a step is taken or reported, and not what it does.
_NO_PART_OF_A_STEP = ("n_jobs", "verbose", "random_state", "n_epochs", "class_weight")


class Keeper(Protocol):
    """Saves a learner after each epoch of ``fit``. Set one with `keeping`."""

    def resume(self, model: "Learner") -> int:
        """Give the model the state that was saved last, if any, and return its epochs."""

    def keep(self, model: "Learner", n_epochs: int) -> None:
        """Save the model, which has made that many epochs."""


_keeper: ContextVar[tuple["Learner", Keeper] | None] = ContextVar("keeper", default=None)


@contextlib.contextmanager
def keeping(model: "Learner", keeper: Keeper) -> Iterator[None]:
    """Have ``keeper`` resume and save ``model`` when it is fitted inside this block."""
    token = _keeper.set((model, keeper))
    try:
        yield
    finally:
        _keeper.reset(token)


class Learner(Model):
    """A model whose ``fit`` makes several passes and whose ``partial_fit`` makes one.

    A step is one row, unless `_count_steps` says otherwise. `_advance` finds the rows of its steps
    in ``batch.order``, their rates in `_rates`, and adds what the history needs to ``batch.tally``.

    A stream may start with one row, which says nothing of the data's scale. So until it has given
    `_count_warmup_rows` rows they are kept, and each call starts afresh from all of them.
    A change of a parameter ends that, since it must not reach back to the earlier steps.
    """

    _params: ClassVar[Any] = {"n_epochs": params.AUTO | params.integer(1), "learning_rate": RATE}
    _state: ClassVar[Any] = {
        "horizon_": params.integer(1),
        "history_": Tensor("records", "epochs"),
        "warmup_X_": Tensor("any", "warmup features", optional=True),
        "warmup_y_": Tensor("any", "warmup ...", optional=True),
        "warmup_weight_": Tensor("float64", "warmup", optional=True),
        # A hash of the parameters under which the kept rows were learned.
        "warmup_settings_": params.instance("a string", str) | params.NONE,
        # See `wild`. None if the model takes every row as it comes.
        "fence_": Tensor("float64", "2 fenced", optional=True),
        "fence_evidence_": Tensor("float64", "3"),
        # See `bands` and `_outdating_share`.
        "column_watch_": Tensor("float64", f"{bands.WATCH_SIZE} features", optional=True),
    }
    #: The names of the values that `_end_epoch` returns.
    _history_columns: ClassVar[tuple[str, ...]] = ("error",)

    n_epochs: int | str
    learning_rate: LearningRate
    shuffle: bool = False
    verbose: bool = False
    history_: Array
    #: The steps over which schedules run.
    horizon_: int
    warmup_X_: Array | None
    warmup_y_: Array | None
    warmup_weight_: Array | None
    warmup_settings_: str | None
    fence_: Array | None
    fence_evidence_: Array
    column_watch_: Array | None

    def _auto_epochs(self, batch: Batch) -> int:
        """Resolve ``n_epochs="auto"``. It is asked after `_initialise`."""
        raise NotImplementedError

    def _auto_rate(self) -> Schedule:
        """Resolve ``learning_rate="auto"`` from the state."""
        raise NotImplementedError

    def _stream_horizon(self) -> int:
        """Return the steps over which schedules run if training starts with ``partial_fit``."""
        return 10_000

    def _count_warmup_rows(self) -> int:
        """Return how many rows `_initialise` needs to see; 0 if it reads nothing from them."""
        return 256

    def _tolerance(self) -> wild.Tolerance | None:
        """Return how to discount wild rows; None under settings that ask for the plain rule."""
        return None

    def _outdating_share(self) -> float | None:
        """Return the share of the variance past which shrunken columns start a stream afresh.

        None in a model that follows them by itself. It is asked after `_initialise`.
        """
        return None

    def _start_epoch(self, batch: Batch) -> None:
        """Get ready for an epoch of ``fit`` over all these rows."""

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        """Return an epoch's row of the history. By default, the tallies' means over the rows."""
        return tuple(batch.tally[: len(self._history_columns)] / batch.n_rows)

    def _label(self, batch: Batch, weighed: Batch, *, partial: bool) -> None:
        """Keep what the trained model says of its rows, which come as given and as learned."""

    def _has_converged(self) -> bool:
        """Say, from the state and the history, whether ``fit`` may stop early."""
        return False

    def _explain_divergence(self) -> str:
        """Return the advice for a user whose weights have overflowed."""
        return "Lower learning_rate, or leave it at 'auto'."

    def _rates(self, count: int) -> Array:
        """Return the learning rates of the next ``count`` steps."""
        rate = self._auto_rate() if isinstance(self.learning_rate, str) else self.learning_rate
        return self._scheduled(rate, count, "learning_rate")

    def _scheduled(self, value: Any, count: int, name: str) -> Array:
        """Return a number, schedule or function at each of the next ``count`` steps."""
        if not callable(value):
            return np.full(count, float(value))
        first = self.n_steps_
        if isinstance(value, Schedule):
            return value(np.arange(first, first + count), self.horizon_)
        values = np.fromiter(map(value, range(first, first + count)), np.float64, count)
        if (is_bad := ~((values >= 0) & (values < np.inf))).any():
            at = int(is_bad.argmax())
            raise ValueError(
                f"{name} gave {values[at]} at step {first + at}; it must be 0 or more."
            )
        return values

    def _learn_batch(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        settings = None
        if not is_fresh and self.warmup_X_ is not None:
            settings = self._fingerprint_settings()
            if self.warmup_settings_ in (None, settings):
                kept = Batch(self.warmup_X_, self.warmup_y_, self.warmup_weight_)
                batch, is_fresh = _join(kept, batch), True
            self._end_warmup()
        weighed = self._discount(batch, is_fresh)
        if not is_fresh and self._is_outdated(weighed):
            weighed, is_fresh = self._discount(batch, True), True
        self._train(weighed, is_fresh=is_fresh, partial=partial)
        self._label(batch, weighed, partial=partial)
        if partial and is_fresh and batch.n_rows < self._count_warmup_rows():
            rows = (None if part is None else part.copy() for part in batch[:3])
            self.warmup_X_, self.warmup_y_, self.warmup_weight_ = rows
            self.warmup_settings_ = settings or self._fingerprint_settings()

    def _is_outdated(self, batch: Batch) -> bool:
        if self.column_watch_ is None or self.fence_ is None:
            return False
        if (share := self._outdating_share()) is None:
            return False
        # A column that was flat has no fence to keep a wild value out.
        if (unfenced := np.flatnonzero(self.fence_[1, : self.n_features_in_] == 0)).size:
            self.column_watch_ = bands.stretched(self.column_watch_, batch, unfenced)
        scale = self.column_watch_[1]
        revision, self.column_watch_ = bands.follow_watched(
            self._tame(batch), self.column_watch_, has_classes="classes_" in vars(self)
        )
        return revision is not None and bool(
            np.square(scale[revision.columns]).sum() > share * (scale @ scale)
        )

    def _fingerprint_settings(self) -> str:
        names = (name for name in self._defaults() if name not in _NO_PART_OF_A_STEP)
        return fingerprint([getattr(self, name, None) for name in names])

    def _end_warmup(self) -> None:
        self.warmup_X_ = self.warmup_y_ = self.warmup_weight_ = self.warmup_settings_ = None

    def _discount(self, batch: Batch, is_fresh: bool) -> Batch:
        """Return the batch with lower weights for its wild rows."""
        tolerance = self._tolerance()
        if is_fresh:
            self.fence_, self.fence_evidence_ = None, np.zeros(3)
        if tolerance is None:
            return batch
        if not is_fresh:
            return batch if self.fence_ is None else self._follow_fence(batch, tolerance)
        self.fence_, has_wild_rows = wild.find_fence(batch, tolerance, self.n_jobs)
        if not has_wild_rows:
            return batch
        return batch.mapped(functools.partial(wild.discount, self.fence_, tolerance.power))

    def _follow_fence(self, batch: Batch, tolerance: wild.Tolerance) -> Batch:
        assert self.fence_ is not None
        reaches = wild.reaches(self.fence_, batch)
        if self.fence_evidence_[0] or self.fence_evidence_[2] or reaches.any():
            fence, self.fence_evidence_ = wild.follow(
                self.fence_, self.fence_evidence_, batch, reaches, tolerance
            )
            if fence is not self.fence_:
                self.fence_, reaches = fence, wild.reaches(fence, batch)
            return wild.discounted(batch, reaches, tolerance.power)
        return batch

    def _tame(self, batch: Batch) -> Batch:
        """Return the batch with no weight on its wild rows, to take a scale or a start from."""
        if self.fence_ is None or not (batch.is_large or batch.sample_weight is not None):
            return batch
        return batch.mapped(functools.partial(wild.tame, self.fence_))

    def _measure(self, batch: Batch) -> ColumnScale:
        return measure_columns(self._tame(batch), self.n_jobs)

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        batch = batch._replace(is_stream=partial)
        if is_fresh:
            self._begin(batch)
        if not partial:
            n_epochs = self._auto_epochs(batch) if self.n_epochs == "auto" else int(self.n_epochs)
            order = range(batch.n_rows) if self._visits_rows() else None
            self.horizon_ = n_epochs * self._count_steps(batch._replace(order=order))
            self._run_epochs(batch, n_epochs)
        else:
            if is_fresh:
                self.horizon_ = self._stream_horizon()
            self._run_pass(batch := self._open_pass(batch, True))
        self._finish(batch)

    def _begin(self, batch: Batch) -> None:
        self.n_steps_, self.horizon_ = 0, 1
        self.history_ = np.zeros(0, [(name, np.float64) for name in self._history_columns])
        self._end_warmup()
        if "fence_" not in vars(self):
            self.fence_, self.fence_evidence_ = None, np.zeros(3)
        self.column_watch_ = None
        self._initialise(batch)
        if self.fence_ is not None and self._outdating_share() is not None:
            self.column_watch_ = bands.watch_columns(self._tame(batch).sample(1024, seed=0))

    def _run_epochs(self, batch: Batch, n_epochs: int) -> None:
        keeper = self._keeper()
        with self._progress() as report:
            for epoch in range(keeper.resume(self) if keeper else 0, n_epochs):
                if len(self.history_) and self._has_converged():
                    break
                ended = self._run_epoch(batch, epoch, report)
                history = np.empty(len(self.history_) + 1, self.history_.dtype)
                history[:-1], history[-1] = self.history_, self._end_epoch(ended)
                self.history_ = history
                if keeper:
                    self._finish(ended)
                    keeper.keep(self, epoch + 1)

    def _run_epoch(self, batch: Batch, epoch: int, report: Any) -> Batch:
        """Pass over all rows once, and return the batch with its tally."""
        self._start_epoch(batch)
        if not (batch.is_large and self._visits_rows()):
            self._run_pass(batch := self._open_pass(batch, self._visits_rows()), report)
            return batch
        batch = batch._replace(tally=np.zeros(_TALLIES))
        for block in batch.X.visit(self.seed_ if self.shuffle else None, epoch):
            self._run_pass(self._open_pass(block, True)._replace(tally=batch.tally), report)
        return batch

    def _progress(self) -> contextlib.AbstractContextManager[Callable[[int], None] | None]:
        if self.verbose:
            return progress_bar(type(self).__name__, self.horizon_)
        return contextlib.nullcontext()

    def _keeper(self) -> Keeper | None:
        kept = _keeper.get()
        return kept[1] if kept and kept[0] is self else None

    def _reads_in_place(self, X: Any) -> bool:
        # Steps in a random order jump about the file, which is quick only while it is all cached.
        is_usable = isinstance(X, np.memmap) and X.dtype.char in "fd" and X.flags.c_contiguous
        return is_usable and self._visits_rows() and X.nbytes < psutil.virtual_memory().total / 2

    def _learn_blocks(
        self, blocks: Blocks, *, is_fresh: bool, partial: bool, **options: Any
    ) -> None:
        rows, checker = large.example_rows(blocks), large.Frozen(self)
        try:
            example = self._start_on(rows, is_fresh=is_fresh, **options)
        except ValueError:
            # The block that holds a bad row can say which it is.
            blocks.fold(functools.partial(checker.try_out, is_fresh, options), merge)
            raise
        if is_fresh:
            # Later blocks are checked against a model that has started.
            self._begin(example._replace(is_stream=True))
        batch = Batch(large.LargeRows(blocks, large.Frozen(self), example.take(slice(1))))
        if not batch.mean_weight():
            raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
        if not partial:
            self._learn_batch(batch, is_fresh=True, partial=False)
            return
        if is_fresh:
            self._begin(self._discount(batch, True)._replace(is_stream=True))
            self.horizon_ = self._stream_horizon()
        self._end_warmup()
        for block in batch.X.visit(self.seed_ if self.shuffle else None, self.n_steps_):
            if block.weights.any():
                self._prepare()
                self._learn_batch(block, is_fresh=False, partial=True)

    def _visits_rows(self) -> bool:
        """Say whether ``fit`` steps through ``batch.order``, or else takes one step an epoch."""
        return True

    def _count_steps(self, batch: Batch) -> int:
        return 1 if batch.order is None else batch.n_rows

    def _open_pass(self, batch: Batch, visits_rows: bool) -> Batch:
        order = None
        if visits_rows:
            is_shuffled = self.shuffle and batch.n_rows > 1
            count = batch.n_rows
            order = (
                random.permutation(count, self.seed_, self.n_steps_)
                if is_shuffled
                else np.arange(count)
            )
        return Batch(*batch[:3], order, np.zeros(_TALLIES), {}, batch.is_stream)

    def _import_state(self, state: Mapping[str, Any]) -> None:
        codes, classes = state.get("warmup_y_"), state.get("classes_")
        if isinstance(codes, np.ndarray) and codes.ndim == 1 and isinstance(classes, np.ndarray):
            Tensor("int64", "warmup").check("warmup_y_", codes, {})
            if ((codes < 0) | (codes >= self._count_codes(classes))).any():
                raise ValueError("warmup_y_ points outside the classes.")
        super()._import_state(state)
        widths = self.n_features_in_, self.n_features_in_ + self._count_numeric_targets()
        if self.fence_ is not None and self.fence_.shape[1] not in widths:
            raise ValueError("fence_ does not have a column for each feature and target.")

    def _count_numeric_targets(self) -> int:
        return getattr(self, "n_outputs_", 0)

    def _count_codes(self, classes: Array) -> int:
        """Return how many values a row's coded label can take."""
        return classes.size

    def _check_slice(self) -> None:
        for name in self._fields_changed_in_place():
            array = getattr(self, name)
            if array is not None and array.dtype.kind == "f" and not _is_finite(array):
                raise DivergenceError(
                    f"Training diverged: {name} overflowed within {self.n_steps_:,} steps. "
                    + self._explain_divergence()
                )


def _is_finite(array: Array) -> bool:
    return math.isfinite(np.vdot(array, array)) or bool(np.isfinite(array).all())


def _join(first: Batch, second: Batch) -> Batch:
    # The first may come from a file, and kernels trust what they are given.
    for kept, new in zip(first[:2], second[:2], strict=True):
        forms = [
            None if part is None else (part.dtype.kind, part.shape[1:]) for part in (kept, new)
        ]
        if forms[0] != forms[1]:
            raise ValueError(
                "These rows or targets are not of the kind that the stream began with."
            )
    weights = None
    if first.sample_weight is not None or second.sample_weight is not None:
        parts = (
            np.ones(b.n_rows) if b.sample_weight is None else b.sample_weight
            for b in (first, second)
        )
        weights = read_only(np.concatenate(list(parts)))
    y = None if first.y is None else read_only(np.concatenate([first.y, second.y]))
    X = read_only(np.concatenate([first.X, second.X]))
    return Batch(X, y, weights, n_replayed=first.n_rows)
