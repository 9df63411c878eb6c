"""A search over stored rows that stay spread over a cluster.

Each block puts forward the rows that the queries could want, and sets of these candidates merge by
the same choice. The ordinary model, fitted on the final few in their original order, then gives
exactly the answer that it would give on all rows.
"""

import functools
from typing import Any, NamedTuple

import dask
import numpy as np
from sklearn.base import clone

from hebbkit import _data
from hebbkit._data import Block, Blocks, dask_blocks
from hebbkit._data.blocks import join
from hebbkit._data.dask_blocks import DaskBlocks
from hebbkit._data.domain import Data
from hebbkit._engine.arrays import Array


class _Candidates(NamedTuple):
    rows: Block
    #: Their places among all stored rows.
    places: Array


class _Question(NamedTuple):
    """A call of one of the model's methods."""

    template: Any
    classes: Any
    name: str
    arguments: Any
    options: dict[str, Any]

    def _fitted(self, rows: Block) -> Any:
        return clone(self.template)._learn(Data(rows.X, rows.y, None, self.classes), partial=True)

    def _narrow(self, queries: Any, found: _Candidates) -> _Candidates:
        wanted = np.zeros(1, np.int64)
        if len(queries):
            model = self._fitted(found.rows)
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
        model = self._fitted(found.rows)
        answer = getattr(model, self.name)(queries, *self.arguments, **self.options)
        return model._renumber(self.name, answer, found.places)


def leave_rows_in_place(model: Any, blocks: Blocks, classes: Any, *, is_fresh: bool) -> None:
    """Fit a model that stores rows on blocks: it learns the columns, and holds on to the blocks."""
    if not is_fresh or not isinstance(blocks, DaskBlocks):
        raise ValueError(f"{type(model).__name__} takes rows in blocks only from Dask, in one fit.")
    first = blocks.take(np.arange(1))
    started = clone(model)._learn(Data(first.X, first.y, None, classes), partial=True)
    model._adopt(started._fitted)._shards = Shards(model, blocks, classes)


class Shards:
    """What a model holds in place of its rows. It supplies `_wanted_rows` and `_renumber`."""

    def __init__(self, model: Any, blocks: DaskBlocks, classes: Any) -> None:
        self._model, self._blocks, self._classes = model, blocks, classes

    def answer(self, name: str, queries: Any, arguments: Any, options: dict[str, Any]) -> Any:
        """Call a method of the model: at once, or for a Dask collection of queries lazily."""
        if queries is None:
            raise ValueError("Stored rows that are distributed cannot be left out in turn. Pass X.")
        template = clone(self._model).set_params(n_jobs=1)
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


def _ask(question: Any, step: str, *arguments: Any) -> _Candidates:
    return getattr(question.value, step)(*arguments)
