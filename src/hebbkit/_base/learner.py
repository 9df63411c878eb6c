"""The skeleton of models that learn over epochs, by a schedule."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, Protocol

import numpy as np
import psutil

from hebbkit._base import large, params
from hebbkit._base.batch import Batch
from hebbkit._base.model import Model
from hebbkit._base.progress import progress_bar
from hebbkit._base.state import Tensor
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only
from hebbkit._large.blocks import Block, Blocks, apply
from hebbkit.schedules import Schedule

LearningRate = float | str | Schedule | Callable[[int], float]
RATE = (
    params.AUTO
    | params.number(above=0)
    | params.Allowed("a schedule or other function of the step", callable)
)

# Data in blocks shows its scale through this many rows from all over it.
_PRIMING_ROWS = 16_384
_MOST_BLOCK_EPOCHS = 100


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
    """

    _params: ClassVar[Any] = {"n_epochs": params.AUTO | params.integer(1), "learning_rate": RATE}
    _state: ClassVar[Any] = {
        "horizon_": params.integer(1),
        "history_": Tensor("records", "epochs"),
        "warmup_X_": Tensor("any", "warmup features", optional=True),
        "warmup_y_": Tensor("any", "warmup ...", optional=True),
        "warmup_weight_": Tensor("float64", "warmup", optional=True),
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

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        """Return an epoch's row of the history. By default, the tallies' means over the rows."""
        return tuple(batch.tally[: len(self._history_columns)] / batch.n_rows)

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

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        if not partial:
            self._begin(batch)
            n_epochs = self._auto_epochs(batch) if self.n_epochs == "auto" else int(self.n_epochs)
            self.horizon_ = n_epochs * self._count_steps(
                self._open_pass(batch, self._visits_rows())
            )
            self._run_epochs(batch)
        else:
            if is_fresh or self.warmup_X_ is not None:
                batch = self._restart_stream(batch, is_fresh)
            if not batch.n_coming:
                self._run_pass(batch := self._open_pass(batch, True)._replace(is_stream=True))
        self._finish(batch)

    def _begin(self, batch: Batch) -> None:
        self.n_steps_, self.horizon_ = 0, 1
        self.history_ = np.zeros(0, [(name, np.float64) for name in self._history_columns])
        self.warmup_X_ = self.warmup_y_ = self.warmup_weight_ = None
        self._initialise(batch)

    def _restart_stream(self, batch: Batch, is_fresh: bool) -> Batch:
        if not is_fresh:
            assert self.warmup_X_ is not None
            batch = _join(Batch(self.warmup_X_, self.warmup_y_, self.warmup_weight_), batch)
        self._begin(batch)
        self.horizon_ = self._stream_horizon()
        if batch.n_coming:
            n_epochs = self._count_block_epochs(batch)
            steps_per_row = self._count_steps(self._open_pass(batch, True)) / batch.n_rows
            self.horizon_ = n_epochs * math.ceil(steps_per_row * batch.n_coming)
        elif batch.n_rows < self._count_warmup_rows():
            kept = (None if part is None else part.copy() for part in batch[:3])
            self.warmup_X_, self.warmup_y_, self.warmup_weight_ = kept
        return batch

    def _run_epochs(self, batch: Batch) -> None:
        keeper = self._keeper()
        if keeper:
            keeper.resume(self)
        with self._progress() as report:
            while self.n_steps_ < self.horizon_ and not (self.n_steps_ and self._has_converged()):
                self._run_pass(epoch := self._open_pass(batch, self._visits_rows()), report)
                history = np.empty(len(self.history_) + 1, self.history_.dtype)
                history[:-1], history[-1] = self.history_, self._end_epoch(epoch)
                self.history_ = history
                if keeper:
                    self._finish(epoch)
                    keeper.keep(self, len(history))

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
        if not partial and not self._visits_rows():
            first = blocks.take(np.arange(min(blocks.n_rows, 256)))._replace(sample_weight=None)
            example = self._prime(first, blocks.n_rows, **options).X
            rows = large.LargeRows(blocks, large.Frozen(self), example)
            self._train(Batch(rows), is_fresh=True, partial=False)
        elif partial:
            if is_fresh:
                self._prime(large.spread_sample(blocks, _PRIMING_ROWS, 0), blocks.n_rows, **options)
                self.horizon_ = self._stream_horizon()
            self._stream(blocks, range(len(blocks.sizes)), **options)
        else:
            sample = large.spread_sample(blocks, _PRIMING_ROWS, 0)
            n_epochs = self._count_block_epochs(self._prime(sample, blocks.n_rows, **options))
            self._stream_epochs(blocks, n_epochs, **options)

    def _prime(self, sample: Block, n_coming: int, **options: Any) -> Batch:
        """Start afresh from a sample of the rows, as a stream would, but take no step."""
        batch = self._start_on(sample, is_fresh=True, **options)._replace(n_coming=n_coming)
        self._train(batch, is_fresh=True, partial=True)
        self._prepare()
        return batch

    def _count_block_epochs(self, sample: Batch) -> int:
        if self.n_epochs != "auto":
            return int(self.n_epochs)
        n_rows = (
            min(self._auto_epochs(sample._replace(n_coming=0)), _MOST_BLOCK_EPOCHS) * sample.n_rows
        )
        return math.ceil(n_rows / sample.n_coming)

    def _stream_epochs(self, blocks: Blocks, n_epochs: int, **options: Any) -> None:
        keeper, order = self._keeper(), np.arange(len(blocks.sizes))
        with self._progress() as report:
            for epoch in range(keeper.resume(self) if keeper else 0, n_epochs):
                if self.shuffle:
                    order = random.generator(self.seed_, 2, epoch).permutation(len(order))
                self._stream(blocks, order.tolist(), report, **options)
                if keeper:
                    keeper.keep(self, epoch + 1)

    def _stream(self, blocks: Blocks, order: Any, report: Any = None, **options: Any) -> None:
        def learn(block: Block) -> None:
            if block.sample_weight is None or np.any(block.sample_weight):
                batch = self._start_on(block, is_fresh=False, **options)
                self._train(batch, is_fresh=False, partial=True)

        for place in order:
            apply(learn, blocks.fetch(place))
            if report:
                report(self.n_steps_)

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
        return Batch(*batch[:3], order, np.zeros(8), {})

    def _import_state(self, state: Mapping[str, Any]) -> None:
        codes, classes = state.get("warmup_y_"), state.get("classes_")
        if isinstance(codes, np.ndarray) and codes.ndim == 1 and isinstance(classes, np.ndarray):
            Tensor("int64", "warmup").check("warmup_y_", codes, {})
            if ((codes < 0) | (codes >= classes.size)).any():
                raise ValueError("warmup_y_ points outside the classes.")
        super()._import_state(state)

    def _check_slice(self) -> None:
        for name in self._fields_changed_in_place():
            array = getattr(self, name)
            if array is not None and array.dtype.kind == "f" and not _is_finite(array):
                raise ValueError(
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
    return Batch(read_only(np.concatenate([first.X, second.X])), y, weights)
