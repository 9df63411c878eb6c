"""A search over stored rows that stay spread over a cluster.

Each block puts forward the rows that the queries could want, and sets of these candidates merge by
the same choice. The ordinary model, fitted on the final few in their original order, then gives
exactly the answer that it would give on all rows.
"""

import functools
from typing import Any, Literal, NamedTuple, Protocol, Self

import dask
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from hebbkit import _data
from hebbkit._data import Block, Blocks, dask_blocks
from hebbkit._data.blocks import join
from hebbkit._data.dask_blocks import DaskBlocks
from hebbkit._data.domain import Data
from hebbkit._engine.arrays import Array
from hebbkit._train.state import Fitted


class StoresRows(Protocol):
    """A `Model` whose answers depend on a few of its stored rows, and that can say which."""

    _shards: "Shards | None"

    def _wanted_rows(self, name: str, queries: Any, /, *arguments: Any, **options: Any) -> Array:
        """Return the stored rows on which this call of the method ``name`` depends."""

    def _renumber(self, name: str, answer: Any, places: Array, /) -> Any:
        """Return that method's answer, with ``places[i]`` for each index i of a stored row."""

    def _learn(self, data: Data, *, partial: bool) -> Self: ...

    def _require_fitted(self) -> Fitted[Any]: ...

    def _adopt(self, fitted: Fitted[Any] | None) -> Self: ...


def _fitted_on(model: StoresRows, rows: Block, classes: ArrayLike | None) -> StoresRows:
    return clone(model)._learn(Data(rows.X, rows.y, None, classes), partial=True)


class _Candidates(NamedTuple):
    rows: Block
    #: Their places among all stored rows.
    places: Array


class _Question(NamedTuple):
    """A call of one of the model's methods."""

    template: StoresRows
    classes: ArrayLike | None
    name: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def _narrow(self, queries: Any, found: _Candidates) -> _Candidates:
        wanted = np.zeros(1, np.int64)
        if len(queries):
            model = _fitted_on(self.template, found.rows, self.classes)
            # The first row stays, so that a set of candidates is never empty.
            wanted = np.union1d(
                0, model._wanted_rows(self.name, queries, *self.arguments, **self.options)
            )
        return _Candidates(found.rows.select(wanted), found.places[wanted])

    def propose(self, queries: Any, block: Block) -> _Candidates:
        return self._narrow(queries, _Candidates(block, block.first_row + np.arange(len(block.X))))

    def merge(self, queries: Any, *parts: _Candidates) -> _Candidates:
        rows, places = join([part.rows for part in parts]), [part.places for part in parts]
        return self._narrow(queries, _Candidates(rows, np.concatenate(places)))

    def answer(self, queries: Any, found: _Candidates) -> Any:
        model = _fitted_on(self.template, found.rows, self.classes)
        answer = getattr(model, self.name)(queries, *self.arguments, **self.options)
        return model._renumber(self.name, answer, found.places)


def leave_rows_in_place(
    model: StoresRows, blocks: Blocks, classes: ArrayLike | None, *, is_fresh: bool
) -> None:
    """Fit a model that stores rows on blocks: it learns the columns, and holds on to the blocks."""
    if not is_fresh or not isinstance(blocks, DaskBlocks):
        raise ValueError(f"{type(model).__name__} takes rows in blocks only from Dask, in one fit.")
    fitted = _fitted_on(model, blocks.take(np.arange(1)), classes)._require_fitted()
    fitted.progress.n_steps = blocks.n_rows
    model._adopt(fitted)._shards = Shards(blocks, classes)


class Shards:
    """What a model holds in place of its rows."""

    def __init__(self, blocks: DaskBlocks, classes: ArrayLike | None) -> None:
        self._blocks, self._classes = blocks, classes

    def answer(
        self,
        model: StoresRows,
        name: str,
        queries: Any,
        arguments: tuple[Any, ...],
        options: dict[str, Any],
    ) -> Any:
        """Call a method of the model: at once, or for a Dask collection of queries lazily."""
        if queries is None:
            raise ValueError("Stored rows that are distributed cannot be left out in turn. Pass X.")
        template = clone(model).set_params(n_jobs=1)
        question = _Question(template, self._classes, name, arguments, options)
        search = functools.partial(self._search, dask_blocks.shipped(question))
        if not _data.is_dask(queries):
            return question.answer(queries, search(dask.delayed(queries, traverse=False)).compute())
        row = dask_blocks.example_row(queries)
        example = question.answer(row, search(dask.delayed(row, traverse=False)).compute())
        if isinstance(example, list):
            raise ValueError(f"{name} returns a list, so it takes queries that are in memory.")
        return dask_blocks.map_rows(question.answer, queries, example, search)

    def _search(self, question: Any, queries: Any) -> Any:
        parts = [
            dask.delayed(_ask)(question, "propose", queries, part)
            for part in self._blocks.delayed_blocks()
        ]
        return dask_blocks.merged(
            parts, functools.partial(dask.delayed(_ask), question, "merge", queries)
        )


def _ask(question: Any, step: Literal["propose", "merge"], *arguments: Any) -> _Candidates:
    return getattr(question.value, step)(*arguments)
