"""Dense associative memory, the modern Hopfield network."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._data.checks import as_floats
from hebbkit._core.rowwise import rowwise
from hebbkit._engine import spins
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.threads import block_rows
from hebbkit.memory import _dense
from hebbkit.memory._patterns import PatternMemory, spins_of
from hebbkit.memory._recall import Cues, Recall, converged_where

# "auto" makes the closest two patterns pull on each other by e to the minus this.
_SEPARATION = 64.0
_GAP_OF_ONE_BIT = 2.0
# A mean of spins this close to zero is a tie.
_DEAD_ZONE = 1e-6


class ModernHopfield(PatternMemory):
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

    Examples
    --------
    >>> ModernHopfield().fit([[1.0, 0.0], [3.0, 3.0]]).recall([1.2, 0.3])
    array([1., 0.])
    """

    _params = {
        "rule": params.one_of("softmax", "polynomial"),
        "beta": params.AUTO | params.number(above=0),
        "degree": params.AUTO | params.number(above=1),
        "metric": params.one_of("euclidean", "dot"),
        "tol": params.number(0),
    }
    _state = {
        "beta_": params.number(above=0),
        "degree_": params.number(above=1),
        "scale_": params.number(above=0),
        "metric_": params.one_of("euclidean", "dot"),
    }
    _takes_targets = "optional"
    _takes_reals = True
    _derived = ("beta_", "degree_", "scale_", "metric_")

    def __init__(
        self,
        rule: str = "softmax",
        *,
        beta: float | str = "auto",
        degree: float | str = "auto",
        metric: str = "euclidean",
        max_steps: int = 100,
        tol: float = 1e-5,
        alphabet: str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.rule = rule
        self.beta = beta
        self.degree = degree
        self.metric = metric
        self.max_steps = max_steps
        self.tol = tol
        self.alphabet = alphabet
        self.threshold = threshold
        self.n_jobs = n_jobs

    @rowwise
    def energy(self, X: ArrayLike) -> Any:
        """Return the energy of each row, over its known elements."""
        return self._energies(X, self._check_cues, lambda cues: self._start(cues).energy())

    def _check_params(self) -> None:
        super()._check_params()
        if self.rule == "polynomial" and self.metric == "dot":
            raise ValueError("metric='dot' goes with rule='softmax' only.")

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return (
            {"degree": "rule='polynomial'"}
            if self.rule == "softmax"
            else {"beta": "rule='softmax'"}
        )

    def _finish(self, batch: Rows) -> None:
        self.metric_ = self.metric
        gap, self.scale_ = _GAP_OF_ONE_BIT, float(self.n_features_in_)
        if self.alphabet_ == "real":
            patterns = _dense.RealPatterns(self.patterns_, dot=False)
            self.scale_ = patterns.squared_radius or 1.0
            gap = patterns.smallest_gap(self.n_jobs) or self.scale_
        sharp = _SEPARATION / gap
        if sharp == np.inf or (self.alphabet_ == "real" and patterns.is_too_fine):
            raise ValueError("The patterns differ by too little to compute with. Rescale them.")
        self.beta_ = sharp if self.beta == "auto" else float(self.beta)
        self.degree_ = 1 + sharp * self.scale_ if self.degree == "auto" else float(self.degree)

    def _prepare(self) -> None:
        self._ready: _dense.SpinPatterns | _dense.RealPatterns
        if self.alphabet_ == "real":
            self._ready = _dense.RealPatterns(self.patterns_, dot=self.metric_ == "dot")
        else:
            self._ready = _dense.SpinPatterns(spins_of(self.patterns_))
        if self.targets_ is not None:
            values = self._target_rows()
            is_real = self.target_alphabet_ == "real"
            self._ready_values = (
                read_only(values) if is_real else read_only(spins_of(values), np.float32)
            )

    def _block_size(self) -> int:
        n_patterns, n_features = self.patterns_.shape
        # A block holds a gap for every pattern and a state for every cue.
        most = max(1, (1 << 23) // (n_patterns + n_features))
        is_long_product = self.alphabet_ == "real" and n_patterns > 512
        least = min(most, 192 if is_long_product else 24)
        return block_rows(16 * (n_patterns + 4 * n_features), least=least)

    def _start(self, cues: Cues, **options: Any) -> Recall:
        return _Attending(self, cues, **options)

    def _snapshot(self) -> dict[str, Any]:
        return {"weights": self.patterns_}

    def _check_consistency(self) -> None:
        super()._check_consistency()
        is_real = self.alphabet_ == "real"
        if not len(self.patterns_) or is_real != (self.patterns_.dtype.kind in "fu"):
            raise ValueError("patterns_ is empty or of the wrong dtype.")


class _Attending(Recall):
    def __init__(self, model: ModernHopfield, cues: Cues) -> None:
        super().__init__(cues, model.max_steps)
        self.model, self.is_real = model, model.alphabet_ == "real"
        self.states = cues.floats().copy() if self.is_real else cues.spins()
        if self.is_real and cues.float_dtype != model._ready.dtype:
            # Screening works in the patterns' precision, which the cues must not overflow.
            dtype, row = model._ready.dtype, cues.first_row
            as_floats(self.states, "The cue", dtype=dtype, allow_nan=True, first_row=row)
        self.separation: _dense.Softmax | _dense.Polynomial = (
            _dense.Softmax(model.beta_)
            if model.rule == "softmax"
            else _dense.Polynomial(model.degree_, model.scale_)
        )
        self.is_settled = np.zeros(len(self.states), bool)
        self.values = None
        if model.targets_ is not None:
            self.values = np.zeros((len(self.states), model._ready_values.shape[1]))

    def step(self, active: Array, step: int) -> Array:
        is_at_rest = self.is_settled[active]
        if not is_at_rest.all():
            is_at_rest[~is_at_rest] = self._move(active[~is_at_rest], step)
        return converged_where(is_at_rest)

    def _move(self, active: Array, step: int) -> Array:
        model, old = self.model, self.states[active]
        near = _dense.find_near(model._ready, self.separation, old)
        if model.metric_ == "euclidean":
            self.is_settled[active] = near.ends_alone(self.separation.reach(np.zeros(1)))
        new = near.mean(model._ready.rows)
        if self.values is not None:
            self.values[active] = near.mean(model._ready_values)
        if self.is_real:
            tolerance = model.tol * np.sqrt(model.scale_ / old.shape[1])
            old -= new
            is_at_rest = np.abs(old, out=old).max(axis=1) <= tolerance
        else:
            new = spins.update_together(new, old, active, spins.Acceptance(step, _DEAD_ZONE))
            is_at_rest = (new == old).all(axis=1) & new.all(axis=1)
        self.states[active] = new
        return np.asarray(is_at_rest)

    def output(self) -> Array:
        return self.model._answer(self.cues, self.states if self.values is None else self.values)

    def energy(self) -> Array:
        return self.separation.energy(
            _dense.find_near(self.model._ready, self.separation, self.states)
        )
