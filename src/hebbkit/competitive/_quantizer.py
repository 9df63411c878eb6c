"""What all learners share that describe data by a set of prototypes."""

import functools
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._base import params, wild
from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_rows
from hebbkit._base.large import rowwise, summed
from hebbkit._base.learner import Learner
from hebbkit._base.state import Tensor
from hebbkit._base.targets import check_sample_weight
from hebbkit._base.traits import Traits
from hebbkit._base.transformer import Transformer
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.metrics import METRICS
from hebbkit._engine.nearest import Nearest, float_dtype, has_nan
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit.competitive import _seeding

_METRIC = params.one_of("euclidean", "manhattan", "cosine")
# However few the rows, an epoch has a cost of its own.
_MOST_AUTO_EPOCHS = 200
# Fewer rows of bytes are not worth compiling the kernels again.
_LEAST_BYTE_ROWS = 1024
_LEAST_PATIENCE = 5000


class Prototypes(Learner):
    """A learner whose state is a set of prototypes in the data's own space.

    A row with missing values is compared, and learned from, on the features that it has. One with
    no values at all has the unit -1 and the distance NaN, and is left out of every mean.
    """

    _traits = Traits(weights="prototypes", fills_gaps="impute")
    _params: ClassVar[Any] = {"metric": _METRIC, "n_units": params.integer(1)}
    _state: ClassVar[Any] = {
        "weights_": Tensor("float", "units features"),
        "metric_": _METRIC,
        "mean_weight_": params.number(above=0),
        # The length at which rows are learned under "cosine", so that only their direction counts.
        "row_length_": params.number(above=0) | params.NONE,
    }
    _history_columns = ("error", "squared_error")

    metric: str
    init: Any
    weights_: Array
    row_length_: float | None

    @rowwise
    def quantize(self, X: ArrayLike) -> Array:
        """Replace each row by its nearest prototype."""
        return self._quantize(self._rows(X))

    @rowwise
    def impute(self, X: ArrayLike) -> Array:
        """Fill each row's gaps from its nearest prototype; a wholly empty row from their mean."""
        X = self._check_floats(X, allow_nan=True)
        filled = X.copy()
        if (rows := np.flatnonzero(np.isnan(X).any(axis=1))).size:
            guesses = self._quantize(X[rows])
            guesses[np.isnan(guesses[:, 0])] = self.weights_.mean(axis=0)
            if self.metric_ == "cosine":
                known, seen = (
                    _lengths(X[rows]),
                    _lengths(np.where(np.isnan(X[rows]), np.nan, guesses)),
                )
                guesses *= np.divide(known, seen, out=np.ones(len(rows)), where=seen > 0)[:, None]
            filled[rows] = np.where(np.isnan(X[rows]), guesses, X[rows])
        return filled

    @rowwise
    def score_samples(self, X: ArrayLike) -> Array:
        """Return minus each row's distance to its nearest prototype: the lower, the stranger."""
        return -self._search(self._rows(X))[0][:, 0]

    def quantization_error(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean distance from a row to its nearest prototype."""
        return self._mean_of("_sum_distances", X, sample_weight)

    def _sum_distances(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        distances, units = self._search(X := self._rows(X))
        return self._sum_over_placed(distances[:, 0], units, check_sample_weight(X, sample_weight))

    def _mean_of(self, sums: str, X: Any, sample_weight: Any) -> float:
        total, weight = summed(self, sums, X, sample_weight)
        if not weight:
            raise ValueError("Every row of X is empty (all NaN), so there is nothing to measure.")
        return float(total / weight)

    def _rows(self, X: Any) -> Array:
        self._require_fitted()
        return floats_or_bytes(check_rows(self, X), allow_nan=True)

    def _search(self, X: Array, k: int = 1) -> tuple[Array, Array]:
        distances, units = self._ready.search(X, k, self.n_jobs)
        if distances.max() == np.inf:
            is_empty = distances == np.inf
            distances[is_empty], units[is_empty] = np.nan, -1
        return distances, units

    def _quantize(self, X: Array) -> Array:
        units = self._search(X)[1][:, 0]
        prototypes = self.weights_.astype(float_dtype(X), copy=False).take(units, axis=0)
        prototypes[units < 0] = np.nan
        return prototypes

    def _count_hits(self, units: Array, sample_weight: Array | None) -> Array:
        return np.bincount(units + 1, sample_weight, len(self.weights_) + 1)[1:]

    @staticmethod
    def _sum_over_placed(values: Array, units: Array, weights: Array | None) -> tuple[float, float]:
        is_placed = units[:, 0] >= 0
        weights = is_placed if weights is None else is_placed * weights
        return (np.where(is_placed, values, 0) * weights).sum(), weights.sum()

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        if not reset:
            self._require_unchanged("metric")
        dtype = None if reset else self.weights_.dtype
        X = floats_or_bytes(check_rows(self, X, reset=reset), dtype=dtype, allow_nan=True)
        return Batch(X, None, check_sample_weight(X, options.get("sample_weight")))

    def _follows_plain_rule(self) -> bool:
        has_own_rate = self._visits_rows() and isinstance(self.learning_rate, str)
        return not (has_own_rate or isinstance(self.init, str))

    def _tolerance(self) -> wild.Tolerance | None:
        return None if self._follows_plain_rule() or self.metric == "cosine" else wild.OF_PROTOTYPES

    def _discount(self, batch: Batch, is_fresh: bool) -> Batch:
        if is_fresh:
            self.row_length_ = None
            if self.metric == "cosine" and not self._follows_plain_rule():
                lengths = _lengths(batch.sample(1000, seed=0).X)
                self.row_length_ = float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
        if self.row_length_ is not None:
            batch = batch.mapped(functools.partial(_at_length, self.row_length_))
        return super()._discount(batch, is_fresh)

    def _train(self, batch: Batch, *, is_fresh: bool, partial: bool) -> None:
        if not partial:
            is_empty = batch.total(_count_present, 1 << 14, self.n_jobs)[0] == 0
            if is_empty.any():
                raise ValueError(f"Column {is_empty.argmax()} of X has only NaN. Drop it.")
        super()._train(batch, is_fresh=is_fresh, partial=partial)

    def _start_at(self, batch: Batch, count: int) -> None:
        """Initialise ``count`` prototypes as ``init`` says."""
        require_memory(48.0 * count * (self.n_features_in_ + 8), f"{count:,} units")
        if not isinstance(self.init, str):
            weights = _seeding.given_prototypes(self.init, count, self.n_features_in_)
        elif self.init == "sample":
            weights = _seeding.sampled_prototypes(batch, count, self.seed_)
        else:
            weights = self._place_units(batch, count)
        self.weights_, self.metric_ = weights.astype(float_dtype(batch.X)), self.metric
        self.mean_weight_ = batch.mean_weight() or 1.0

    def _place_units(self, batch: Batch, count: int) -> Array:
        sample = batch.sample(max(2000, 20 * count), self.seed_)
        return _seeding.spread_prototypes(sample.X, count, self.seed_, sample.sample_weight, 0)

    def _count_warmup_rows(self) -> int:
        return max(256, len(self.weights_)) if isinstance(self.init, str) else 0

    def _epochs_for(self, n_steps: int, batch: Batch) -> int:
        return min(-(-n_steps // batch.n_rows), _MOST_AUTO_EPOCHS)

    def _step_work(self, batch: Batch) -> float:
        return (batch.n_rows if batch.order is None else 2) * (self.weights_.size + 256)

    def _steps(self, batch: Batch, start: int, stop: int) -> tuple[Array, Array, Array, int]:
        """Return the X, rows, rates and metric that an online kernel takes."""
        rows, rates = batch.order[start:stop], self._rates(stop - start)
        if rates.max() > 1:
            raise ValueError(
                f"learning_rate is {rates.max():g}; above 1 a unit overshoots its row."
            )
        if self.n_steps_ == 0:
            require_squarable(batch.X)
        if batch.sample_weight is not None:
            # The same move as meeting the row that many times.
            rates = 1 - (1 - rates) ** (batch.sample_weight[rows] / self.mean_weight_)
        return batch.X, rows, rates, METRICS[self.metric_]

    def _patience(self, batch: Batch) -> int:
        """Return after how many steps without a win a unit is moved to where the rows now are."""
        follows_drift = batch.is_stream and isinstance(self.learning_rate, str)
        return max(_LEAST_PATIENCE, 200 * len(self.weights_)) if follows_drift else 1 << 62

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        return tuple(batch.tally[1:3] / (batch.tally[0] or 1))

    def _prepare(self) -> None:
        self._ready = Nearest(self.weights_, self.metric_)

    def _check_consistency(self) -> None:
        if not len(self.weights_):
            raise ValueError("weights_ has no units.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def unused_in_batches(model: Any, *, partial: bool) -> dict[str, str]:
    """Return what a model with a batch and an online ``algorithm`` would ignore."""
    if model.algorithm != "batch":
        return {}
    if partial:
        return {"algorithm": "fit, since partial_fit is always online"}
    return {"learning_rate": "algorithm='online'"}


def floats_or_bytes(X: Array, *, dtype: Any = None, allow_nan: bool = False) -> Array:
    """Like `as_floats`, but many rows of bytes stay so: in float64 they would be eight copies."""
    if X.dtype == np.uint8 and len(X) >= _LEAST_BYTE_ROWS and dtype in (None, np.float64):
        return X
    return as_floats(X, dtype=dtype, allow_nan=allow_nan)


def require_squarable(X: Array) -> None:
    """Refuse rows so small that online steps, which work in X's dtype, would see no distances."""
    largest = float(np.fmax.reduce(np.abs(Batch(X).sample(256, seed=0).X), axis=None))
    if 0 < largest < np.sqrt(np.finfo(float_dtype(X)).tiny):
        raise ValueError(
            f"X has values of about {largest:.0e}, whose squares vanish in {X.dtype}. Rescale it."
        )


def _lengths(X: Array) -> Array:
    """Return each row's length, scaled up to the full width if it has gaps."""
    squares = np.square(X, dtype=np.float64)
    n_present = np.maximum(np.count_nonzero(squares == squares, axis=1), 1)
    return np.sqrt(np.nansum(squares, axis=1) * (X.shape[1] / n_present))


def _at_length(length: float, block: Batch) -> Batch:
    rows = np.empty(block.X.shape, float_dtype(block.X))

    def rescale(at: slice) -> None:
        lengths = _lengths(block.X[at])
        rows[at] = block.X[at] * (length / np.where(lengths > 0, lengths, 1))[:, None]

    map_blocks(rescale, len(rows), block_rows(64 * rows.shape[1]), 1)
    return block._replace(X=read_only(rows))


def _count_present(block: Batch) -> tuple[Array]:
    if not has_nan(block.X):
        return (np.full(block.X.shape[1], block.n_rows),)
    return (np.count_nonzero(~np.isnan(block.X), axis=0),)


class Quantizer(Transformer, Prototypes):
    """Prototypes learned without targets."""

    _state: ClassVar[Any] = {"labels_": Tensor("int64", "rows", optional=True)}

    labels_: Array | None

    def fit(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the prototypes afresh. NaN marks a missing value."""
        return self._learn(X, None, partial=False, sample_weight=sample_weight)

    def partial_fit(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Take one online step for each row, going on with the schedules."""
        return self._learn(X, None, partial=True, sample_weight=sample_weight)

    def fit_predict(
        self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None
    ) -> Array:
        """`fit`, and return ``labels_``."""
        labels = self.fit(X, sample_weight=sample_weight).labels_
        return self.predict(X) if labels is None else labels.copy()

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the index of each row's nearest unit."""
        return self._search(self._rows(X))[1][:, 0]

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return each row's distance to every unit."""
        X = self._rows(X)
        distances = self._ready.distances(X, self.n_jobs)
        distances[distances[:, 0] == np.inf] = np.nan
        return distances

    def score(self, X: ArrayLike, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return minus the quantization error, so that higher is better."""
        return -self.quantization_error(X, sample_weight)

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    def _begin(self, batch: Batch) -> None:
        self.labels_ = None
        super()._begin(batch)

    def _label(self, batch: Batch, weighed: Batch, *, partial: bool) -> None:
        self._prepare()
        self.labels_ = None if partial or batch.is_large else self._search(batch.X)[1][:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
