"""How models meet data that comes in blocks. docs/large-data.md says what runs where."""

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numpy as np

from hebbkit import _large
from hebbkit._base import alphabet
from hebbkit._base.batch import Batch, merge
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.random import sample_rows
from hebbkit._large import Block, Blocks
from hebbkit._large.blocks import Remainder, apply
from hebbkit._large.shuffle import Shuffler

Method = TypeVar("Method", bound=Callable[..., Any])

# A learner that asks for more values than this at once means to have them all.
_MOST_TAKEN_VALUES = 1 << 25
# Rows in blocks show what they are like through this many from all over them.
_EXAMPLE_ROWS = 16_384


class Frozen:
    """A model as it is now, to be sent to workers. There it uses one thread."""

    def __init__(self, model: Any) -> None:
        self._class = type(model)
        self._attributes = model._portable_attributes()

    def thaw(self) -> Any:
        """Return a copy that can check data, though not yet answer."""
        model = object.__new__(self._class)
        vars(model).update(self._attributes, n_jobs=1)
        return model

    @functools.cached_property
    def ready(self) -> Any:
        """A copy that can answer, built once in each process."""
        model = self.thaw()
        model._prepare()
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {"_class": self._class, "_attributes": self._attributes}

    def check(self, block: Block) -> Batch:
        """Validate a block as later training data for this model."""
        if block.sample_weight is None or np.any(block.sample_weight):
            return self.thaw()._check_batch(
                block.X, block.y, reset=False, sample_weight=block.sample_weight
            )
        # Other blocks may have weight.
        checked = self.check(block._replace(sample_weight=None))
        return checked._replace(sample_weight=read_only(np.zeros(checked.n_rows)))

    def try_out(self, is_fresh: bool, options: dict[str, Any], block: Block) -> tuple[()]:
        """Raise the error that training on this block alone would, if any."""
        self.thaw()._start_on(block._replace(sample_weight=None), is_fresh=is_fresh, **options)
        return ()

    def call(self, name: str, arguments: Any, options: Any, rows: Any) -> Any:
        """Call one of the model's methods on some rows."""
        return getattr(self.ready, name)(rows, *arguments, **options)


class LargeRows:
    """Stands as the X of a `Batch` whose rows are in blocks. Each is checked as it is read."""

    def __init__(self, blocks: Blocks, checker: Frozen, example: Batch) -> None:
        self._blocks, self._example = blocks, example
        self._steps: tuple[Callable[[Any], Batch], ...] = (checker.check,)
        self._shuffler: Shuffler | None = None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of checked rows."""
        return self._example.X.dtype

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._blocks.n_rows, self._example.X.shape[1]

    @property
    def n_examples(self) -> int:
        """How many rows a sample of the whole should have."""
        return count_examples(self.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def mapped(self, function: Callable[[Batch], Batch]) -> "LargeRows":
        """Return the rows that ``function`` makes of these, as each block is read."""
        rows = copy.copy(self)
        rows._steps, rows._example = (*self._steps, function), function(self._example)
        return rows

    def split(self, count: int, seed: int) -> tuple["LargeRows", Batch]:
        """Return the other rows, and up to ``count`` random ones in memory."""
        count = min(count, _MOST_TAKEN_VALUES // (4 * self.shape[1]) + 1)
        chosen = np.setdiff1d(sample_rows(len(self), count, seed), self._blocks.starts)
        if not chosen.size:
            raise ValueError("The blocks are too small to hold out rows from. Make them larger.")
        rest = copy.copy(self)
        rest._blocks = Remainder(self._blocks, chosen)
        return rest, self.take_batch(chosen)

    def take_batch(self, rows: slice | Array) -> Batch:
        """Bring some rows here."""
        chosen: Any = range(len(self))[rows] if isinstance(rows, slice) else rows
        if len(chosen) * self.shape[1] > _MOST_TAKEN_VALUES:
            raise ValueError(
                f"These settings need {len(chosen):,} rows in memory at once, and X comes in "
                "blocks. Use a smaller model, or load X yourself."
            )
        distinct, places = np.unique(chosen, return_inverse=True)
        return _read(self._steps, self._blocks.take(distinct)).take(places)

    def total(self, statistics: Callable[[Batch], Any], block: int) -> tuple[Any, ...]:
        """Add up the statistics of all blocks, each where it lies."""
        return self._blocks.fold(functools.partial(_total, self._steps, statistics, block), merge)

    def visit(self, seed: int | None, epoch: int) -> Iterator[Batch]:
        """Bring all rows here, a block at a time: shuffled, or without a ``seed`` in order."""
        read = functools.partial(_read, self._steps)
        if seed is None:
            places = range(len(self._blocks.sizes))
            return (apply(read, self._blocks.fetch(place)) for place in places)
        if self._shuffler is None:
            # A bad row can be named by its number only before it has been moved.
            self.total(_nothing, 1 << 30)
            self._shuffler = Shuffler(self._blocks, self.shape[1], seed)
        return map(read, self._shuffler.visit(epoch))


def _read(steps: tuple[Callable[[Any], Batch], ...], block: Any) -> Batch:
    for step in steps:
        block = step(block)
    return block


def _total(steps: Any, statistics: Any, size: int, block: Block) -> tuple[Any, ...]:
    return _read(steps, block).total(statistics, size, 1)


def _nothing(block: Batch) -> tuple[()]:
    return ()


def count_examples(width: int) -> int:
    """Return how many rows of this width stand for a table in blocks."""
    return min(_EXAMPLE_ROWS, _MOST_TAKEN_VALUES // (2 * width) + 1)


def example_rows(blocks: Blocks) -> Block:
    """Return rows from all over the blocks, without their weights, which may all be zero."""
    width = np.shape(blocks.take(np.arange(1)).X)[1]
    return blocks.take(sample_rows(blocks.n_rows, count_examples(width)))._replace(
        sample_weight=None
    )


def _labels(block: Block) -> Any:
    import pandas as pd

    return None if block.y is None else pd.unique(np.ravel(block.y))


def _union(first: Any, second: Any) -> Any:
    return None if first is None else _labels(Block(None, np.concatenate([first, second])))


def with_classes(model: Any, blocks: Blocks, options: dict[str, Any]) -> dict[str, Any]:
    """Add to a classifier's options all the labels, which no single block need show."""
    is_classifier = model.__sklearn_tags__().estimator_type == "classifier"
    if not is_classifier or options.get("classes") is not None:
        return options
    return {**options, "classes": blocks.fold(_labels, _union)}


def _alphabet(part: int, threshold: float | None, block: Block) -> set[str]:
    values = np.asarray(block[part])
    return {alphabet.detect(alphabet.binarise(values.reshape(len(values), -1), threshold))}


def alphabet_of(
    blocks: Blocks, known: str, threshold: float | None, part: int = 0, *, allow_real: bool = False
) -> str:
    """Return the alphabet that covers the ``known`` one and all blocks' X, or for ``part`` 1 y.

    Without ``allow_real``, a stray value is left for the check of its own block to name.
    """
    found = blocks.fold(functools.partial(_alphabet, part, threshold), operator.or_) | {known}
    found -= {"ones"}
    if allow_real and len(found) > 1:
        return "real"
    return (
        known
        if known != "ones"
        else min(found - (set() if allow_real else {"real"}), default="ones")
    )


def rowwise(method: Method) -> Method:
    """Let a method that answers each row by itself take data in blocks.

    A Dask collection gives a lazy Dask array, and a large memory map is read a block at a time.
    """
    name, first = method.__name__, method.__code__.co_varnames[1]

    @functools.wraps(method)
    def answer(model: Any, *arguments: Any, **options: Any) -> Any:
        X = arguments[0] if arguments else options.get(first)
        if model._shards is None and (type(X) is np.ndarray or not _large.is_large(X)):
            return method(model, *arguments, **options)
        options.pop(first, None)
        if model._shards is not None:
            return model._shards.answer(name, X, arguments[1:], options)
        model._require_fitted()
        call = functools.partial(Frozen(model).call, name, arguments[1:], options)
        if _large.is_dask(X):
            from hebbkit._large.dask_blocks import example_row, map_rows

            return map_rows(call, X, call(example_row(X)))
        blocks = _large.as_blocks(X)
        blocks.n_jobs = model.n_jobs
        return _stacked(blocks.each(dict.fromkeys(range(len(blocks.sizes)), lambda b: call(b.X))))

    return cast(Method, answer)


def _stacked(parts: list[Any]) -> Any:
    if not isinstance(parts[0], tuple):
        return np.concatenate(parts)
    columns = [_stacked(list(column)) for column in zip(*parts, strict=True)]
    return parts[0]._make(columns) if hasattr(parts[0], "_make") else tuple(columns)


def summed(model: Any, name: str, X: Any, sample_weight: Any) -> tuple[Any, ...]:
    """Return ``model.name(X, sample_weight)``, a tuple of sums, for X of any size."""
    if not _large.is_large(X):
        return getattr(model, name)(X, sample_weight)
    model._require_fitted()
    blocks = _large.as_blocks(X, None, sample_weight)
    blocks.n_jobs = model.n_jobs
    return blocks.fold(functools.partial(_sums, Frozen(model), name), merge)


def _sums(model: Frozen, name: str, block: Block) -> tuple[Any, ...]:
    if block.sample_weight is None or np.any(block.sample_weight):
        return model.call(name, [block.sample_weight], {}, block.X)
    return tuple(0 * part for part in model.call(name, [None], {}, block.X))
