"""How models meet data that comes in blocks. docs/large-data.md says what runs where."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from hebbkit import _large
from hebbkit._base import alphabet
from hebbkit._base.batch import Batch, merge, sample_rows
from hebbkit._engine.arrays import Array, read_only
from hebbkit._large import Block, Blocks

Method = TypeVar("Method", bound=Callable[..., Any])

# A learner that asks for more values than this at once means to have them all.
_MOST_TAKEN_VALUES = 1 << 25


class Frozen:
    """A model as it is now, to be sent to workers. There it uses one thread."""

    def __init__(self, model: Any) -> None:
        self._class = type(model)
        self._attributes = {k: v for k, v in vars(model).items() if not k.startswith("_ready")}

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

    def call(self, name: str, arguments: Any, options: Any, rows: Any) -> Any:
        """Call one of the model's methods on some rows."""
        return getattr(self.ready, name)(rows, *arguments, **options)


class LargeRows:
    """Stands as the X of a `Batch` whose rows are in blocks. Each is checked as it is read."""

    def __init__(self, blocks: Blocks, checker: Frozen, example: Array) -> None:
        self._blocks, self._checker = blocks, checker
        self.dtype, self.shape = example.dtype, (blocks.n_rows, example.shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def take_batch(self, rows: slice | Array) -> Batch:
        """Bring some rows here."""
        chosen: Any = range(len(self))[rows] if isinstance(rows, slice) else rows
        if len(chosen) * self.shape[1] > _MOST_TAKEN_VALUES:
            raise ValueError(
                f"These settings need {len(chosen):,} rows in memory at once, and X comes in "
                "blocks. Turn off early_stopping, or load X yourself."
            )
        distinct, places = np.unique(chosen, return_inverse=True)
        return self._checker.check(self._blocks.take(distinct)).take(places)

    def total(self, statistics: Callable[[Batch], Any], block: int) -> tuple[Any, ...]:
        """Add up the statistics of all blocks, each where it lies."""
        return self._blocks.fold(functools.partial(_total, self._checker, statistics, block), merge)


def _total(checker: Frozen, statistics: Any, size: int, block: Block) -> tuple[Any, ...]:
    return checker.check(block).total(statistics, size, 1)


def spread_sample(blocks: Blocks, count: int, seed: int) -> Block:
    """Return up to ``count`` rows from all over the blocks."""
    return blocks.take(sample_rows(blocks.n_rows, min(count, blocks.n_rows), seed))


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
