"""The bidirectional associative memory."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._data.checks import check_matrix, check_same_length
from hebbkit._core.rowwise import rowwise
from hebbkit._schema.record import Tensor
from hebbkit._engine import spins
from hebbkit._engine.arrays import Array
from hebbkit._engine.couplings import field_precision
from hebbkit._engine.threads import block_rows
from hebbkit.memory import _storage
from hebbkit.memory._base import as_matrix, either, shape_answer
from hebbkit.memory._least_squares import LeastSquares
from hebbkit.memory._patterns import PatternMemory, spins_of
from hebbkit.memory._recall import CONVERGED, Cues, Recall, take_step

# The weights and the bias of one direction.
_Map = tuple[Array, Array]


class BAM(PatternMemory):
    r"""Two layers that recall each other's patterns, taking turns until neither changes.

    .. math:: y \leftarrow \operatorname{sign}(W^T x + b), \quad
              x \leftarrow \operatorname{sign}(V y + c), \qquad
              E = -\tfrac12 x^T (W + V) y - b^T y - c^T x

    Parameters
    ----------
    rule : {"pseudoinverse", "hebb"}
        The default fits each direction by least squares. It holds correlated pairs, up to about as
        many as the smaller layer has units. "hebb" is Kosko's (1988) sum of bipolar outer products:
        there V is W, so the energy never rises and recall cannot cycle.
    ridge : "auto" or float
        Added to the pseudo-inverse's Gram matrices to widen the basins. "auto" is 0.06 a pair, or
        less if that keeps more pairs stable.
    max_steps : int
        The most round trips for a cue.
    threshold : float, optional
        Reads any numbers in X as bits, on where they exceed it; and those in y, unless y is
        two-valued already.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    weights_, reverse_weights_ : arrays of shape (X units, y units)
        W and V.
    bias_, reverse_bias_ : arrays of shape (y units,) and (X units,)
        b and c. They are zero under Hebb's rule, and wherever the weights can do without them.
    patterns_, targets_ : the stored pairs

    Examples
    --------
    >>> X, Y = [[1, 0, 1, 0, 1, 0], [1, 1, 1, 0, 0, 0]], [[1, 1, 0, 0], [1, 0, 1, 0]]
    >>> memory = BAM().fit(X, Y)
    >>> memory.recall([0, 1, 1, 0, 0, 0])
    array([1, 0, 1, 0])
    >>> memory.recall_reverse([1, 1, 0, 0])
    array([1, 0, 1, 0, 1, 0])
    """

    _params = {
        "rule": params.one_of("pseudoinverse", "hebb"),
        "ridge": params.AUTO | params.number(0),
    }
    _state = {
        "weights_": Tensor("float64", "features outputs"),
        "reverse_weights_": Tensor("float64", "features outputs"),
        "bias_": Tensor("float64", "outputs"),
        "reverse_bias_": Tensor("float64", "features"),
    }
    _takes_targets = "always"
    _derived = ("weights_", "bias_", "reverse_weights_", "reverse_bias_")

    def __init__(
        self,
        rule: str = "pseudoinverse",
        *,
        ridge: float | str = "auto",
        max_steps: int = 100,
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.ridge = ridge
        self.max_steps = max_steps
        self.threshold = threshold
        self.n_jobs = n_jobs

    @rowwise
    def recall_reverse(self, cues: ArrayLike, *, return_info: bool = False) -> Any:
        """Like `recall`, from cues for y to the patterns of X."""
        checked, is_single = self._check_target_cues(cues)
        return shape_answer(*self._settle(checked, return_info, reverse=True), is_single)

    def energy(
        self, X: ArrayLike, y: ArrayLike | None = None, *, Y: ArrayLike | None = None
    ) -> Any:
        """Return the energy of each pair of rows. Unknown elements add nothing to it."""
        if (y := either(y=y, Y=Y)) is None:
            raise ValueError("The energy is that of a pair, so it needs both X and y.")
        X, is_single = as_matrix(X)
        near, far = self._check_cues(X), self._check_target_cues(y)[0]
        check_same_length(near.values, far.values, "y")
        parts = self._map_cues(
            lambda rows: self._energy(near.take(rows).spins(), far.take(rows).spins()),
            len(near.values),
        )
        energy = np.concatenate(parts)
        return energy[0] if is_single else energy

    def _check_target_cues(self, cues: Any) -> tuple[Cues, bool]:
        self._require_fitted()
        self._check_params()
        if self.targets_ is not None and self.targets_.ndim == 1:
            cues, is_single = np.reshape(cues, (-1, 1)), np.ndim(cues) == 0
        else:
            cues, is_single = as_matrix(cues)
        values = check_matrix(cues, "The cue for y", self.weights_.shape[1])
        was_thresholded = self._target_rows().dtype == bool
        threshold = self._target_threshold(values) if was_thresholded else None
        return self._as_cues(values, self.target_alphabet_, threshold), is_single

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return {"ridge": "rule='pseudoinverse'"} if self.rule == "hebb" else {}

    def _finish(self, batch: Rows) -> None:
        X, Y = spins_of(self.patterns_), spins_of(self._target_rows())
        if self.rule == "hebb":
            self.weights_ = self.reverse_weights_ = _storage.outer_product_sum(X, Y, self.n_jobs)
            self.bias_, self.reverse_bias_ = np.zeros(Y.shape[1]), np.zeros(X.shape[1])
        else:
            forward, backward = self._fit_direction(X, Y), self._fit_direction(Y, X)
            self.weights_, self.bias_ = self._hold_echoes(forward, X, Y, backward)
            reverse, self.reverse_bias_ = self._hold_echoes(backward, Y, X, forward)
            self.reverse_weights_ = reverse.T.copy()

    def _hold_echoes(self, out: _Map, sources: Array, targets: Array, back: _Map) -> _Map:
        """Keep a faulty way back from spoiling a sound way out.

        A label that several patterns share echoes back as their blend, which must lead to it too.
        """
        rows = np.arange(len(sources))
        outward = _Direction.of(*out).answer(sources, np.zeros_like(targets), rows, 0)
        echoes = _Direction.of(*back).answer(targets, sources, rows, 0)
        is_new = (echoes != sources).any(axis=1) & (outward == targets).all(axis=1)
        if not is_new.any():
            return out
        return self._fit_direction(
            np.concatenate([sources, echoes[is_new]]), np.concatenate([targets, targets[is_new]])
        )

    def _fit_direction(self, sources: Array, targets: Array) -> _Map:
        maps = LeastSquares(sources, targets, may_shift=True, n_jobs=self.n_jobs)

        def count_errors(ridge: float) -> int:
            fitted = maps.fitted(maps.ridge_gains(ridge))
            return int(np.count_nonzero((fitted * targets <= 0).any(axis=1)))

        ridge = _storage.resolve_ridge(self.ridge, len(sources))
        if self.ridge == "auto":
            widest = 3 * ridge
            choices = widest, ridge, ridge / 10, 0.0
            ridge = min(choices, key=count_errors) if count_errors(widest) else widest
        left, right, bias = maps.solve(maps.ridge_gains(ridge))
        return _storage.outer_product_sum(left, right, self.n_jobs), bias

    def _prepare(self) -> None:
        self._ready_mean_weights = (self.weights_ + self.reverse_weights_) / 2
        self._ready = (
            _Direction.of(self.weights_, self.bias_),
            _Direction.of(self.reverse_weights_.T, self.reverse_bias_),
        )

    def _energy(self, X: Array, Y: Array) -> Array:
        states = X.astype(np.float64)
        fields = states @ self._ready_mean_weights
        fields += self.bias_
        return -np.einsum("ij,ij->i", fields, Y.astype(np.float64)) - states @ self.reverse_bias_

    def _block_size(self) -> int:
        return block_rows(self.weights_.size + 32 * sum(self.weights_.shape), least=96)

    def _start(self, cues: Cues, **options: Any) -> Recall:
        return _Resonating(self, cues, **options)

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.weights_.shape[1] != self._target_rows().shape[1]:
            raise ValueError("weights_ and targets_ differ in width.")


class _Direction(NamedTuple):
    weights: Array
    bias: Array
    dead_zone: float

    @classmethod
    def of(cls, weights: Array, bias: Array) -> "_Direction":
        dtype, dead_zone = field_precision(weights)
        return cls(np.ascontiguousarray(weights, dtype), bias.astype(dtype), dead_zone)

    def answer(self, sources: Array, states: Array, active: Array, step: int) -> Array:
        fields = sources.astype(self.weights.dtype) @ self.weights
        fields += self.bias
        return spins.update_together(fields, states, active, spins.Acceptance(step, self.dead_zone))


class _Resonating(Recall):
    def __init__(self, model: BAM, cues: Cues, reverse: bool = False) -> None:
        super().__init__(cues, model.max_steps)
        self.model, self.reverse = model, reverse
        self.outward, self.homeward = model._ready[::-1] if reverse else model._ready
        self.near = cues.spins()
        self.far = np.zeros((len(self.near), self.outward.weights.shape[1]), np.int8)
        self.earlier_far = self.far.copy()

    def step(self, active: Array, step: int) -> Array:
        old_near, old_far = self.near.take(active, axis=0), self.far.take(active, axis=0)
        far = self.outward.answer(old_near, old_far, active, step)
        outcomes = take_step(far, active, self.far, self.earlier_far)
        # The near layer has already answered a far layer that has not changed.
        changed = outcomes != CONVERGED
        if np.count_nonzero(far) < far.size:
            changed = (far != old_far).any(axis=1)
        if np.count_nonzero(old_near) < old_near.size:
            changed |= ~old_near.all(axis=1)
        far, old_near = far.compress(changed, axis=0), old_near.compress(changed, axis=0)
        moving = active[changed]
        self.near[moving] = self.homeward.answer(far, old_near, moving, step)
        return outcomes

    def output(self) -> Array:
        if self.reverse:
            return self.cues.answer_like(self.far, self.model.patterns_, self.model.alphabet_)
        return self.model._answer(self.cues, self.far)

    def energy(self) -> Array:
        X, Y = (self.far, self.near) if self.reverse else (self.near, self.far)
        return self.model._energy(X, Y)
