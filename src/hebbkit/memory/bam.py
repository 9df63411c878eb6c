"""The bidirectional associative memory."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._data.checks import check_matrix, check_same_length
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine import spins
from hebbkit._engine.arrays import Array
from hebbkit._engine.couplings import field_precision
from hebbkit._ops import Ops
from hebbkit._ops.outer_products import outer_product_sum
from hebbkit._ops.recall import CONVERGED, CueCost, map_cues, take_step
from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import derived
from hebbkit._train.steps import Update
from hebbkit.memory import _patterns
from hebbkit.memory._base import Memory, as_matrix, either, probe_patterns
from hebbkit.memory._least_squares import LeastSquares, resolve_ridge
from hebbkit.memory._patterns import PatternState, spins_of
from hebbkit.memory._recall import Cues, Recall
from hebbkit.memory.diagnosis import Probe

# The weights and the bias of one direction.
_Map = tuple[Array, Array]


class _Direction(NamedTuple):
    """``y = sign(x W + b)``, from one layer to the other."""

    weights: Array
    bias: Array
    dead_zone: float

    @classmethod
    def of(cls, weights: Array, bias: Array) -> _Direction:
        dtype, dead_zone = field_precision(weights)
        return cls(np.ascontiguousarray(weights, dtype), bias.astype(dtype), dead_zone)

    def answer(self, sources: Array, states: Array, active: Array, step: int) -> Array:
        fields = sources.astype(self.weights.dtype) @ self.weights
        fields += self.bias
        return spins.update_together(fields, states, active, spins.Acceptance(step, self.dead_zone))


class BAMState(PatternState):
    """Pairs, and the weights and the bias of each direction."""

    weights: Annotated[Array, Tensor("float64", "features targets")]
    reverse_weights: Annotated[Array, Tensor("float64", "features targets")]
    bias: Annotated[Array, Tensor("float64", "targets")]
    reverse_bias: Annotated[Array, Tensor("float64", "features")]

    @derived
    def directions(self) -> tuple[_Direction, _Direction]:
        """From X to y, and back."""
        forward = _Direction.of(self.weights, self.bias)
        return forward, _Direction.of(self.reverse_weights.T, self.reverse_bias)

    @derived
    def mean_weights(self) -> Array:
        """The weights of the energy."""
        return (self.weights + self.reverse_weights) / 2

    def check(self, domain: Domain) -> None:
        if self.targets is None:
            raise ValueError("targets_ is missing.")
        self.check_patterns(domain, takes_reals=False, takes_summary=False)
        if self.weights.shape[1] != self.answers.shape[1]:
            raise ValueError("weights_ and targets_ differ in width.")


def hebb_rule(state: BAMState, ops: Ops) -> None:
    """``W = V = X'Y``, in spins."""
    X, Y = spins_of(state.patterns), spins_of(state.answers)
    state.weights = state.reverse_weights = outer_product_sum(X, Y, ops)
    state.bias, state.reverse_bias = np.zeros(Y.shape[1]), np.zeros(X.shape[1])


def pseudoinverse_rule(state: BAMState, ridge: float | str, ops: Ops) -> None:
    """Fit ``X W + b`` to Y, and ``Y V' + c`` to X, by least squares in spins."""
    X, Y = spins_of(state.patterns), spins_of(state.answers)
    forward, backward = _fit_direction(X, Y, ridge, ops), _fit_direction(Y, X, ridge, ops)
    state.weights, state.bias = _fit_round_trips(X, Y, forward, backward, ridge, ops)
    reverse, state.reverse_bias = _fit_round_trips(Y, X, backward, forward, ridge, ops)
    state.reverse_weights = reverse.T.copy()


def _fit_direction(sources: Array, targets: Array, ridge: float | str, ops: Ops) -> _Map:
    maps = LeastSquares(sources, targets, may_shift=True, ops=ops)

    def count_errors(ridge: float) -> int:
        fitted = maps.fitted(maps.ridge_gains(ridge))
        return int(np.count_nonzero((fitted * targets <= 0).any(axis=1)))

    chosen = resolve_ridge(ridge, len(sources))
    if ridge == "auto":
        widest = 3 * chosen
        choices = widest, chosen, chosen / 10, 0.0
        chosen = min(choices, key=count_errors) if count_errors(widest) else widest
    left, right, bias = maps.solve(maps.ridge_gains(chosen))
    return outer_product_sum(left, right, ops), bias


def _fit_round_trips(
    sources: Array, targets: Array, out: _Map, back: _Map, ridge: float | str, ops: Ops
) -> _Map:
    """Fit the way out again, if the way back turns some targets into other than their sources.

    Sources that share a target come back as one blend of them all. Recall then goes on from that
    blend, so it is added as a further source of the same target.
    """
    rows = np.arange(len(sources))
    reached = _Direction.of(*out).answer(sources, np.zeros_like(targets), rows, 0)
    returned = _Direction.of(*back).answer(targets, sources, rows, 0)
    is_new = (returned != sources).any(axis=1) & (reached == targets).all(axis=1)
    if not is_new.any():
        return out
    more_sources = np.concatenate([sources, returned[is_new]])
    return _fit_direction(more_sources, np.concatenate([targets, targets[is_new]]), ridge, ops)


def _energy(state: BAMState, X: Array, Y: Array) -> Array:
    X = X.astype(np.float64)
    fields = X @ state.mean_weights
    fields += state.bias
    return -np.einsum("ij,ij->i", fields, Y.astype(np.float64)) - X @ state.reverse_bias


class RoundTrips(Recall):
    """In each step the far layer answers the near one, which holds the cue and answers in turn."""

    def __init__(
        self, state: BAMState, domain: Domain, cues: Cues, max_steps: int, reverse: bool
    ) -> None:
        super().__init__(cues, max_steps)
        self.memory, self.domain, self.reverse = state, domain, reverse
        self.outward, self.homeward = state.directions[::-1] if reverse else state.directions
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
            return self.cues.answer_like(self.far, self.memory.patterns, self.domain.alphabet)
        return _patterns.as_stored(self.far, self.cues, self.memory, self.domain)

    def energy(self) -> Array:
        X, Y = (self.far, self.near) if self.reverse else (self.near, self.far)
        return _energy(self.memory, X, Y)


@dataclass(eq=False, repr=False)
class BAM(Memory[BAMState]):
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

    References
    ----------
    Kosko (1988). Bidirectional associative memories. *IEEE Trans. Systems, Man, and Cybernetics*
    18, 49-60.

    Examples
    --------
    >>> X, Y = [[1, 0, 1, 0, 1, 0], [1, 1, 1, 0, 0, 0]], [[1, 1, 0, 0], [1, 0, 1, 0]]
    >>> memory = BAM().fit(X, Y)
    >>> memory.recall([0, 1, 1, 0, 0, 0])
    array([1, 0, 1, 0])
    >>> memory.recall_reverse([1, 1, 0, 0])
    array([1, 0, 1, 0, 1, 0])
    """

    rule: str = "pseudoinverse"
    _: KW_ONLY
    ridge: float | str = "auto"
    max_steps: int = 100
    threshold: float | None = None
    n_jobs: int | None = None

    _state_type = BAMState
    _traits = ModelTraits(answer="recall", takes_bits=True, learns_in_epochs=False, keeps_rows=True)
    _takes_targets = "always"
    _params = {
        "rule": params.one_of("pseudoinverse", "hebb"),
        "ridge": params.AUTO | params.number(0),
    }

    patterns_ = Exposed[Array]()
    targets_ = Exposed[Array]()

    @fitted_property
    def weights_(self) -> Array:
        """W, from X to y."""
        return self._state.completed().weights

    @fitted_property
    def reverse_weights_(self) -> Array:
        """V, from y to X."""
        return self._state.completed().reverse_weights

    @fitted_property
    def bias_(self) -> Array:
        """b, of the y layer."""
        return self._state.completed().bias

    @fitted_property
    def reverse_bias_(self) -> Array:
        """c, of the X layer."""
        return self._state.completed().reverse_bias

    @rowwise
    def recall_reverse(self, cues: ArrayLike, *, return_info: bool = False) -> Any:
        """Like `recall`, from cues for y to the patterns of X.

        Returns
        -------
        patterns : array with a row for each cue, or the one pattern
        info : RecallInfo
            With ``return_info``.
        """
        return self._recall(*self._read_target_cues(cues), return_info, reverse=True)

    def energy(
        self, X: ArrayLike, y: ArrayLike | None = None, *, Y: ArrayLike | None = None
    ) -> Any:
        """Compute the energy of each pair of rows. Unknown elements add nothing to it.

        Returns
        -------
        array of shape (pairs,), or a float for a single pair
        """
        if (y := either(y=y, Y=Y)) is None:
            raise ValueError("The energy is that of a pair, so it needs both X and y.")
        (near, is_single), (far, _) = self._read_cues(X), self._read_target_cues(y)
        check_same_length(near.values, far.values, "y")
        state = self._state.completed()

        def energy(rows: slice) -> Array:
            return _energy(state, near.take(rows).spins(), far.take(rows).spins())

        energies = map_cues(energy, len(near.values), self._cue_cost(), self._ops)
        return energies[0] if is_single else energies

    def _read_target_cues(self, cues: Any) -> tuple[Cues, bool]:
        domain, _, state = self._require_fitted()
        self._check_params()
        if state.targets is not None and state.targets.ndim == 1:
            cues, is_single = np.reshape(cues, (-1, 1)), np.ndim(cues) == 0
        else:
            cues, is_single = as_matrix(cues)
        values = check_matrix(cues, "The cue for y", state.answers.shape[1])
        was_thresholded = state.answers.dtype == bool
        threshold = _patterns.target_threshold(values, self.threshold) if was_thresholded else None
        return Cues.of(values, domain.target_alphabet, threshold), is_single

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return {"ridge": "rule='pseudoinverse'"} if self.rule == "hebb" else {}

    def _read(self, data: Data, domain: Domain, state: BAMState | None) -> Rows:
        X = _patterns.read_patterns(data.X, domain, state, self.threshold, takes_reals=False)
        Y = _patterns.read_targets(X, data.y, domain, state, self.threshold, takes_reals=False)
        return Rows(X, Y)

    def _start(self, rows: Rows, run: Run) -> BAMState:
        empty, unset = _patterns.empty_memory(rows), np.zeros(0)
        return BAMState(
            **vars(empty), weights=unset, reverse_weights=unset, bias=unset, reverse_bias=unset
        )

    def _train(self, state: BAMState, rows: Rows, run: Run) -> None:
        if self.rule == "hebb":
            rule = functools.partial(hebb_rule, ops=run.ops)
        else:
            rule = functools.partial(pseudoinverse_rule, ridge=self.ridge, ops=run.ops)
        _patterns.store(state, rows, run, Update(_patterns.keep_steps, finish=rule))

    def _start_recall(self, cues: Cues, *, reverse: bool = False) -> Recall:
        domain, _, state = self._require_fitted()
        return RoundTrips(state.completed(), domain, cues, self.max_steps, reverse)

    def _cue_cost(self) -> CueCost:
        weights = self._state.completed().weights
        return CueCost(weights.size + 32 * sum(weights.shape), together=96)

    def _probe(self) -> Probe:
        return probe_patterns(self._state, self._domain, self._settle)
