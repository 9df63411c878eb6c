"""Filters whose weights follow a signal: least mean squares, normalised, and recursive."""

from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.utils.validation import column_or_1d

from hebbkit import schedules
from hebbkit._base import params, wild
from hebbkit._data.rows import Rows
from hebbkit._base.blockwise import answer_floats, as_floats_or_bytes
from hebbkit._data.checks import as_floats, check_matrix, check_rows, check_same_length
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import Learner, LearningRate
from hebbkit._core.model import DivergenceError
from hebbkit._ops.scaling import is_rounding_noise
from hebbkit._base.scores import RegressorMixin
from hebbkit._schema.record import Tensor
from hebbkit._base.targets import require_y
from hebbkit._core.traits import Traits
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.error_correction import _filter_kernels as kernels

_RULES = {"lms": kernels.LMS, "nlms": kernels.NLMS, "rls": kernels.RLS}
_MOST_AUTO_RLS_WEIGHTS = 256
# Rows become float64 in pieces of this many values, which stay in the cache.
_PIECE_VALUES = 1 << 17


class AdaptiveFilter(RegressorMixin, Learner):
    r"""A filter of finite impulse response that learns at each sample to give a desired signal.

    With the latest samples u, the output is :math:`y = w \cdot u` and the error :math:`e = d - y`.

    .. math::
        \text{lms: } \Delta w = \mu e u \qquad
        \text{nlms: } \Delta w = \frac{\mu e u}{\epsilon + u \cdot u} \qquad
        \text{rls: } R \leftarrow \lambda R + u u^T, \; \Delta w = e R^{-1} u

    `filter` takes signals. `fit`, `partial_fit` and `predict` take the rows u themselves, or one
    signal of shape (samples,) if ``n_taps`` is set.
    See Widrow and Hoff (1960), and Haykin, *Adaptive Filter Theory*.

    Parameters
    ----------
    n_taps : int, optional
        The samples of each channel in u. By default it follows from the width of the rows.
    rule : "auto", "nlms", "lms" or "rls"
        "auto" is "nlms" if ``n_taps`` or ``learning_rate`` is set. Else the columns may differ in
        scale, which only "rls" copes with, and it is that for up to 256 of them.
    learning_rate : "auto", float, schedule or function of the step
        mu. "auto" is 0.1 for "nlms", and for "lms" 0.1 over the running mean of ``u @ u``.
    epsilon : "auto" or float
        Epsilon of "nlms", and for "rls" the start ``R = epsilon * I``. "auto" follows the signal.
    forgetting : "auto" or float
        Lambda. "auto" remembers 1,000 samples, or 20 for each weight if that is more.
    n_epochs : int
        The passes that `fit` makes over its rows.

    Attributes
    ----------
    weights_ : of shape (1, taps * channels): the newest sample of each channel, then older ones.
    delay_line_ : the latest taps - 1 samples that `filter` was given, oldest first.
    correlation_factors_ : for "rls", R = U'DU, with D on the diagonal and U above it.
    mean_energy_, n_active_, peak_desired_ : the running mean of ``u @ u``, the number of rows that
        were not silent, and the largest ``abs(d)``.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=500)
    >>> echo = AdaptiveFilter(3, rule="rls")
    >>> output, error = echo.filter(x, np.convolve(x, [0.5, -0.3, 0.2])[:500])
    >>> echo.weights_.round(3)
    array([[ 0.5, -0.3,  0.2]])
    """

    _traits = Traits(takes_signal=True)
    _params = {
        "n_taps": params.integer(1) | params.NONE,
        "rule": params.AUTO | params.one_of(*_RULES),
        "epsilon": params.AUTO | params.number(0),
        "forgetting": params.AUTO | params.number(above=0, most=1),
    }
    _state = {
        "rule_": params.one_of(*_RULES),
        "weights_": Tensor("float64", "1 features", in_place=True),
        "correlation_factors_": Tensor(
            "float64", "features features", optional=True, in_place=True
        ),
        "delay_line_": Tensor("float64", "delays channels", optional=True),
        "mean_energy_": params.number(0),
        "n_active_": params.integer(0),
        "peak_desired_": params.number(0),
    }

    rule_: str
    weights_: Array
    correlation_factors_: Array | None
    delay_line_: Array | None
    mean_energy_: float
    n_active_: int
    peak_desired_: float

    def __init__(
        self,
        n_taps: int | None = None,
        rule: str = "auto",
        *,
        learning_rate: LearningRate = "auto",
        epsilon: float | str = "auto",
        forgetting: float | str = "auto",
        n_epochs: int | str = 1,
    ) -> None:
        self.n_taps = n_taps
        self.rule = rule
        self.learning_rate = learning_rate
        self.epsilon = epsilon
        self.forgetting = forgetting
        self.n_epochs = n_epochs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start from zero, and learn from rows of taps in order, or from a signal."""
        if not self._is_signal(X):
            return self._learn(X, y, partial=False)
        self._check_params()
        rows, delay_line = _delayed_rows(_check_signal(X, "X"), int(self.n_taps or 1), None)
        with self._all_or_nothing():
            self._learn(rows, y, partial=False).delay_line_ = delay_line
        return self

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from more rows of taps, which leave the delay line alone, or more of a signal."""
        if not self._is_signal(X):
            return self._learn(X, y, partial=True)
        self.filter(X, y)
        return self

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the output for each row of taps, or for a signal that follows silence."""
        if self._is_signal(X) and self.n_taps == getattr(self, "n_features_in_", None):
            return self.apply(X)
        self._require_fitted()
        return answer_floats(
            lambda rows: self._respond(read_only(rows, np.float64)).astype(rows.dtype, copy=False),
            *(check_rows(self, X), self.n_features_in_, self.n_jobs),
        )

    def filter(self, x: ArrayLike, d: ArrayLike, *, adapt: bool = True) -> tuple[Array, Array]:
        """Take the next chunk of a stream, and return its output and its error, ``d - output``.

        ``x`` has shape (samples,) or (samples, channels), and ``d`` has shape (samples,). How the
        stream is cut into chunks does not change a bit. ``adapt=False`` freezes the weights.
        """
        if not adapt:
            self._require_fitted()
        signal, desired = _check_signal(x, "x"), _check_signal(d, "d")
        if desired.shape != (len(signal), 1):
            raise ValueError(
                f"d must be one signal of x's {len(signal)} samples, but has shape {np.shape(d)}."
            )
        is_fresh = not self.__sklearn_is_fitted__()
        with self._all_or_nothing():
            self._check_params()
            past = None if is_fresh else self.delay_line_
            rows, delay_line = _delayed_rows(signal, self._count_taps(signal, past), past)
            if adapt:
                batch = self._start_learning(rows, desired, is_fresh=is_fresh, is_checked=True)
                if is_fresh:
                    self._refuse_unused_params(partial=True)
                    self._begin(batch)
                    self.horizon_ = self._stream_horizon()
                self._run_pass(batch := self._open_pass(batch, True))
            output = batch.outputs if adapt else self._respond(rows)
            self.delay_line_ = delay_line
        dtype, error = np.result_type(signal, desired), desired[:, 0] - output
        return output.astype(dtype, copy=False), error.astype(dtype, copy=False)

    def apply(self, x: ArrayLike) -> Array:
        """Return the output for a whole signal that follows silence. The filter does not change."""
        self._require_fitted()
        signal = _check_signal(x, "x")
        rows, _ = _delayed_rows(signal, self._count_taps(signal, self.delay_line_), None)
        return self._respond(rows).astype(signal.dtype, copy=False)

    def _is_signal(self, X: Any) -> bool:
        return self.n_taps is not None and (X if hasattr(X, "ndim") else np.asarray(X)).ndim == 1

    def _respond(self, rows: Array) -> Array:
        outputs = np.empty(len(rows))
        kernels.respond(*kernels.flatten(rows), read_only(self.weights_[0]), outputs)
        return outputs

    def _count_taps(self, signal: Array, past: Array | None) -> int:
        n_channels = signal.shape[1]
        if not self.__sklearn_is_fitted__():
            if self.n_taps is None and n_channels == 1:
                raise ValueError("Set n_taps, the number of samples of x that the filter sees.")
            return int(self.n_taps or 1)
        n_taps = len(past) + 1 if past is not None else self.n_features_in_ // n_channels
        if n_taps * n_channels != self.n_features_in_ or self.n_taps not in (None, n_taps):
            raise ValueError(
                f"x has {n_channels} channels and n_taps is {self.n_taps}, which is not what the "
                f"filter's {self.n_features_in_} weights were learnt for. Use a new filter."
            )
        return n_taps

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if not reset and self.rule != "auto":
            self._require_unchanged("rule")
        if options.get("is_checked"):
            self.n_features_in_ = X.shape[1]
            return Rows(X, read_only(y[:, 0], np.float64))
        rows = as_floats_or_bytes(check_rows(self, X, reset=reset))
        if rows.shape[1] % (self.n_taps or 1):
            raise ValueError(
                f"X has {rows.shape[1]} columns, but rows of taps have n_taps={self.n_taps} for "
                "each channel. To learn from a signal, call filter(x, d)."
            )
        require_y(self, y)
        desired = _check_signal(y, "y")
        check_same_length(rows, desired, "y")
        if np.asarray(y).ndim > 1:
            column_or_1d(desired, warn=True)
        return Rows(rows, read_only(desired[:, 0], np.float64))

    def _takes_table(self) -> bool:
        """Say whether nothing speaks of a signal, so that the columns may be any measures."""
        return self.rule == "auto" and self.n_taps is None and self.learning_rate == "auto"

    def _tolerance(self) -> wild.Tolerance | None:
        return wild.OF_REGRESSORS if self._takes_table() else None

    def _count_numeric_targets(self) -> int:
        return 1

    def _discount(self, batch: Rows, is_fresh: bool) -> Rows:
        batch = super()._discount(batch, is_fresh)
        return batch.mapped(_as_least_squares) if self._takes_table() else batch

    def _initialise(self, batch: Rows) -> None:
        width = self.n_features_in_
        self.rule_, self.weights_ = self.rule, np.zeros((1, width))
        if self.rule == "auto":
            self.rule_ = (
                "rls" if self._takes_table() and width <= _MOST_AUTO_RLS_WEIGHTS else "nlms"
            )
        self.delay_line_ = self.correlation_factors_ = None
        self.mean_energy_, self.n_active_, self.peak_desired_ = 0.0, 0, 0.0
        if self.rule_ == "rls":
            require_memory(16 * width**2, f"RLS with {width:,} weights", "Use rule='nlms'.")
            start = 0.0 if self.epsilon == "auto" else float(self.epsilon)
            self.correlation_factors_ = np.diag(np.full(width, start))

    def _auto_epochs(self, batch: Rows) -> int:
        return 1

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.constant(0.1)

    def _count_warmup_rows(self) -> int:
        return 0

    def _step_work(self, batch: Rows) -> float:
        return 3.0 * self.n_features_in_ ** (2 if self.rule_ == "rls" else 1)

    def _open_pass(self, batch: Rows, visits_rows: bool) -> Rows:
        return super()._open_pass(batch, visits_rows)._replace(outputs=np.zeros(batch.n_rows))

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        if self.rule == "rls":
            return {"learning_rate": "rule='lms' or 'nlms'"}
        if self._takes_table():
            return {}
        unused = {"forgetting": "rule='rls'"}
        return unused | {"epsilon": "rule='nlms' or 'rls'"} if self.rule == "lms" else unused

    def _settings(self) -> tuple[int, float, float, bool]:
        is_auto = (self.learning_rate if self.rule_ == "lms" else self.epsilon) == "auto"
        rule = kernels.AUTO_LMS if self.rule_ == "lms" and is_auto else _RULES[self.rule_]
        if rule == kernels.RLS and self.rule == "auto":
            rule = kernels.TABLE_RLS
        epsilon = -1.0 if self.epsilon == "auto" else float(self.epsilon)
        memory = max(1000, 20 * self.n_features_in_)
        forgetting = 1 - 1 / memory if self.forgetting == "auto" else float(self.forgetting)
        return rule, epsilon, forgetting, bool(is_auto)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        rates = self._rates(stop - start)
        if self.rule_ == "nlms" and rates.max() >= 2:
            raise ValueError(
                f"NLMS diverges at learning_rate={rates.max():g}: its stability bound is 2."
            )
        size = (
            stop - start if batch.X.dtype == np.float64 else _PIECE_VALUES // batch.X.shape[1] + 1
        )
        for first in range(0, stop - start, size):
            self._adapt(batch, start + first, rates[first : first + size])
        row, target, output = batch.X[stop - 1], batch.y[stop - 1], batch.outputs[stop - 1]
        if stop == batch.n_rows and not batch.is_stream:
            batch.tally[0] += np.square(batch.y - batch.outputs).sum()
        batch.notes.update(input=row, target=target, output=output, error=target - output)

    def _adapt(self, batch: Rows, start: int, rates: Array) -> None:
        stop, factors = start + len(rates), self.correlation_factors_
        has_diverged, *levels = kernels.adapt(
            *kernels.flatten(batch.X[start:stop].astype(np.float64, copy=False)),
            batch.y[start:stop],
            read_only(rates, np.float64),
            self._settings(),
            (float(self.mean_energy_), int(self.n_active_), float(self.peak_desired_)),
            self.weights_[0],
            np.empty((0, 0)) if factors is None else factors,
            batch.outputs[start:stop],
            np.empty((2, self.weights_.size)),
        )
        if has_diverged:
            raise DivergenceError(_explain_bound(batch.X, rates.max()))
        if not np.isfinite(levels[0]):
            raise ValueError(f"The signal's energy overflowed. {self._explain_divergence()}")
        self.mean_energy_, self.n_active_, self.peak_desired_ = levels  # type: ignore[assignment]

    def _explain_divergence(self) -> str:
        return "Bring the signals' scales nearer to 1."

    def _check_consistency(self) -> None:
        if (self.correlation_factors_ is None) == (self.rule_ == "rls"):
            raise ValueError("correlation_factors_ must be there for the rule 'rls', and no other.")
        line = self.delay_line_
        if line is not None and (len(line) + 1) * line.shape[1] != self.n_features_in_:
            raise ValueError("delay_line_ does not fit the number of weights.")
        if self.warmup_X_ is not None:
            raise ValueError("warmup_X_ must be empty: a filter keeps no rows.")


def _as_least_squares(block: Rows) -> Rows:
    """Fold the rows' weights into them, and clear the columns that are zero but for rounding."""
    X, y, sizes = block.X, block.y, np.abs(block.X[:256]).max(axis=0).astype(np.float64)
    if (is_noise := is_rounding_noise(-sizes, sizes, X[:256].T) & (sizes > 0)).any():
        X = np.where(is_noise & (np.abs(X) < 100 * sizes), 0, X)
    if block.sample_weight is not None:
        roots = np.sqrt(block.sample_weight)
        X, y = X * roots[:, None], y * roots
    return block._replace(X=read_only(X), y=read_only(y), sample_weight=None)


def _check_signal(values: Any, name: str) -> Array:
    """Return a finite signal with a column for each channel."""
    signal = np.atleast_1d(np.asanyarray(values))
    return as_floats(check_matrix(signal[:, None] if signal.ndim == 1 else signal, name), name)


def _delayed_rows(signal: Array, n_taps: int, past: Array | None) -> tuple[Array, Array]:
    """Return a view with the row of taps at each sample, and the delay line after the last."""
    n_samples, n_channels = signal.shape
    require_memory(8 * (n_samples + n_taps) * n_channels, f"A delay line of {n_taps:,} taps")
    newest_first = np.zeros((n_samples + n_taps - 1, n_channels))
    newest_first[:n_samples] = signal[::-1]
    if past is not None:
        newest_first[n_samples:] = past[::-1]
    windows = sliding_window_view(newest_first.reshape(-1), n_taps * n_channels)
    return windows[::-n_channels], newest_first[: n_taps - 1][::-1].copy()


def _explain_bound(rows: Array, rate: float) -> str:
    energies = np.einsum("ij,ij->i", rows, rows, dtype=np.float64)
    return (
        f"LMS diverged at learning_rate={rate:g}. For this signal the stability bound, "
        f"2 / (taps * power), is {2 / energies.mean():.3g}, and bursts lower it; a rate below "
        f"{2 / energies.max():.3g} is safe. Use that, or 'auto', or rule='nlms'."
    )
