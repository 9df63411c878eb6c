"""The training that the delta rule's regressor and classifier share."""

import functools
import math
from typing import Any, ClassVar, NoReturn

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import is_classifier

from hebbkit._base import bands, params, wild
from hebbkit._data.rows import Rows
from hebbkit._base.blockwise import float_dtype
from hebbkit._core.model import DivergenceError
from hebbkit._schema.record import Tensor
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit.error_correction._linear import MOST_AUTO_EPOCHS, LinearUnits
from hebbkit.error_correction._linear_kernels import (
    ACTIVATIONS,
    Decay,
    group_steps,
    online_steps,
    write_inputs,
)
from hebbkit.error_correction._penalty import (
    Prior,
    can_judge,
    find_prior,
    shrink_further,
    telling_sample,
)
from hebbkit.schedules import exponential

_ACTIVATION = params.one_of(*ACTIVATIONS)
FUNCTIONS: dict[str, Any] = {
    "linear": lambda net: net,
    "logistic": expit,
    "tanh": np.tanh,
    "softmax": functools.partial(softmax, axis=1),
}
#: The steepest slope of each activation, which scales the curvature of the cost.
SLOPES = {"linear": 1.0, "logistic": 0.25, "tanh": 1.0, "softmax": 0.5}
# Decorrelating takes time that grows with the cube of the width.
_MOST_WHITENED_COLUMNS = 2048
# Correlations whose eigenvalues lie within this ratio slow learning too little to undo them.
_MILD_SPREAD = 4
_NO_SHARES, _NO_WHITENER = np.empty(0), np.empty((0, 0))
# The penalty is found from this many rows, or from ten for each input if that is more.
_LEAST_PENALTY_ROWS, _PENALTY_ROWS, _MOST_PENALTY_ROWS = 400, 1000, 2000
# For a table to learn by heart: enough to keep the weights finite.
_SLIGHT_PRECISION = 0.01
# A stream's rate stops falling after this many rows, so that the weights follow drifting data.
_SETTLING_ROWS = 20_000


class DeltaUnits(LinearUnits):
    """Units that follow ``rate * error * input``.

    Under "auto", correlated inputs are multiplied by ``whitener_`` after standardising, so that the
    cost curves alike in every direction, and no step goes past the least cost of its own rows.
    """

    _params: ClassVar[Any] = {
        "weight_decay": params.AUTO | params.number(0),
        "batch_size": params.integer(1) | params.one_of("full"),
        "tol": params.number(0) | params.NONE,
    }
    _state: ClassVar[Any] = {
        "activation_": _ACTIVATION,
        "whitener_": Tensor("float64", "features features", optional=True),
        "auto_decay_": params.number(0),
        # See `bands`. None unless the units are linear and the rate is automatic.
        "target_watch_": Tensor("float64", f"{bands.WATCH_SIZE} units", optional=True),
        # The cost of not learning at all, against which divergence is judged.
        "reference_cost_": params.number(0),
    }
    _history_columns = ("error", "change")

    activation: str
    batch_size: int | str
    tol: float | None
    weight_decay: float | str
    whitener_: Array | None
    target_watch_: Array | None
    reference_cost_: float

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        # "auto" goes on with the units that it has, if their targets are the same.
        has_chosen = not reset and self.activation == "auto" and self.activation_ == "logistic"
        if not (reset or has_chosen or self._chosen_activation() == self.activation_):
            self._require_unchanged("activation")
        return super()._check_batch(X, y, reset=reset, **options)

    def _tolerance(self) -> wild.Tolerance | None:
        tolerance = super()._tolerance()
        # Nothing bounds the error of a linear unit.
        return (
            tolerance._replace(power=4) if tolerance and self.activation == "linear" else tolerance
        )

    def _chosen_activation(self) -> str:
        return self.activation

    def _initialise(self, batch: Rows) -> None:
        super()._initialise(batch)
        self.activation_, self.whitener_ = self._chosen_activation(), None
        self.auto_decay_ = self.reference_cost_ = 0.0
        self.target_watch_ = None
        if not self.is_auto_:
            self.reference_cost_ = self._cost(batch, self.inner_weights_)
            return
        slope = SLOPES[self.activation_]
        if self.weight_decay == "auto" and not batch.is_stream:
            precision, slope, of_units = self._find_prior(self._tame(batch))
            if of_units is not None and of_units.max() > precision:
                self._ready_memo["decays"] = of_units / batch.n_rows
            self.auto_decay_ = precision / batch.n_rows
        # A wild row saturates any but a linear unit, and then adds no curvature.
        self._decorrelate(
            batch if self.activation_ == "linear" else self._tame(batch), self._decay() / slope
        )
        if self.activation_ == "linear":
            self.target_watch_ = bands.watch_targets(self._tame(batch))
            if isinstance(self.init, str):
                self.inner_weights_[:, -1] = self.target_watch_[0]

    def _follow_columns(self, batch: Rows) -> None:
        super()._follow_columns(batch)
        if self.target_watch_ is None:
            return
        revision, self.target_watch_ = bands.follow_targets(batch, self.target_watch_)
        if revision is not None:
            # What is left of the old unit would take many times as long to wear off.
            units, self.revised_at_ = revision.columns, self.n_steps_
            self.inner_weights_[units] = 0
            self.inner_weights_[units, -1] = revision.offset[units]

    def _find_prior(self, batch: Rows) -> Prior:
        width, slope = self.n_features_in_, SLOPES[self.activation_]
        if not can_judge(batch, self._count_units()):
            return Prior(_SLIGHT_PRECISION if self.activation_ != "linear" else 0.0, slope)
        count = min(max(_PENALTY_ROWS, 10 * width), _MOST_PENALTY_ROWS, 16 + (1 << 24) // width)
        if self.n_epochs != "auto":
            # The search costs the square of its rows, and should not dwarf a short fit.
            count = min(
                count, max(_LEAST_PENALTY_ROWS, 8 * math.isqrt(int(self.n_epochs) * batch.n_rows))
            )
        sample = telling_sample(batch, count, has_classes=is_classifier(self)).with_weight()
        if not sample.weights.any():
            return Prior(1.0, slope)
        inputs, weights = _standardised(self.frame_, sample.X), sample.weights
        prior = find_prior(inputs, sample.y, weights / weights.mean(), self.activation_)
        if prior.of_units is not None and width > _MOST_WHITENED_COLUMNS:
            # So many inputs are too slow to decompose, and the units share a middling penalty.
            prior = Prior(float(np.exp(np.log(prior.of_units).mean())), prior.slope)
        if batch.n_rows <= count:
            return prior
        # A sample may show nothing of a rare effect, and many rows for each weight need no penalty.
        most = 10 * width * count / batch.n_rows
        of_units = None if prior.of_units is None else np.minimum(prior.of_units, most)
        return Prior(min(prior.precision, most), prior.slope, of_units)

    def _run_epochs(self, batch: Rows, n_epochs: int) -> None:
        super()._run_epochs(batch, n_epochs)
        # Units learn together under the least of their penalties, and get the rest at the end.
        if (decays := self._ready_memo.get("decays")) is not None:
            products, weights = self._mean_products(batch), self._unwhitened()[:, :-1]
            weights = shrink_further(weights, products, self.auto_decay_, decays)
            if self.whitener_ is not None:
                weights = np.linalg.solve(self.whitener_, weights.T).T
            self.inner_weights_[:, :-1] = weights

    def _mean_products(self, batch: Rows) -> Array:
        products, width = functools.partial(_products, self.frame_), self.n_features_in_
        (sums,) = batch.total(products, block_rows(width**2, least=512), self.n_jobs)
        return np.asarray(sums / (self.mean_weight_ * batch.n_rows))

    def _decay(self) -> float:
        return self.auto_decay_ if self.weight_decay == "auto" else float(self.weight_decay)

    def _decorrelate(self, batch: Rows, ridge: float) -> None:
        """Whiten the inputs, as far as their curvature exceeds the penalty's ``ridge``."""
        width = self.n_features_in_
        # The largest eigenvalue of the inner inputs' correlations with the ridge, or a bound on it.
        self._ready_curvature = width + ridge
        # The first rows of a stream must not pass chance correlations on to all later ones.
        if width > _MOST_WHITENED_COLUMNS or (batch.is_stream and batch.n_rows < 4 * width):
            return
        values, vectors = np.linalg.eigh(self._mean_products(batch))
        values[values < 1e-13 * max(values[-1], 1)] = 1
        values += ridge
        self._ready_curvature = max(values.max(), 1)
        if values.max() > _MILD_SPREAD * values.min():
            self._ready_curvature = 1.0
            # The symmetric root leaves constant columns alone, so they can get a scale later.
            roots, weights = np.sqrt(values), self.inner_weights_[:, :-1]
            self.whitener_ = (vectors / roots) @ vectors.T
            weights[:] = (weights @ vectors * roots) @ vectors.T

    def _reads_in_place(self, X: Any) -> bool:
        # Decorrelating would copy the rows.
        return self.learning_rate != "auto" and super()._reads_in_place(X)

    def _visits_rows(self) -> bool:
        return self.batch_size != "full"

    def _group_size(self, batch: Rows) -> int:
        return min(int(self.batch_size), batch.n_rows) if self._visits_rows() else batch.n_rows

    def _count_steps(self, batch: Rows) -> int:
        return -(-batch.n_rows // self._group_size(batch))

    def _step_work(self, batch: Rows) -> float:
        return super()._step_work(batch) * self._group_size(batch)

    def _stream_horizon(self) -> int:
        return 1

    def _auto_epochs(self, batch: Rows) -> int:
        n_rows = max(400_000, 1000 * self.n_features_in_)
        n_epochs = max(10, n_rows // batch.n_rows, 1000 // self._count_steps(batch))
        return min(n_epochs, MOST_AUTO_EPOCHS)

    def _step_rates(self, batch: Rows, count: int) -> Array:
        if not self.is_auto_:
            return self._rates(count)
        size, slope = self._group_size(batch), SLOPES[self.activation_]
        # Saturated units are much flatter than their steepest slope, so they need larger steps.
        flatness = 1 if self.activation_ == "linear" else 10
        first = 0.5 * size / (size + self.n_features_in_) / slope
        if batch.order is None:
            return np.full(count, 1 / (slope * self._ready_curvature))
        if not batch.is_stream:
            last = min(first, flatness / (slope * self.horizon_))
            return self._scheduled(exponential(first, last), count, "learning_rate")
        # A stream has no known end, and a rate that falls as 1 / step suits any length.
        settled = max((_SETTLING_ROWS + 200 * self.n_features_in_) // size, 200)
        steps = np.clip(np.arange(count) + (self.n_steps_ - self.revised_at_), 0, settled)
        return 1 / (1 / first + steps * (slope / (8 * flatness)))

    def _inputs(self, batch: Rows) -> tuple[Array, Array]:
        """Return the rows and the frame for a kernel. Rows are whitened once for all epochs."""
        X, scale = batch.X, self.frame_[1]
        if self.whitener_ is None:
            return X, self.frame_
        if self._ready_memo.get("whitened") is not X:
            dtype, advice = float_dtype(X), "Use batch_size='full'."
            require_memory(X.size * dtype.itemsize, "A decorrelated copy of X", advice)
            white, matrix = np.empty(X.shape, dtype), self.whitener_

            def whiten(rows: slice) -> None:
                white[rows] = _standardised(self.frame_, X[rows]) @ matrix

            map_blocks(
                whiten, len(X), block_rows(4 * matrix.size, least=256, most=4096), self.n_jobs
            )
            self._ready_memo["whitened"] = X
            self._ready_memo["inputs"] = read_only(white), np.array([0 * scale, scale / scale])
        return self._ready_memo["inputs"]

    def _start_epoch(self, batch: Rows) -> None:
        self._ready_memo["before"] = self.inner_weights_.copy()

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        rates = self._step_rates(batch, stop - start)
        self._ready_memo["rate"] = rates[-1]
        if batch.order is None:
            self._step_on_all(batch, rates[0])
        else:
            self._step_through_rows(batch, start, stop, rates)
        if self._may_run_away():
            if not (math.isfinite(batch.tally[0]) and np.isfinite(self.inner_weights_).all()):
                self._raise_divergence(batch)
            if batch.is_stream and stop == self._count_steps(batch):
                self._check_stability(batch)

    def _may_run_away(self) -> bool:
        return not self.is_auto_ and self.activation_ == "linear"

    def _step_through_rows(self, batch: Rows, start: int, stop: int, rates: Array) -> None:
        size, (X, frame) = self._group_size(batch), self._inputs(batch)
        rows, shares = batch.order[start * size : stop * size], _NO_SHARES
        if batch.sample_weight is not None:
            shares = batch.sample_weight[rows] / self.mean_weight_
        most_load = 1 / SLOPES[self.activation_] if self.is_auto_ else np.inf
        weights, x = self._working_arrays(len(rows))
        outputs = np.empty(len(weights))
        whitener = _NO_WHITENER if self.whitener_ is None else self.whitener_
        # Shrinking costs a step for each input, and automatic steps are that much shorter.
        period = max(1, len(x) // size) if self.is_auto_ else 1
        decay = Decay(self._decay(), period, self.n_steps_, whitener, np.empty(len(x)))
        activation, tally = ACTIVATIONS[self.activation_], batch.tally
        arguments = (
            X,
            batch.y,
            shares,
            rows,
            rates,
            frame,
            weights,
            activation,
            most_load,
            decay,
            tally,
            outputs,
            x,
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

    def _sum_errors(self, batch: Rows, weights: Array) -> tuple[Any, ...]:
        statistics = functools.partial(_errors, self.frame_, weights, self.activation_)
        return batch.total(statistics, block_rows(16 * weights.size, least=64), self.n_jobs)

    def _cost(self, batch: Rows, weights: Array) -> float:
        squares, weight, _ = self._sum_errors(batch, weights)
        return float(squares / weight / 2)

    def _step_on_all(self, batch: Rows, rate: float) -> None:
        weights = self._unwhitened()
        squares, weight, changes = self._sum_errors(batch, weights)
        changes[:, :-1] -= weight * self._decay() * weights[:, :-1]
        if self.whitener_ is not None:
            changes[:, :-1] = changes[:, :-1] @ self.whitener_
        batch.tally[:2] = squares, weight
        batch.notes["loss"] = squares / weight / 2
        with np.errstate(over="ignore", invalid="ignore"):
            self.inner_weights_ += rate / weight * changes

    def _check_stability(self, batch: Rows) -> None:
        """Raise if linear units run away, be it too slowly ever to overflow."""
        squares, weight, loads, n_overshoots = batch.tally[:4]
        if batch.is_stream or not len(self.history_):
            (energy,) = batch.total(_target_energy, 1 << 20, 1)
            self.reference_cost_ = max(self.reference_cost_, float(energy / weight / 2))
        cost, earlier = squares / weight / 2, self.history_["error"][-7:]
        if not (batch.is_stream or self._visits_rows() or self._decay()):
            # Below the bound, a step on all rows never raises their cost.
            floor = 1e-20 * self.reference_cost_
            if len(earlier) and cost > earlier[-1] * (1 + 1e-6) + floor:
                self._raise_divergence(batch)
        elif n_overshoots or not self._visits_rows():
            limit = 1 if loads > 2 * self._count_steps(batch) else 4
            if batch.is_stream:
                # In a stream, a few odd rows are no evidence.
                limit = max(4, 1000 // batch.n_rows)
            rises = np.diff([*earlier, cost])
            is_rising = len(rises) == 7 and rises[0] > 1e-6 * cost and (np.diff(rises) > 0).all()
            if is_rising or cost > limit * self.reference_cost_:
                self._raise_divergence(batch)

    def _raise_divergence(self, batch: Rows) -> NoReturn:
        sample = batch.sample(2000, self.seed_)
        inputs = np.column_stack([sample.X, np.ones(sample.n_rows)])
        shares, size = sample.weights, self._group_size(batch)
        lengths = shares * (inputs**2).sum(axis=1)
        # Rows count by their length, since the longest ones are those that overshoot.
        curvature, words = lengths @ lengths / (lengths.sum() or 1), "2 / |x|^2 for these inputs"
        if size > 1:
            total = shares.sum() if not self._visits_rows() else sample.n_rows
            largest = np.linalg.norm(inputs * np.sqrt(shares / (total or 1))[:, None], 2) ** 2
            words = "2 / the largest eigenvalue of a batch's correlation matrix"
            # A batch of some of the rows lies between one row and all of them.
            curvature = largest + (size < batch.n_rows) * (curvature - largest) / size
        bound = 2 / curvature if curvature else np.inf
        raise DivergenceError(
            f"Training diverged with learning_rate {self._ready_memo['rate']:g}. The stability "
            f"bound, {words}, is about {bound:.3g}. Go well below it, or use 'auto'."
        )

    def _end_epoch(self, batch: Rows) -> tuple[float, ...]:
        if self._may_run_away():
            self._check_stability(batch)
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

    def _finish(self, batch: Rows) -> None:
        self._publish(self._unwhitened())


def _standardised(frame: Array, X: Array) -> Array:
    inputs = np.empty(X.shape)
    write_inputs(X, read_only(frame), inputs)
    return inputs


def _products(frame: Array, block: Rows) -> tuple[Array]:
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


def _target_energy(block: Rows) -> tuple[float]:
    weighted = block.y if block.sample_weight is None else block.y * block.sample_weight[:, None]
    return (float(np.vdot(weighted, block.y)),)


def _errors(frame: Array, weights: Array, activation: str, block: Rows) -> tuple[Any, ...]:
    """Return the sums of the squared errors, of the rows' weights, and of error times input."""
    inputs, shares = _standardised(frame, block.X), block.weights
    with np.errstate(over="ignore", invalid="ignore"):
        errors = block.y - FUNCTIONS[activation](inputs @ weights[:, :-1].T + weights[:, -1])
        weighted = errors * shares[:, None]
        changes = np.column_stack([weighted.T @ inputs, weighted.sum(axis=0)])
        return np.vdot(errors, weighted), shares.sum(), changes
