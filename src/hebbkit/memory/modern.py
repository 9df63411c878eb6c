"""Dense associative memory, the modern Hopfield network."""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._data.checks import as_floats
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine import spins
from hebbkit._engine.arrays import Array, read_only
from hebbkit._ops import Ops
from hebbkit._ops.attention import Attention, RealPatterns, SpinPatterns, attend
from hebbkit._ops.recall import CueCost
from hebbkit._schema import params
from hebbkit._train.loop import Run
from hebbkit._train.state import derived
from hebbkit._train.steps import Update
from hebbkit.memory import _patterns
from hebbkit.memory._base import Memory, probe_patterns
from hebbkit.memory._patterns import PatternState, spins_of
from hebbkit.memory._recall import Cues, Recall, converged_where
from hebbkit.memory.diagnosis import Probe

_METRICS = params.one_of("euclidean", "dot")
# Under "auto", each of the closest two patterns gives the other a weight of e to the minus this.
_SEPARATION = 64.0
# A weight of e ** -37 times the greatest is lost in the rounding of float64.
_NEGLIGIBLE = 37.0
_RDIST_OF_ONE_BIT = 2.0
# A mean of spins this close to zero is a tie.
_DEAD_ZONE = 1e-6


class DenseState(PatternState):
    """Patterns, and how sharply they are told apart."""

    beta: Annotated[float, params.number(above=0)]
    degree: Annotated[float, params.number(above=1)]
    #: The S of the polynomial rule.
    scale: Annotated[float, params.number(above=0)]
    metric: Annotated[str, _METRICS]

    @derived
    def keys(self) -> SpinPatterns | RealPatterns:
        """The patterns, laid out for `attend`."""
        if _is_real(self.patterns):
            return RealPatterns(self.patterns, dot=self.metric == "dot")
        return SpinPatterns(spins_of(self.patterns))

    @derived
    def values(self) -> Array:
        """The targets as the floats of which recall takes means."""
        answers = self.answers
        return read_only(answers) if _is_real(answers) else read_only(spins_of(answers), np.float32)

    def snapshot(self) -> dict[str, Any]:
        return {"weights": self.patterns}

    def check(self, domain: Domain) -> None:
        self.check_patterns(domain, takes_reals=True, takes_summary=False)
        if not len(self.patterns) or _is_real(self.patterns) != (domain.alphabet == "real"):
            raise ValueError("patterns_ is empty or of the wrong dtype.")
        if _is_real(self.answers) != (self.answer_alphabet(domain) == "real"):
            raise ValueError("targets_ is of the wrong dtype.")


def _is_real(stored: Array) -> bool:
    return stored.dtype.kind in "fu"


class Softmax(NamedTuple):
    """Weights of ``exp(-beta * rdist)``, where rdist is half the squared distance."""

    beta: float

    def cutoff(self, least: Array) -> Array:
        """Return the rdist beyond which a weight is negligible beside that at ``least``."""
        return least + _NEGLIGIBLE / self.beta

    def weights(self, rdists: Array, least: Array) -> Array:
        """Return weights relative to that at ``least``."""
        logs = least - rdists
        logs *= self.beta
        # The floor keeps float32 clear of subnormal numbers, which are slow.
        return np.exp(np.maximum(logs, -2 * _NEGLIGIBLE, out=logs), out=logs)

    def energy(self, attention: Attention) -> Array:
        """Return minus the log-sum-exp."""
        return attention.least - np.log(attention.total(attention.weights)) / self.beta


class Polynomial(NamedTuple):
    """Weights of ``max(0, 1 - rdist / scale) ** (degree - 1)``."""

    degree: float
    scale: float

    @property
    def beta(self) -> float:
        """The slope of the log weight at a pattern."""
        return (self.degree - 1) / self.scale

    def _similarity(self, rdists: Array) -> Array:
        return np.maximum(1 - rdists / self.scale, 0)

    def cutoff(self, least: Array) -> Array:
        """Return the rdist beyond which a weight is negligible beside that at ``least``."""
        least_similar = self._similarity(least) * np.exp(-_NEGLIGIBLE / (self.degree - 1))
        return np.maximum(least, self.scale * (1 - least_similar))

    def weights(self, rdists: Array, least: Array) -> Array:
        """Return weights relative to that at ``least``. Out of range, only the nearest counts."""
        best = np.maximum(self._similarity(least), np.finfo(rdists.dtype).tiny)
        weights = np.minimum(self._similarity(rdists) / best, 1) ** (self.degree - 1)
        return np.maximum(weights, rdists == least)

    def energy(self, attention: Attention) -> Array:
        """Return minus the sum of the similarities to the power of the degree."""
        similarities = self._similarity(attention.rdists).astype(np.float64)
        return -attention.total(similarities**self.degree)


def retrieve(
    queries: Array, keys: SpinPatterns | RealPatterns, separation: Softmax | Polynomial
) -> tuple[Array, Attention]:
    """Take one step: return ``sum(p * key) / sum(p)`` for each query, and its weights p."""
    attention = attend(keys, separation, queries)
    return attention.mean(keys.rows), attention


def set_sharpness(
    state: DenseState, beta: float | str, degree: float | str, metric: str, ops: Ops
) -> None:
    """Resolve "auto" to values that keep the closest two patterns apart."""
    closest, scale, is_too_fine = _RDIST_OF_ONE_BIT, float(state.patterns.shape[1]), False
    if _is_real(state.patterns):
        patterns = RealPatterns(state.patterns, dot=False)
        scale, is_too_fine = patterns.squared_radius or 1.0, patterns.is_too_fine
        closest = patterns.smallest_rdist(ops) or scale
    sharp = _SEPARATION / closest
    if sharp == np.inf or is_too_fine:
        raise ValueError("The patterns differ by too little to compute with. Rescale them.")
    state.metric, state.scale = metric, scale
    state.beta = sharp if beta == "auto" else float(beta)
    state.degree = 1 + sharp * scale if degree == "auto" else float(degree)


class Retrieval(Recall):
    """Repeats `retrieve` until the states stop moving. Spins take the sign of each result."""

    def __init__(
        self, state: DenseState, domain: Domain, cues: Cues, rule: str, max_steps: int, tol: float
    ) -> None:
        super().__init__(cues, max_steps)
        self.memory, self.domain, self.tol = state, domain, tol
        self.is_real = domain.alphabet == "real"
        self.states = cues.floats().copy() if self.is_real else cues.spins()
        if self.is_real and cues.float_dtype != state.keys.dtype:
            # Screening works in the patterns' precision, which the cues must not overflow.
            dtype, row = state.keys.dtype, cues.first_row
            as_floats(self.states, "The cue", dtype=dtype, allow_nan=True, first_row=row)
        self.separation = (
            Softmax(state.beta) if rule == "softmax" else Polynomial(state.degree, state.scale)
        )
        self.is_settled = np.zeros(len(self.states), bool)
        self.values = None
        if state.targets is not None:
            self.values = np.zeros((len(self.states), state.values.shape[1]))

    def step(self, active: Array, step: int) -> Array:
        is_at_rest = self.is_settled[active]
        if not is_at_rest.all():
            is_at_rest[~is_at_rest] = self._move(active[~is_at_rest], step)
        return converged_where(is_at_rest)

    def _move(self, active: Array, step: int) -> Array:
        memory, old = self.memory, self.states[active]
        new, attention = retrieve(old, memory.keys, self.separation)
        if memory.metric == "euclidean":
            self.is_settled[active] = attention.ends_alone(self.separation.cutoff(np.zeros(1)))
        if self.values is not None:
            self.values[active] = attention.mean(memory.values)
        if self.is_real:
            tolerance = self.tol * np.sqrt(memory.scale / old.shape[1])
            old -= new
            is_at_rest = np.abs(old, out=old).max(axis=1) <= tolerance
        else:
            new = spins.update_together(new, old, active, spins.Acceptance(step, _DEAD_ZONE))
            is_at_rest = (new == old).all(axis=1) & new.all(axis=1)
        self.states[active] = new
        return np.asarray(is_at_rest)

    def output(self) -> Array:
        outputs = self.states if self.values is None else self.values
        return _patterns.as_stored(outputs, self.cues, self.memory, self.domain)

    def energy(self) -> Array:
        return self.separation.energy(attend(self.memory.keys, self.separation, self.states))


@dataclass(eq=False, repr=False)
class ModernHopfield(Memory[DenseState]):
    r"""A memory of very many patterns, which moves a cue to their mean, weighted by closeness.

    .. math:: x \leftarrow \frac{\sum_\mu p_\mu \xi_\mu}{\sum_\mu p_\mu}, \qquad
              g_\mu = \tfrac12 \lVert x - \xi_\mu \rVert^2

    Two-valued patterns are stored as -1 and +1, and the state takes the sign of that mean. With
    ``fit(X, y)``, the answer is the mean of the rows of y under the last step's weights. The energy
    never rises. Recall works in blocks of cues, so its memory does not grow with their number.

    Parameters
    ----------
    rule : {"softmax", "polynomial"}
        :math:`p = e^{-\beta g}` with :math:`E = -\frac1\beta \ln \sum p` (Ramsauer et al., 2021),
        or :math:`p = m^{n - 1}` with :math:`E = -\sum m^n` (Krotov and Hopfield, 2016). Here
        :math:`m = \max(0, 1 - g / S)`, which for spins is the overlap: S is their number. For real
        patterns S is the largest squared distance of one from their mean.
    beta, degree : "auto" or float
        :math:`\beta` and n. "auto" is sharp enough to keep the closest patterns apart. Lower values
        blend similar patterns into prototypes.
    metric : {"euclidean", "dot"}
        "dot" weighs real patterns by :math:`e^{\beta x \cdot \xi}`, as attention does, so that a
        long pattern can capture every cue. For two-valued patterns both are the same.
    max_steps : int
        The most steps for a cue. One step is attention.
    tol : float
        Real recall ends when no element moves by more than this share of the patterns' deviation.
    alphabet : {"auto", "real"}
        "real" takes patterns as plain numbers even if they happen to be two-valued.
    threshold : float, optional
        Reads any numbers in X as bits, on where they exceed it.
    n_jobs : int, optional
        Threads. By default, all cores.

    Attributes
    ----------
    beta_, degree_ : float
    patterns_, targets_ : the stored patterns, and their values or None

    References
    ----------
    Krotov and Hopfield (2016). Dense associative memory for pattern recognition. *Advances in
    Neural Information Processing Systems* 29, 1172-1180.

    Ramsauer et al. (2021). Hopfield networks is all you need. *Proc. ICLR*.

    Examples
    --------
    >>> ModernHopfield().fit([[1.0, 0.0], [3.0, 3.0]]).recall([1.2, 0.3])
    array([1., 0.])
    """

    rule: str = "softmax"
    _: KW_ONLY
    beta: float | str = "auto"
    degree: float | str = "auto"
    metric: str = "euclidean"
    max_steps: int = 100
    tol: float = 1e-5
    alphabet: str = "auto"
    threshold: float | None = None
    n_jobs: int | None = None

    _state_type = DenseState
    _traits = ModelTraits(
        weights="examples",
        answer="recall",
        may_take_targets=True,
        learns_in_epochs=False,
        keeps_rows=True,
    )
    _takes_targets = "optional"
    _params = {
        "rule": params.one_of("softmax", "polynomial"),
        "beta": params.AUTO | params.number(above=0),
        "degree": params.AUTO | params.number(above=1),
        "metric": _METRICS,
        "tol": params.number(0),
    }

    patterns_ = Exposed[Array]()
    targets_ = Exposed[Array | None]()

    @fitted_property
    def beta_(self) -> float:
        """The sharpness of the softmax rule."""
        return self._state.completed().beta

    @fitted_property
    def degree_(self) -> float:
        """The degree of the polynomial rule."""
        return self._state.completed().degree

    @rowwise
    def energy(self, X: ArrayLike) -> Any:
        """Compute the energy of each row, over its known elements.

        Returns
        -------
        array of shape (rows,), or a float for a single row
        """
        cues, is_single = self._read_cues(X)
        energies = self._map_cues(lambda block: self._start_recall(block).energy(), cues)
        return energies[0] if is_single else energies

    def _check_params(self) -> None:
        super()._check_params()
        if self.rule == "polynomial" and self.metric == "dot":
            raise ValueError("metric='dot' goes with rule='softmax' only.")

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        if self.rule == "softmax":
            return {"degree": "rule='polynomial'"}
        return {"beta": "rule='softmax'"}

    def _read(self, data: Data, domain: Domain, state: DenseState | None) -> Rows:
        if state is None and self.alphabet == "real":
            domain.alphabet = domain.target_alphabet = "real"
        X = _patterns.read_patterns(data.X, domain, state, self.threshold, takes_reals=True)
        if data.y is None and (state is None or state.targets is None):
            return Rows(X)
        return Rows(X, _patterns.read_targets(X, data.y, domain, state, takes_reals=True))

    def _start(self, rows: Rows, run: Run) -> DenseState:
        empty = _patterns.empty_memory(rows)
        return DenseState(**vars(empty), beta=1.0, degree=2.0, scale=1.0, metric=self.metric)

    def _train(self, state: DenseState, rows: Rows, run: Run) -> None:
        finish = functools.partial(
            set_sharpness, beta=self.beta, degree=self.degree, metric=self.metric, ops=run.ops
        )
        _patterns.store(state, rows, run, Update(_patterns.keep_steps, finish=finish))

    def _start_recall(self, cues: Cues) -> Recall:
        domain, _, state = self._require_fitted()
        return Retrieval(state.completed(), domain, cues, self.rule, self.max_steps, self.tol)

    def _cue_cost(self) -> CueCost:
        n_patterns, n_features = self._state.completed().keys.rows.shape
        # Each cue needs room for its state, and for a distance to every pattern.
        most = max(1, (1 << 23) // (n_patterns + n_features))
        is_long_product = self.alphabet_ == "real" and n_patterns > 512
        together = min(most, 192 if is_long_product else 24)
        return CueCost(16 * (n_patterns + 4 * n_features), together)

    def _probe(self) -> Probe:
        return probe_patterns(self._state, self._domain, self._settle)
