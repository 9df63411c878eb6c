"""What the k-nearest-neighbour models share: the memory, its search, and the choice of k."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._core.exposed import locked
from hebbkit._core.growing import append_rows
from hebbkit._data.checks import check_rows
from hebbkit._core.rowwise import rowwise
from hebbkit._core.model import Model
from hebbkit._schema.record import Tensor
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.blas import serial_blas
from hebbkit._engine.metrics import METRICS
from hebbkit._engine.random import sample_rows
from hebbkit.neighbors import _groups, _storage
from hebbkit.neighbors._groups import Found, Groups

_BANDWIDTH_ROWS = 1024
_CHOICES = ("loo_scores_", "bandwidth_")
_METRIC = params.one_of(*METRICS)
_POSITIVE = params.number(above=0)


class Neighbors(Model):
    """Stores rows, one a step, and finds the nearest of them.

    A subclass names the field of its answers in ``_answers``, and fills in `_check_answers`,
    `_tally` and `_loss`.
    """

    _traits = Traits(weights="examples", learns_in_epochs=False, keeps_rows=True)
    _params = {
        "n_neighbors": params.integer(1) | params.AUTO,
        "weights": params.one_of(*_groups.WEIGHTINGS),
        "metric": _METRIC,
        "bandwidth": _POSITIVE | params.AUTO,
        "max_neighbors": params.integer(1),
    }
    _state = {
        "rows_": Tensor("float uint8", "rows features", allows_nan=True),
        "metric_": _METRIC,
        "loo_scores_": Tensor("float64", "candidates", optional=True),
        "bandwidth_": _POSITIVE | params.NONE,
    }
    _answers: str

    rows_: Array
    metric_: str

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: str = "uniform",
        metric: str = "euclidean",
        bandwidth: float | str = "auto",
        max_neighbors: int = 30,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.metric = metric
        self.bandwidth = bandwidth
        self.max_neighbors = max_neighbors
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Store a copy of the rows and their answers, in place of any stored before."""
        return self._learn(X, y, partial=False)

    @rowwise
    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and the indices in ``rows_`` of each row's neighbours.

        Both have shape (rows, k), nearest first, and equal distances go by the lower index.
        Without X, the stored rows are asked about and none is its own neighbour, though its
        duplicates are. Rows with no feature in common are infinitely far apart.
        """
        X = self._check_queries(X)
        if n_neighbors is None:
            k = self._count_neighbors(X)
        else:
            params.integer(1).check("n_neighbors", n_neighbors)
            if (k := int(n_neighbors)) > (most := len(self.rows_) - (X is None)):
                raise ValueError(f"n_neighbors is {k}, but there are only {most} rows to find.")
        n_rows = self._count_queries(X)
        require_memory(16.0 * k * n_rows, "The neighbours", "Ask for fewer, or in batches.")
        distances, indices = np.empty((n_rows, k)), np.empty((n_rows, k), np.int64)
        queries = self.rows_ if X is None else X
        for rows, near, found in self._grouped().nearest_rows(
            queries, k + (X is None), self.n_jobs
        ):
            if X is None:
                near, found = _without_self(near, found, rows)
            distances[rows], indices[rows] = near, found
        return (distances, indices) if return_distance else indices

    @property
    def n_neighbors_(self) -> int:
        """The k in use: ``n_neighbors`` or the best by ``loo_scores_``, at most the rows stored."""
        self._require_fitted()
        if self.n_neighbors != "auto":
            return min(int(self.n_neighbors), len(self.rows_))
        if self.loo_scores_ is None:
            raise ValueError("n_neighbors changed to 'auto'. Call fit again.")
        return int(self.loo_scores_.argmax()) + 1 if self.loo_scores_.size else 1

    # These two take a search, so partial_fit leaves them until they are asked for.

    @functools.cached_property
    def loo_scores_(self) -> Array | None:
        """With ``n_neighbors="auto"``, the leave-one-out ``score`` for k = 1, 2, and so on."""
        self._require_fitted()
        if self.n_neighbors != "auto":
            return None
        losses = np.zeros(most := min(int(self.max_neighbors), len(self.rows_) - 1))
        if most:
            is_gaussian = self.weights == "gaussian"
            bandwidths = self._bandwidths(most) if is_gaussian else [1.0] * most
            for rows, found in self._grouped().search(None, most, self.n_jobs):
                for k, bandwidth in enumerate(bandwidths, 1):
                    weights = _groups.weigh(found, k, _groups.WEIGHTINGS[self.weights], bandwidth)
                    losses[k - 1] += self._loss(rows, found, weights)
        return locked(1 - losses / len(self.rows_))

    @functools.cached_property
    def bandwidth_(self) -> float | None:
        """With Gaussian weights, the standard deviation of the kernel."""
        self._require_fitted()
        return self._bandwidths(self.n_neighbors_)[-1] if self.weights == "gaussian" else None

    def _bandwidths(self, most: int) -> list[float]:
        """Return, for each k up to ``most``, half the median distance to the k-th neighbour."""
        n_rows = len(self.rows_)
        if self.bandwidth != "auto" or n_rows == 1:
            return [1.0 if self.bandwidth == "auto" else float(self.bandwidth)] * most
        n_asked = min(n_rows, _BANDWIDTH_ROWS, max(1, _groups.BLOCK_VALUES // most))
        sample = _storage.exact_floats(self.rows_[sample_rows(n_rows, n_asked, seed=0)])
        with serial_blas:
            # A row's nearest is itself.
            blocks = self._grouped().nearest_rows(sample, min(most + 1, n_rows), self.n_jobs)
            reaches = np.concatenate([distances for _, distances, _ in blocks])[:, 1:]
            medians = [_positive_median(reach) for reach in reaches.T]
            if not all(medians):
                # Duplicates fill the neighbourhoods, so only other rows tell the data's scale.
                spread = _positive_median(self._grouped().index.distances(sample[:1])) or 2.0
                medians = [median or spread for median in medians]
        return [median / 2 for median in medians]

    def _check_answers(self, X: Array, y: Any, *, reset: bool, **options: Any) -> Array:
        """Validate y, and return it in an array that the caller does not hold."""
        raise NotImplementedError

    def _tally(self, groups: Groups) -> Any:
        """Return what each group says, and what serves a row that has no neighbours."""
        raise NotImplementedError

    def _loss(self, rows: Array, found: Found, weights: Array) -> float:
        """Return the summed loss of these stored rows, whose mean is one minus the score."""
        raise NotImplementedError

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if reset:
            self.metric_ = self.metric
        self._require_unchanged("metric")
        X = check_rows(self, X, reset=reset)
        answers = self._check_answers(X, y, reset=reset, **options)
        return Rows(_storage.compact_copy(X, self.n_jobs), answers)

    def _initialise(self, batch: Rows) -> None:
        self.rows_ = batch.X[:0]
        setattr(self, self._answers, batch.y[:0])

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        append_rows(self, "rows_", batch.X[start:stop])
        append_rows(self, self._answers, batch.y[start:stop])

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        unused = {} if self.weights == "gaussian" else {"bandwidth": "weights='gaussian'"}
        return (
            unused
            if self.n_neighbors == "auto"
            else unused | {"max_neighbors": "n_neighbors='auto'"}
        )

    def _train(self, batch: Rows, *, is_fresh: bool, partial: bool) -> None:
        super()._train(batch, is_fresh=is_fresh, partial=partial)
        for name in _CHOICES:
            self.__dict__.pop(name, None)
        if not partial:
            self._prepare()
            for name in _CHOICES:
                getattr(self, name)

    def _learn_blocks(self, blocks: Any, *, is_fresh: bool, partial: bool, **options: Any) -> None:
        from hebbkit._core.shards import leave_rows_in_place

        if self.n_neighbors == "auto" or (self.weights == "gaussian" and self.bandwidth == "auto"):
            raise ValueError("For rows that are distributed, give n_neighbors and any bandwidth.")
        leave_rows_in_place(self, blocks, is_fresh=is_fresh, **options)

    def _wanted_rows(
        self, name: str, X: Any, n_neighbors: int | None = None, *arguments: Any, **options: Any
    ) -> Array:
        """Return the stored rows on which the answer of the method ``name`` depends."""
        k = min(int(n_neighbors or self.n_neighbors), len(self.rows_))
        if name == "kneighbors":
            return self.kneighbors(X, k, return_distance=False)
        is_wanted = np.zeros(len(self._grouped().sizes), bool)
        for _, found in self._grouped().search(self._check_queries(X), k, self.n_jobs):
            is_wanted[found.groups[_groups.weigh(found, k, _groups.UNIFORM, 1.0) > 0]] = True
        return np.flatnonzero(is_wanted[self._grouped().of_rows])

    def _renumber(self, name: str, answer: Any, places: Array) -> Any:
        """Return an answer with its indices of stored rows replaced by ``places``."""
        if name != "kneighbors":
            return answer
        return (answer[0], places[answer[1]]) if isinstance(answer, tuple) else places[answer]

    def _prepare(self) -> None:
        # Filled when first asked for, so that a stream does not pay for it at each call.
        self._ready: dict[str, Any] = {}

    def _grouped(self) -> Groups:
        if "groups" not in self._ready:
            self._ready["groups"] = Groups(self.rows_, self.metric_)
        return self._ready["groups"]

    def _tallied(self) -> Any:
        if "tally" not in self._ready:
            self._ready["tally"] = self._tally(self._grouped())
        return self._ready["tally"]

    def _snapshot(self) -> dict[str, Any]:
        return {"weights": self.rows_}

    def _check_consistency(self) -> None:
        if not len(self.rows_):
            raise ValueError("rows_ is empty.")
        if self.loo_scores_ is not None and len(self.loo_scores_) >= len(self.rows_):
            raise ValueError("loo_scores_ has more entries than a row has neighbours.")

    def _check_queries(self, X: Any) -> Array | None:
        self._require_fitted()
        self._check_params()
        self._require_unchanged("metric")
        if X is None:
            if len(self.rows_) == 1:
                raise ValueError("The only stored row has no neighbours. Pass X, or store more.")
            return None
        X = check_rows(self, X)
        # Integers need no check, and become floats a block at a time.
        return _storage.exact_floats(X) if X.dtype.kind == "f" else X

    def _count_queries(self, X: Array | None) -> int:
        return len(self.rows_ if X is None else X)

    def _count_neighbors(self, X: Array | None) -> int:
        return min(self.n_neighbors_, len(self.rows_) - (X is None))

    def _weighted(self, X: Array | None) -> Iterator[tuple[Array, Found, Array]]:
        """Yield some rows at a time, with their neighbours and the weights of those."""
        k, weighting, bandwidth = self._count_neighbors(X), _groups.WEIGHTINGS[self.weights], 1.0
        if weighting == _groups.GAUSSIAN:
            if (chosen := self.bandwidth_ if self.bandwidth == "auto" else self.bandwidth) is None:
                raise ValueError("weights changed to 'gaussian'. Call fit again.")
            bandwidth = float(chosen)
        for rows, found in self._grouped().search(X, k, self.n_jobs):
            yield rows, found, _groups.weigh(found, k, weighting, bandwidth)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _without_self(distances: Array, indices: Array, rows: Array) -> tuple[Array, Array]:
    is_other = indices != rows[:, None]
    # Earlier duplicates can crowd a row out of its own list, and then the last is one too many.
    is_other[is_other.all(axis=1), -1] = False
    shape = len(indices), indices.shape[1] - 1
    return distances[is_other].reshape(shape), indices[is_other].reshape(shape)


def _positive_median(distances: Array) -> float:
    usable = distances[(distances > 0) & (distances < np.inf)]
    return float(np.median(usable)) if usable.size else 0.0
