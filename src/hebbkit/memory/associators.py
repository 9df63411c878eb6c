"""One-layer memories that answer in a single pass."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.traits import ModelTraits
from hebbkit._data import Blocks
from hebbkit._data import alphabet as alphabets
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops import SERIAL, Ops
from hebbkit._ops.outer_products import outer_product_sum
from hebbkit._ops.recall import CueCost
from hebbkit._schema import params
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import derived
from hebbkit._train.steps import Notes, Steps, Update
from hebbkit.memory import _patterns
from hebbkit.memory._base import Memory, probe_patterns
from hebbkit.memory._least_squares import LeastSquares, fill_gaps, singular_axes, solve_independent
from hebbkit.memory._patterns import PairCoding, PatternState, equivalent_rows, spins_of
from hebbkit.memory._recall import Cues, Recall, SingleStep
from hebbkit.memory.diagnosis import Probe

_RULES = params.one_of("pseudoinverse", "hebb", "delta", "willshaw")
# A field this far below the largest in its row is rounding, and counts as zero.
_DEAD_ZONE = 1e-11


class AssociatorState(PatternState):
    """The weights' transpose is ``encoder``, or its product with a thin ``decoder``."""

    rule: Annotated[str, _RULES]
    encoder: Annotated[Array, Tensor("float64", "features rank")]
    decoder: Annotated[Array | None, Tensor("float64", "rank answers", optional=True)]
    bias: Annotated[Array, Tensor("float64", "answers")]

    @derived
    def basis(self) -> Array:
        """A few rows with the same span and spread as the patterns, if those are real."""
        X, _, _ = equivalent_rows(self, PairCoding(np.asarray, np.asarray))
        *_, sizes, axes = singular_axes(X, SERIAL)
        return sizes[:, None] * axes

    def snapshot(self) -> dict[str, Any]:
        return {"weights": form_weights(self, SERIAL), "bias": self.bias}

    def check(self, domain: Domain) -> None:
        self.check_patterns(domain, takes_reals=True, takes_summary=True)
        last = self.encoder if self.decoder is None else self.decoder
        if not last.shape[1] == len(self.bias) == self.answers.shape[1]:
            raise ValueError("The weights and the stored patterns differ in width.")


class Fitting(NamedTuple):
    """The settings of the two least-squares rules."""

    ridge: float
    learning_rate: float | str
    n_epochs: int | None


def solve(state: AssociatorState, domain: Domain, fitting: Fitting, ops: Ops) -> None:
    """Work out the weights from the stored pairs, as ``W = B'A``.

    Hebb's rule is ``W = Y'X``. Willshaw's is ``W = min(Y'X, 1)``, in bits and not in spins.
    """
    X, Y, ones = equivalent_rows(state, _coding(state.rule, domain))
    if state.rule in ("hebb", "willshaw"):
        A, B, state.bias = X, Y, np.zeros(Y.shape[1])
    else:
        A, B, state.bias = _least_squares(state, domain, (X, Y, ones), fitting, ops)
    is_two_valued = "real" not in (domain.alphabet, domain.target_alphabet)
    (rank, n_inputs), n_outputs = A.shape, B.shape[1]
    if state.rule == "willshaw":
        state.encoder, state.decoder = np.minimum(np.rint(outer_product_sum(A, B, ops)), 1), None
    elif state.rule == "hebb" and is_two_valued and ones is not None:
        # A summary's sums are whole numbers only after rounding.
        state.encoder, state.decoder = np.rint(outer_product_sum(A, B, ops)), None
    elif rank * (n_inputs + n_outputs) < n_inputs * n_outputs:
        state.encoder = np.array(A.T, np.float64, order="C")
        state.decoder = np.array(B, np.float64, order="C")
    else:
        state.encoder, state.decoder = outer_product_sum(A, B, ops), None


def _least_squares(
    state: AssociatorState,
    domain: Domain,
    rows: tuple[Array, Array, Array | None],
    fitting: Fitting,
    ops: Ops,
) -> tuple[Array, Array, Array]:
    """Return A, B and the bias: of ``W = Y' (X X' + ridge I)^+ X``, or of the delta rule."""
    (X, Y, ones), is_delta = rows, state.rule == "delta"
    if not is_delta and (mixes := solve_independent(X, Y, fitting.ridge, ops)) is not None:
        return X, mixes, np.zeros(Y.shape[1])
    # A map that is linear in 0 and 1 is affine in the spins that they are stored as.
    is_recoded = domain.alphabet == "binary" and state.targets is not None
    may_shift = is_recoded and not (is_delta and fitting.n_epochs)
    if state.patterns.dtype == np.float32:
        # Its rounding, not that of a summary, says which axes are noise.
        X = X.astype(np.float32, copy=False)
    maps = LeastSquares(X, Y, may_shift=may_shift, ops=ops, ones=ones)
    if is_delta:
        return maps.solve(delta_gains(maps.sizes, fitting.learning_rate, fitting.n_epochs))
    return maps.solve(maps.ridge_gains(fitting.ridge))


def delta_gains(sizes: Array, learning_rate: float | str, n_epochs: int | None) -> Array:
    """Sum the epochs of ``W += rate * (Y' - W X') X`` along each singular axis of X.

    Along an axis of size s, an epoch leaves ``1 - rate * s**2`` of the error.
    """
    if not sizes.size or (learning_rate == "auto" and not n_epochs):
        return 1 / sizes
    powers = sizes**2
    rate = 1 / powers[0] if learning_rate == "auto" else float(learning_rate)
    if rate * powers[0] >= 2:
        raise ValueError(
            f"learning_rate={rate:g} diverges: on these patterns it must be below "
            f"{2 / powers[0]:.4g}, which is 2 over the largest eigenvalue of X'X."
        )
    remaining = (1 - rate * powers) ** n_epochs if n_epochs else 0
    return (1 - remaining) / sizes


def delta_epochs(domain: Domain, fitting: Fitting, ops: Ops) -> Update[AssociatorState]:
    """Return an update whose steps only count the epochs, which `delta_gains` sums at the end."""

    def count(state: AssociatorState, steps: Steps) -> Notes:
        nonlocal fitting
        if not steps.start:
            _patterns.keep(state, steps.rows.X, steps.rows.y)
        fitting = fitting._replace(n_epochs=steps.stop)
        return {"epoch": steps.stop}

    return Update(count, batch_size=None, finish=lambda state: solve(state, domain, fitting, ops))


def _bits_of(patterns: Array) -> Array:
    return (patterns > 0).view(np.int8)


def _coding(rule: str, domain: Domain) -> PairCoding:
    two_valued = _bits_of if rule == "willshaw" else spins_of
    sides = domain.alphabet, domain.target_alphabet
    return PairCoding(*(np.asarray if alphabet == "real" else two_valued for alphabet in sides))


def form_weights(state: AssociatorState, ops: Ops) -> Array:
    """Return W whole."""
    if state.decoder is None:
        return state.encoder.T.copy()
    return outer_product_sum(state.decoder, state.encoder.T, ops)


class OnePass(SingleStep):
    """``y = f(W x + b)``."""

    def __init__(self, state: AssociatorState, domain: Domain, cues: Cues) -> None:
        super().__init__(cues)
        self.memory, self.domain = state, domain
        if domain.alphabet == "real":
            self.inputs = cues.floats()
            if np.isnan(self.inputs).any():
                self.inputs = fill_gaps(self.inputs, state.basis)
        else:
            spins = cues.spins()
            self.inputs = (spins > 0 if state.rule == "willshaw" else spins).astype(np.float64)
        self.fields = self.inputs @ state.encoder
        if state.decoder is not None:
            self.fields = self.fields @ state.decoder
        if np.count_nonzero(state.bias):
            self.fields += state.bias
        self.outputs = self.inputs if state.targets is None else np.zeros(self.fields.shape)

    def answer(self) -> None:
        if self.memory.answer_alphabet(self.domain) == "real":
            self.outputs = self.fields
        elif self.memory.rule == "willshaw":
            self.outputs = self.fields >= np.maximum(self.fields.max(axis=1, keepdims=True), 1)
        else:
            zone = _DEAD_ZONE * np.abs(self.fields).max(axis=1, keepdims=True)
            is_on = np.where(self.outputs > 0, self.fields >= -zone, self.fields > zone)
            self.outputs = spins_of(is_on)

    def output(self) -> Array:
        return _patterns.as_stored(self.outputs, self.cues, self.memory, self.domain)

    def energy(self) -> Array:
        return -np.einsum("ij,ij->i", self.fields, self.outputs)


@dataclass(eq=False, repr=False)
class _Associator(Memory[AssociatorState]):
    rule: str = "pseudoinverse"
    _: KW_ONLY
    ridge: float = 0.0
    learning_rate: float | str = "auto"
    n_epochs: int | None = None
    alphabet: str = "auto"
    threshold: float | None = None
    n_jobs: int | None = None

    _state_type = AssociatorState
    _params = {
        "rule": _RULES,
        "ridge": params.number(0),
        "learning_rate": params.AUTO | params.number(above=0),
        "n_epochs": params.integer(1) | params.NONE,
    }

    patterns_ = Exposed[Array]()

    @fitted_property
    def weights_(self) -> Array:
        """The weights, of shape (outputs, features). They are formed when you ask for them."""
        return form_weights(self._state.completed(), self._ops)

    @fitted_property
    def bias_(self) -> Array:
        """The bias, of shape (outputs,)."""
        return self._state.completed().bias

    @property
    def _traits(self) -> ModelTraits:  # type: ignore[override]
        return ModelTraits(
            answer="recall", takes_bits=self.rule == "willshaw", learns_in_epochs=False
        )

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        rules = {"ridge": "pseudoinverse", "learning_rate": "delta"}
        return {name: f"rule={rule!r}" for name, rule in rules.items() if rule != self.rule}

    def _check_traceable(self) -> None:
        if self.rule == "delta" and self.n_epochs is None:
            raise ValueError(
                "Without n_epochs the delta rule goes straight to its steady state, so there are "
                "no steps to trace. Set n_epochs."
            )

    def _read(self, data: Data, domain: Domain, state: AssociatorState | None) -> Rows:
        if state is None and self.alphabet == "real":
            domain.alphabet = domain.target_alphabet = "real"
        X = _patterns.read_patterns(data.X, domain, state, self.threshold, takes_reals=True)
        if self._takes_targets == "never":
            return Rows(X)
        return Rows(X, _patterns.read_targets(X, data.y, domain, state, takes_reals=True))

    def _survey(self, blocks: Blocks, domain: Domain) -> None:
        widen = functools.partial(alphabets.of_blocks, blocks, allow_real=True)
        domain.alphabet = widen(domain.alphabet, self.threshold)
        if self._takes_targets == "always":
            domain.target_alphabet = widen(domain.target_alphabet, None, part=1)

    def _start(self, rows: Rows, run: Run) -> AssociatorState:
        empty, unset = _patterns.empty_memory(rows), np.zeros(0)
        return AssociatorState(
            **vars(empty), rule=self.rule, encoder=unset, decoder=None, bias=unset
        )

    def _train(self, state: AssociatorState, rows: Rows, run: Run) -> None:
        domain, coding = run.domain, _coding(self.rule, run.domain)
        if state.summary is not None:
            # A summary cannot be coded anew.
            params.require_same("rule", self.rule, state.rule)
            if coding != _coding(self.rule, self._domain):
                raise ValueError(
                    "The patterns so far were two-valued, and these are not. Call fit."
                )
        if self.rule == "willshaw" and "real" in (domain.alphabet, state.answer_alphabet(domain)):
            raise ValueError(
                "rule='willshaw' stores two-valued patterns only. Use 0 and 1, or set threshold=."
            )
        state.rule, fitting = self.rule, Fitting(self.ridge, self.learning_rate, self.n_epochs)
        if self.rule == "delta" and self.n_epochs:
            update, n_steps = delta_epochs(domain, fitting, run.ops), self.n_epochs
        else:
            finish = functools.partial(solve, domain=domain, fitting=fitting, ops=run.ops)
            update, n_steps = Update(_patterns.keep_steps, finish=finish), None
        _patterns.store(state, rows, run, update, coding, n_steps)

    def _import_state(self, saved: Mapping[str, Any]) -> None:
        has_targets = saved.get("targets_") is not None
        if has_targets != (self._takes_targets == "always"):
            raise ValueError("targets_ does not go with this memory.")
        super()._import_state(saved)

    def _start_recall(self, cues: Cues) -> Recall:
        domain, _, state = self._require_fitted()
        return OnePass(state.completed(), domain, cues)

    def _cue_cost(self) -> CueCost:
        state = self._state.completed()
        width = self.n_features_in_ + len(state.bias)
        return CueCost((state.encoder.shape[1] + 32) * width, together=96 if width < 16384 else 8)

    def _probe(self) -> Probe:
        return probe_patterns(self._state, self._domain, self._settle)


class HeteroAssociator(_Associator):
    r"""Maps each stored pattern to its target in one pass: :math:`y = f(W x + b)`.

    Each side may be two-valued or real. Two-valued patterns are stored as -1 and +1 and f is the
    sign, with a zero field counting as off; for real targets f is the identity. The gaps of a real
    cue are filled by least squares. The energy that recall reports is :math:`-y^T (W x + b)`.

    Parameters
    ----------
    rule : {"pseudoinverse", "hebb", "delta", "willshaw"}
        The default is the least-squares map, exact for linearly independent patterns. "hebb" is
        :math:`\sum y x^T`, exact for orthonormal ones. "delta" starts at zero and repeats
        :math:`\Delta W = \eta \sum (y - W x) x^T`. "willshaw" sets a weight to 1 if its two ends
        were ever on together, and fires the units with the highest sum; it suits sparse patterns.
    ridge : float
        Added to the pseudo-inverse's Gram matrix, to trade exactness for tolerance of noise.
    learning_rate : "auto" or float
        The delta rule's :math:`\eta`. "auto" is half the stability bound.
    n_epochs : int, optional
        Passes of the delta rule, which are summed in closed form. By default it runs to its steady
        state, where it equals the pseudo-inverse.
    alphabet : {"auto", "real"}
        "real" takes patterns as plain numbers even if they happen to be two-valued.
    threshold : float, optional
        Reads any numbers in X as bits, on where they exceed it.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    weights_ : array of shape (outputs, features)
    bias_ : array of shape (outputs,)
        Zero, unless least squares needs it to undo the storing of 0 and 1 as -1 and +1.
    patterns_, targets_ : the stored pairs

    References
    ----------
    Kohonen (1972). Correlation matrix memories. *IEEE Trans. Computers* C-21, 353-359.

    Kohonen and Ruohonen (1973). Representation of associated data by matrix operators. *IEEE Trans.
    Computers* C-22, 701-702.

    Willshaw, Buneman and Longuet-Higgins (1969). Non-holographic associative memory. *Nature* 222,
    960-962.

    Examples
    --------
    >>> X = [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 1]]
    >>> memory = HeteroAssociator("hebb").fit(X, [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> memory.recall([0, 1, 0, 0])
    array([1, 0])
    """

    _takes_targets = "always"

    targets_ = Exposed[Array]()


class AutoAssociator(_Associator):
    """Maps each stored pattern to itself in one pass, which cleans up noise and fills gaps.

    It is a `HeteroAssociator` whose targets are its patterns, and takes the same parameters. The
    weights keep their diagonal, and a unit with a zero field keeps the cue's value.

    References
    ----------
    Kohonen (1972). Correlation matrix memories. *IEEE Trans. Computers* C-21, 353-359.

    Kohonen and Ruohonen (1973). Representation of associated data by matrix operators. *IEEE Trans.
    Computers* C-22, 701-702.

    Examples
    --------
    >>> memory = AutoAssociator().fit([[1.0, 2.0, 3.0, 4.0], [2.0, 0.5, 1.0, 0.5]])
    >>> memory.recall([1.0, 2.0, float("nan"), 4.0]).round(6)
    array([1., 2., 3., 4.])
    """
