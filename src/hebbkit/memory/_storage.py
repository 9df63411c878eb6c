"""How the discrete and the graded Hopfield networks turn patterns into symmetric weights."""

from __future__ import annotations

import functools
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.traits import ModelTraits
from hebbkit._data import Blocks
from hebbkit._data import alphabet as alphabets
from hebbkit._data.checks import as_floats, one_or_each
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.couplings import Couplings
from hebbkit._engine.random import permutation
from hebbkit._ops import SERIAL, Ops, serial_blas
from hebbkit._ops.hopfield import store_storkey, widen_margins
from hebbkit._ops.outer_products import outer_product_sum
from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit.memory import _patterns
from hebbkit.memory._base import Memory
from hebbkit.memory._least_squares import resolve_ridge
from hebbkit.memory._patterns import PatternState, equivalent_rows, spins_of

_RULES = params.one_of("pseudoinverse", "hebb", "storkey", "perceptron")
# These depend on the patterns through sums of products only, so a summary will do.
_LINEAR_RULES = ("pseudoinverse", "hebb")
_MARGIN_TOLERANCE = 0.1
# A ridge below this fraction of the Gram matrix's trace drowns in its rounding.
_LEAST_RIDGE = 1e-10


class HopfieldState(PatternState):
    """The weights as a thin ``factor``, as a whole ``matrix``, or for Hebb as the patterns."""

    rule: Annotated[str, _RULES]
    factor: Annotated[Array | None, Tensor("float64", "features rank", optional=True)]
    matrix: Annotated[
        Array | None, Tensor("float", "features features", optional=True, in_place=True)
    ]
    bias: Annotated[Array, Tensor("float64", "features")]
    #: See `couplings_of`.
    couplings: Couplings | None = None

    def snapshot(self) -> dict[str, Any]:
        return {"weights": form_weights(self, SERIAL), "bias": self.bias}

    def check(self, domain: Domain) -> None:
        if self.targets is not None:
            raise ValueError("targets_ is not part of this model.")
        self.check_patterns(domain, takes_reals=False, takes_summary=self.rule in _LINEAR_RULES)
        is_filled = len(self.patterns) > 0 or self.summary is not None
        if (self.factor is not None) != (is_filled and self.rule == "pseudoinverse"):
            raise ValueError(f"factor_ does not go with the rule {self.rule!r}.")
        needs_matrix = self.rule == "storkey" or (is_filled and self.rule == "perceptron")
        if (self.matrix is not None) != needs_matrix:
            raise ValueError(f"matrix_ does not go with the rule {self.rule!r}.")
        if self.matrix is not None and self.matrix.diagonal().any():
            raise ValueError("matrix_ has a diagonal that is not zero.")


# The four rules. X has a pattern of N spins in each row, and W always has a zero diagonal.


def hebb_rule(X: Array, ops: Ops) -> Array:
    """``W = X'X / N``. Return N W, whose whole numbers are summed exactly."""
    counts = np.rint(outer_product_sum(X, X, ops)).astype(np.int64)
    np.fill_diagonal(counts, 0)
    return counts


def pseudoinverse_rule(X: Array, ridge: float, ops: Ops) -> Array:
    """``W = X' (X X' + ridge I)^+ X``. Return an F with ``W = F F'``, no wider than X's rank."""
    is_wide = len(X) <= X.shape[1]
    tall = X.T if is_wide else X
    gram = outer_product_sum(tall, tall, ops)
    if is_wide and ridge > _LEAST_RIDGE * X.size:
        lower = np.linalg.cholesky(gram + ridge * np.eye(len(gram)))
        return np.ascontiguousarray(scipy.linalg.solve_triangular(lower, X, lower=True).T)
    powers, axes = np.linalg.eigh(gram)
    is_spanned = powers > powers[-1] * len(gram) * np.finfo(np.float64).eps
    powers, axes = powers[is_spanned], axes[:, is_spanned]
    if is_wide:
        return ops.product(X.T.astype(np.float64), axes / np.sqrt(powers + ridge))
    return np.ascontiguousarray(axes * np.sqrt(powers / (powers + ridge)))


def storkey_rule(W: Array, X: Array) -> None:
    """For each pattern x in turn, ``w_ij += (x_i x_j - x_i h_ji - h_ij x_j) / N``, in place.

    ``h_ij`` is the field on unit i from all units but i and j.
    """
    store_storkey(W, X)


def perceptron_rule(X: Array, n_epochs: int) -> Array:
    """Return the smallest symmetric W with ``x_i (W x)_i >= 1`` for every unit of every pattern.

    This is the AdaTron. Each pattern and unit has a multiplier a, which a visit changes by
    ``d_i = max(0.9 * (1 - x_i (W x)_i) / N, -a_i)``; then ``w_ij += (d_i + d_j) x_i x_j``.
    """
    X = X.astype(np.float32)
    W, multipliers = _zero_weights(X.shape[1], np.float32), np.zeros_like(X)
    for epoch in range(n_epochs):
        # In one fixed order, correlated patterns take many times as long.
        if widen_margins(W, X, multipliers, permutation(len(X), 0, epoch)) < _MARGIN_TOLERANCE:
            return W
    if n_unstable := np.count_nonzero((X * (X @ W) < 0).any(axis=1)):
        warnings.warn(
            f"{n_unstable} patterns are still unstable after {n_epochs} epochs of the perceptron "
            "rule. Raise n_epochs or store fewer; diagnose() lists them.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return W


def _zero_weights(n_units: int, dtype: type = np.float64) -> Array:
    """Allocate square weights, if they and the copies that recall works on fit in memory."""
    require_memory(
        32.0 * n_units**2,
        f"Weights of {n_units:,} x {n_units:,}",
        "The rules 'pseudoinverse' and 'hebb' work without them.",
    )
    return np.zeros((n_units, n_units), dtype)


def store_steps(state: HopfieldState, steps: Steps) -> Notes:
    """Keep one pattern a step. Only Storkey's rule learns from it at once."""
    if state.rule == "storkey" and state.matrix is not None:
        storkey_rule(state.matrix, spins_of(steps.rows.X[steps.start : steps.stop]))
    else:
        # It is out of date, and each further call would copy it.
        state.matrix = None
    return _patterns.keep_steps(state, steps)


def solve(state: HopfieldState, ridge: float | str, margin: float, n_epochs: int, ops: Ops) -> None:
    """Work out the weights of the rules that need all patterns at once."""
    state.couplings = None
    if state.rule == "pseudoinverse":
        X, _, ones = equivalent_rows(state)
        ridge = resolve_ridge(ridge, len(X) if ones is None else round(float(ones @ ones)))
        state.factor = pseudoinverse_rule(X, ridge, ops) if len(X) else None
    elif state.rule == "perceptron":
        X = spins_of(state.patterns)
        state.matrix = np.float32(margin) * perceptron_rule(X, n_epochs) if len(X) else None


def remove_patterns(state: HopfieldState, unwanted: Array) -> None:
    """Remove the latest copy of each row of spins. The weights then need `solve`."""
    places = defaultdict(list)
    for place, pattern in enumerate(spins_of(state.patterns)):
        places[pattern.tobytes()].append(place)
    is_kept = np.ones(len(state.patterns), bool)
    for row, pattern in enumerate(unwanted):
        if not (copies := places[pattern.tobytes()]):
            raise ValueError(f"Row {row} of X is not a stored pattern. Nothing was forgotten.")
        is_kept[copies.pop()] = False
    state.patterns = state.patterns[is_kept]
    if state.rule == "storkey":
        state.matrix = _zero_weights(len(state.bias))
        storkey_rule(state.matrix, spins_of(state.patterns))


def _stored_weights(state: HopfieldState, ops: Ops) -> tuple[Array, bool, float]:
    """Return the ``matrix``, ``factored`` and ``scale`` that `Couplings` takes."""
    if state.factor is not None:
        return state.factor, True, 1.0
    if state.matrix is not None:
        # Training rounds the two halves separately.
        return (state.matrix + state.matrix.T) / 2, False, 1.0
    X, n_units = equivalent_rows(state)[0], len(state.bias)
    if len(X) <= n_units and state.summary is None:
        # Few patterns are themselves a thin factor of Hebb's weights.
        return X.T, True, 1 / n_units
    return hebb_rule(X, ops), False, 1 / n_units


def form_weights(state: HopfieldState, ops: Ops) -> Array:
    """Return W whole."""
    matrix, is_factored, scale = _stored_weights(state, ops)
    if is_factored:
        matrix = np.triu(outer_product_sum(matrix.T, matrix.T, ops), 1)
        matrix += matrix.T
    return np.asarray(scale * matrix, np.float64)


def couplings_of(state: HopfieldState, ops: Ops) -> Couplings:
    """Return the weights as recall takes them. They are kept until the next `solve`."""
    if state.couplings is None:
        with serial_blas:
            matrix, is_factored, scale = _stored_weights(state, ops)
            state.couplings = Couplings(matrix, state.bias, factored=is_factored, scale=scale)
    return state.couplings


class SymmetricMemory(Memory[HopfieldState]):
    """The storage of `Hopfield` and `ContinuousHopfield`, which differ in how they recall."""

    _state_type = HopfieldState
    _params = {
        "rule": _RULES,
        "ridge": params.AUTO | params.number(0),
        "margin": params.number(above=0),
        "n_epochs": params.integer(1),
        "thresholds": params.number() | params.ARRAY | params.NONE,
    }
    _fixed_params = ("rule",)

    rule: str
    ridge: float | str
    margin: float
    n_epochs: int
    thresholds: ArrayLike | None

    patterns_ = Exposed[Array]()
    bias_ = Exposed[Array]()

    @fitted_property
    def weights_(self) -> Array:
        """The symmetric weights, with a zero diagonal. They are formed when you ask for them."""
        with serial_blas:
            return form_weights(self._state.completed(), self._ops)

    def forget(self, X: ArrayLike) -> Self:
        """Remove one stored copy of each row of X, as if it had never been stored."""
        unwanted = self._read_cues(X)[0].spins()
        fitted = self._require_fitted().copy()
        state = fitted.state
        self._require_fixed_params(state)
        with serial_blas:
            remove_patterns(state, unwanted)
            state.bias, state.postponed = self._bias(len(state.bias)), None
            self._solver()(state)
        return self._adopt(fitted)

    @property
    def _traits(self) -> ModelTraits:  # type: ignore[override]
        keeps_rows = self.rule not in _LINEAR_RULES
        return ModelTraits(
            answer="recall", takes_bits=True, learns_in_epochs=False, keeps_rows=keeps_rows
        )

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        rules = {"ridge": "pseudoinverse", "margin": "perceptron"}
        return {name: f"rule={rule!r}" for name, rule in rules.items() if rule != self.rule}

    def _read(self, data: Data, domain: Domain, state: HopfieldState | None) -> Rows:
        X = _patterns.read_patterns(data.X, domain, state, self.threshold, takes_reals=False)
        return Rows(X)

    def _survey(self, blocks: Blocks, domain: Domain) -> None:
        domain.alphabet = alphabets.of_blocks(blocks, domain.alphabet, self.threshold)

    def _start(self, rows: Rows, run: Run) -> HopfieldState:
        return HopfieldState(
            **vars(_patterns.empty_memory(rows)),
            rule=self.rule,
            factor=None,
            matrix=_zero_weights(rows.n_features) if self.rule == "storkey" else None,
            bias=np.zeros(rows.n_features),
        )

    def _train(self, state: HopfieldState, rows: Rows, run: Run) -> None:
        state.bias = self._bias(rows.n_features)
        _patterns.store(state, rows, run, Update(store_steps, finish=self._solver()))
        if state.postponed is None:
            # Hebb's sums are the work of fit, and not of the first recall.
            couplings_of(state, run.ops)

    def _solver(self) -> Callable[[HopfieldState], None]:
        return functools.partial(
            solve, ridge=self.ridge, margin=self.margin, n_epochs=self.n_epochs, ops=self._ops
        )

    def _bias(self, n_units: int) -> Array:
        if self.thresholds is None:
            return np.zeros(n_units)
        thresholds = one_or_each(self.thresholds, "thresholds", n_units)
        return 0.0 - as_floats(thresholds[None], "thresholds")[0]

    @property
    def _couplings(self) -> Couplings:
        state = self._state.completed()
        return state.couplings or couplings_of(state, self._ops)
