"""The training that the delta rule's regressor and classifier share."""

import functools
import math
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy.special import expit

from hebbkit._base import params
from hebbkit._base.batch import Batch
from hebbkit._base.blockwise import float_dtype
from hebbkit._base.moments import column_moments
from hebbkit._base.state import Tensor
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit.error_correction._linear import MOST_AUTO_EPOCHS, LinearUnits, row_weights
from hebbkit.error_correction._linear_kernels import (
    ACTIVATIONS,
    group_steps,
    online_steps,
    write_inputs,
)
from hebbkit.schedules import exponential

_ACTIVATION = params.one_of(*ACTIVATIONS)
FUNCTIONS: dict[str, Any] = {"linear": lambda net: net, "logistic": expit, "tanh": np.tanh}
#: The steepest slope of each activation, which scales the curvature of the cost.
SLOPES = {"linear": 1.0, "logistic": 0.25, "tanh": 1.0}
# Decorrelating takes time that grows with the cube of the width.
_MOST_WHITENED_COLUMNS = 2048
# Correlations whose eigenvalues lie within this ratio slow learning too little to undo them.
_MILD_SPREAD = 4
_NO_SHARES = np.empty(0)


class DeltaUnits(LinearUnits):
    """Units that follow ``rate * error * input``.

    Under "auto", correlated inputs are multiplied by ``whitener_`` after standardising, so that the
    cost curves alike in every direction, and no step goes past the least cost of its own rows.
    """

    _params: ClassVar[Any] = {
        "activation": _ACTIVATION,
        "batch_size": params.integer(1) | params.one_of("full"),
        "tol": params.number(0) | params.NONE,
    }
    _state: ClassVar[Any] = {
        "activation_": _ACTIVATION,
        "whitener_": Tensor("float64", "features features", optional=True),
        # The cost of not learning at all, against which divergence is judged.
        "reference_cost_": params.number(0),
    }
    _history_columns = ("error", "change")

    activation: str
    batch_size: int | str
    tol: float | None
    whitener_: Array | None
    reference_cost_: float

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        if not reset:
            self._require_unchanged("activation")
        return super()._check_batch(X, y, reset=reset, **options)

    def _initialise(self, batch: Batch) -> None:
        super()._initialise(batch)
        self.activation_, self.whitener_, self.reference_cost_ = self.activation, None, 0.0
        if self.is_auto_:
            self._decorrelate(batch)
            if isinstance(self.init, str) and self.activation == "linear":
                self.inner_weights_[:, -1] = column_moments(batch, of_targets=True)[0]
        else:
            self.reference_cost_ = self._cost(batch, self.inner_weights_)

    def _measure_columns(self, batch: Batch) -> tuple[Array, Array, Array]:
        mean, deviation = column_moments(batch, self.n_jobs)
        guess = np.maximum(np.abs(mean), deviation.max() or 1.0)
        return mean, np.where(deviation > 0, deviation, guess), deviation == 0

    def _decorrelate(self, batch: Batch) -> None:
        width = self.n_features_in_
        # The largest eigenvalue of the inner inputs' correlations, or a bound on it.
        self._ready_memo["curvature"] = float(width)
        # The first rows of a stream must not pass chance correlations on to all later ones.
        is_known = self._ready_memo["is_fit"] or batch.n_rows >= 4 * width
        if width > _MOST_WHITENED_COLUMNS or not is_known:
            return
        products = functools.partial(_products, self.frame_)
        (sums,) = batch.total(products, block_rows(width**2, least=512), self.n_jobs)
        values, vectors = np.linalg.eigh(sums / (self.mean_weight_ * batch.n_rows))
        values[values < 1e-13 * max(values[-1], 1)] = 1
        self._ready_memo["curvature"] = max(values.max(), 1)
        if values.max() > _MILD_SPREAD * values.min():
            self._ready_memo["curvature"] = 1.0
            # The symmetric root leaves constant columns alone, so they can get a scale later.
            roots, weights = np.sqrt(values), self.inner_weights_[:, :-1]
            self.whitener_ = (vectors / roots) @ vectors.T
            weights[:] = (weights @ vectors * roots) @ vectors.T

    def _reads_in_place(self, X: Any) -> bool:
        # Decorrelating would copy the rows.
        return self.learning_rate != "auto" and super()._reads_in_place(X)

    def _visits_rows(self) -> bool:
        return self.batch_size != "full"

    def _group_size(self, batch: Batch) -> int:
        return min(int(self.batch_size), batch.n_rows) if self._visits_rows() else batch.n_rows

    def _count_steps(self, batch: Batch) -> int:
        return -(-batch.n_rows // self._group_size(batch))

    def _step_work(self, batch: Batch) -> float:
        return super()._step_work(batch) * self._group_size(batch)

    def _stream_horizon(self) -> int:
        return 1

    def _auto_epochs(self, batch: Batch) -> int:
        n_rows = max(400_000, 1000 * self.n_features_in_)
        n_epochs = max(10, n_rows // batch.n_rows, 1000 // self._count_steps(batch))
        return min(n_epochs, MOST_AUTO_EPOCHS)

    def _step_rates(self, batch: Batch, count: int) -> Array:
        if not self.is_auto_:
            return self._rates(count)
        size, slope = self._group_size(batch), SLOPES[self.activation_]
        # Saturated units are much flatter than their steepest slope, so they need larger steps.
        flatness = 1 if self.activation_ == "linear" else 10
        first = 0.5 * size / (size + self.n_features_in_) / slope
        if batch.order is None:
            return np.full(count, 1 / (slope * self._ready_memo["curvature"]))
        if self._ready_memo["is_fit"]:
            last = min(first, flatness / (slope * self.horizon_))
            return self._scheduled(exponential(first, last), count, "learning_rate")
        # A stream has no known end, and a rate that falls as 1 / step converges for any length.
        steps = np.arange(self.n_steps_, self.n_steps_ + count)
        return 1 / (1 / first + steps * (slope / (8 * flatness)))

    def _inputs(self, batch: Batch) -> tuple[Array, Array]:
        """Return the rows and the frame for a kernel. Rows are whitened once for all epochs."""
        X, scale = batch.X, self.frame_[1]
        if self.whitener_ is None:
            return X, self.frame_
        if "inputs" not in self._ready_memo:
            dtype, advice = float_dtype(X), "Use batch_size='full'."
            require_memory(X.size * dtype.itemsize, "A decorrelated copy of X", advice)
            white, matrix = np.empty(X.shape, dtype), self.whitener_

            def whiten(rows: slice) -> None:
                white[rows] = _standardised(self.frame_, X[rows]) @ matrix

            map_blocks(
                whiten, len(X), block_rows(4 * matrix.size, least=256, most=4096), self.n_jobs
            )
            self._ready_memo["inputs"] = read_only(white), np.array([0 * scale, scale / scale])
        return self._ready_memo["inputs"]

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        if start == 0 and self._ready_memo["is_fit"]:
            self._ready_memo["before"] = self.inner_weights_.copy()
        rates = self._step_rates(batch, stop - start)
        self._ready_memo["rate"] = rates[-1]
        if batch.order is None:
            self._step_on_all(batch, rates[0])
        else:
            self._step_through_rows(batch, start, stop, rates)
        if not self.is_auto_ and self.activation_ == "linear":
            self._check_stability(batch, is_complete=stop == self._count_steps(batch))

    def _step_through_rows(self, batch: Batch, start: int, stop: int, rates: Array) -> None:
        size, (X, frame) = self._group_size(batch), self._inputs(batch)
        rows, shares = batch.order[start * size : stop * size], _NO_SHARES
        if batch.sample_weight is not None:
            shares = batch.sample_weight[rows] / self.mean_weight_
        most_load = 1 / SLOPES[self.activation_] if self.is_auto_ else np.inf
        weights, x = self._working_arrays(len(rows))
        outputs = np.empty(len(weights))
        arguments = (
            *(X, batch.y, shares, rows, rates, frame, weights),
            *(ACTIVATIONS[self.activation_], most_load, batch.tally, outputs, x),
        )
        if size > 1:
            scratch = np.zeros(weights.shape), np.zeros(len(outputs))
            cost = group_steps(*arguments, size, *scratch)
            batch.notes["loss"] = cost / (len(rows) % size or size)
        else:
            online_steps(*arguments)
            x, target = batch.X[rows[-1]], batch.y[rows[-1]]
            batch.notes.update(input=x, target=target, output=outputs, error=target - outputs)
        self._keep_weights(weights)

    def _sum_errors(self, batch: Batch, weights: Array) -> tuple[Any, ...]:
        statistics = functools.partial(_errors, self.frame_, weights, self.activation_)
        return batch.total(statistics, block_rows(16 * weights.size, least=64), self.n_jobs)

    def _cost(self, batch: Batch, weights: Array) -> float:
        squares, weight, _ = self._sum_errors(batch, weights)
        return float(squares / weight / 2)

    def _step_on_all(self, batch: Batch, rate: float) -> None:
        squares, weight, changes = self._sum_errors(batch, self._unwhitened())
        if self.whitener_ is not None:
            changes[:, :-1] = changes[:, :-1] @ self.whitener_
        batch.tally[:2] = squares, weight
        batch.notes["loss"] = squares / weight / 2
        with np.errstate(over="ignore", invalid="ignore"):
            self.inner_weights_ += rate / weight * changes

    def _check_stability(self, batch: Batch, *, is_complete: bool) -> None:
        """Raise if linear units run away, be it too slowly ever to overflow."""
        squares, weight, loads, n_overshoots = batch.tally[:4]
        if not (math.isfinite(squares) and np.isfinite(self.inner_weights_).all()):
            self._raise_divergence(batch)
        if not is_complete:
            return
        if not self._ready_memo["is_fit"] or not len(self.history_):
            is_whole = batch.order is not None
            (energy,) = (
                _target_energy(batch) if is_whole else batch.total(_target_energy, 1 << 20, 1)
            )
            self.reference_cost_ = max(self.reference_cost_, float(energy / weight / 2))
        cost, earlier = squares / weight / 2, self.history_["error"][-7:]
        if batch.order is None:
            # Below the bound, a step on all rows never raises their cost.
            floor = 1e-20 * self.reference_cost_
            if len(earlier) and cost > earlier[-1] * (1 + 1e-6) + floor:
                self._raise_divergence(batch)
        elif n_overshoots:
            limit = 1 if loads > 2 * self._count_steps(batch) else 4
            if not self._ready_memo["is_fit"]:
                # In a stream, a few odd rows are no evidence.
                limit = max(4, 1000 // batch.n_rows)
            rises = np.diff([*earlier, cost])
            is_rising = len(rises) == 7 and rises[0] > 1e-6 * cost and (np.diff(rises) > 0).all()
            if is_rising or cost > limit * self.reference_cost_:
                self._raise_divergence(batch)

    def _raise_divergence(self, batch: Batch) -> NoReturn:
        sample = batch.sample(2000, self.seed_)
        inputs = np.column_stack([sample.X, np.ones(sample.n_rows)])
        shares, size = row_weights(sample), self._group_size(batch)
        lengths = shares * (inputs**2).sum(axis=1)
        # Rows count by their length, since the longest ones are those that overshoot.
        curvature, words = lengths @ lengths / (lengths.sum() or 1), "2 / |x|^2 for these inputs"
        if size > 1:
            total = shares.sum() if batch.order is None else sample.n_rows
            largest = np.linalg.norm(inputs * np.sqrt(shares / (total or 1))[:, None], 2) ** 2
            words = "2 / the largest eigenvalue of a batch's correlation matrix"
            # A batch of some of the rows lies between one row and all of them.
            curvature = largest + (size < batch.n_rows) * (curvature - largest) / size
        bound = 2 / curvature if curvature else np.inf
        raise ValueError(
            f"Training diverged with learning_rate {self._ready_memo['rate']:g}. The stability "
            f"bound, {words}, is about {bound:.3g}. Go well below it, or use 'auto'."
        )

    def _end_epoch(self, batch: Batch) -> tuple[float, ...]:
        weights = self.inner_weights_
        moved = np.abs(weights - self._ready_memo["before"]).max(axis=1)
        # The bias is left out of the size, since it holds the targets' offset.
        size = np.maximum(np.abs(weights[:, :-1]).max(axis=1), moved)
        change = np.divide(moved, size, out=moved, where=size > 0).max()
        return batch.tally[0] / batch.tally[1] / 2, change

    def _has_converged(self) -> bool:
        return self.tol is not None and bool(self.history_["change"][-1] <= self.tol)

    def _unwhitened(self) -> Array:
        if self.whitener_ is None:
            return self.inner_weights_
        weights = self.inner_weights_.copy()
        weights[:, :-1] = weights[:, :-1] @ self.whitener_.T
        return weights

    def _finish(self, batch: Batch) -> None:
        self._publish(self._unwhitened())


def _standardised(frame: Array, X: Array) -> Array:
    inputs = np.empty(X.shape)
    write_inputs(X, read_only(frame), inputs)
    return inputs


def _products(frame: Array, block: Batch) -> tuple[Array]:
    sums = np.zeros((frame.shape[1],) * 2)
    # Pieces that stay in the cache make the temporaries nearly free.
    size = max(1024, (1 << 16) // len(sums))
    for first in range(0, block.n_rows, size):
        piece = block.take(slice(first, first + size))
        inputs = _standardised(frame, piece.X)
        if piece.sample_weight is not None:
            inputs *= np.sqrt(piece.sample_weight)[:, None]
        sums += inputs.T @ inputs
    return (sums,)


def _target_energy(block: Batch) -> tuple[float]:
    weighted = block.y if block.sample_weight is None else block.y * block.sample_weight[:, None]
    return (float(np.vdot(weighted, block.y)),)


def _errors(frame: Array, weights: Array, activation: str, block: Batch) -> tuple[Any, ...]:
    """Return the sums of the squared errors, of the rows' weights, and of error times input."""
    inputs, shares = _standardised(frame, block.X), row_weights(block)
    with np.errstate(over="ignore", invalid="ignore"):
        errors = block.y - FUNCTIONS[activation](inputs @ weights[:, :-1].T + weights[:, -1])
        weighted = errors * shares[:, None]
        changes = np.column_stack([weighted.T @ inputs, weighted.sum(axis=0)])
        return np.vdot(errors, weighted), shares.sum(), changes
