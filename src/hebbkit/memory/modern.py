"""Dense associative memory, the modern Hopfield network.

Its state and its recall are in _dense.py, and its rules in _separation.py, since the memory of
sequences shares them.
"""

from __future__ import annotations

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, overload

from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed, fitted_property
from hebbkit._core.rowwise import rowwise
from hebbkit._core.traits import ModelTraits
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops.attention import Separation
from hebbkit._ops.recall import CueCost
from hebbkit._schema import params
from hebbkit._train.loop import Run
from hebbkit._train.steps import Update
from hebbkit.memory import _patterns
from hebbkit.memory._base import Memory
from hebbkit.memory._dense import METRICS, DenseState, Retrieval, Stopping, cue_cost, set_sharpness
from hebbkit.memory._recall import Cues, Recall, RecallInfo
from hebbkit.memory._separation import Entmax, Polynomial, Softmax, TopK


@dataclass(eq=False, repr=False)
class ModernHopfield(Memory[DenseState]):
    r"""A memory of very many patterns, which moves a cue to their mean, weighted by closeness.

    .. math:: x \leftarrow \frac{\sum_\mu p_\mu \xi_\mu}{\sum_\mu p_\mu}

    The metric gives each pattern a distance :math:`g_\mu` over the state's known elements, and the
    rule turns those into weights. Two-valued patterns are stored as -1 and +1, and the state takes
    the sign of that mean. With ``fit(X, y)``, the answer is the mean of the rows of y under the
    last step's weights. Under "euclidean" and "dot", the energy of a state without gaps never
    rises. Recall works in blocks of cues, so its memory does not grow with their number.

    Parameters
    ----------
    rule : {"softmax", "polynomial", "sparsemax", "entmax", "top_k"}
        "softmax" is :math:`p = e^{-\beta g}` with :math:`E = -\frac1\beta \ln \sum p` (Ramsauer et
        al., 2021). "top_k" is the same among the k nearest patterns.

        "polynomial" is :math:`p = m^{n - 1}` with :math:`E = -\sum m^n` (Krotov and Hopfield,
        2016). Here :math:`m = \max(0, 1 - g / S)`, which for spins is the overlap: S is their
        number. For real patterns S is the largest squared, or Manhattan, distance of one from their
        mean. Under "cosine" S is 1. This rule does not go with "dot".

        "entmax" is :math:`p = \max(0, \tau - (\alpha - 1) \beta g)^{1 / (\alpha - 1)}`, where
        :math:`\tau` makes the sum 1, with :math:`E = \sum p g + (\sum p^\alpha - 1) /
        (\alpha (\alpha - 1) \beta)` (Santos et al., 2024). "sparsemax" has :math:`\alpha = 2`.
    beta, degree : "auto" or float
        :math:`\beta` and n. "auto" is sharp enough to keep the closest patterns apart. Lower values
        blend similar patterns into prototypes.
    alpha : float
        Entmax's :math:`\alpha`, above 1 and at most 4. The higher, the fewer patterns get weight.
        Near 1 it is the softmax.
    k : int
        How many patterns "top_k" weighs. Those that tie for the last places share them.
    metric : {"euclidean", "dot", "cosine", "manhattan"}
        g is :math:`\tfrac12 \lVert x - \xi \rVert^2`, :math:`\tfrac12 \lVert x \rVert^2 - x \cdot
        \xi`, :math:`1 - \cos(x, \xi)` or :math:`\sum |x - \xi|` (Millidge et al., 2022). Under
        "dot", as in attention, a long pattern can capture every cue. For two-valued patterns all
        but the cosine count the differing bits. The cosine takes 0 and 1 as they are, and a row of
        zeros has :math:`g = 1` to all but another such row.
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
    device : str or torch.device, optional
        Recalls on this PyTorch device, such as "cuda".

    Attributes
    ----------
    beta_, degree_ : float
    patterns_, targets_ : the stored patterns, and their values or None

    Notes
    -----
    The cosine cannot tell a pattern from its multiples, and answers with their mean. Under "cosine"
    and "manhattan", a step that blends patterns can raise the energy, since their mean is not the
    point nearest to all. Many cues among many patterns go through the exact nearest-neighbour
    search, if only the nearest few have any weight.

    References
    ----------
    Krotov and Hopfield (2016). Dense associative memory for pattern recognition. *Advances in
    Neural Information Processing Systems* 29, 1172-1180.

    Ramsauer et al. (2021). Hopfield networks is all you need. *Proc. ICLR*.

    Millidge, Salvatori, Song, Lukasiewicz and Bogacz (2022). Universal Hopfield networks: a general
    framework for single-shot associative memory models. *Proc. ICML*, 15561-15583.

    Santos, Niculae, McNamee and Martins (2024). Sparse and structured Hopfield networks. *Proc.
    ICML*.

    Examples
    --------
    >>> ModernHopfield().fit([[1.0, 0.0], [3.0, 3.0]]).recall([1.2, 0.3])
    array([1., 0.])
    """

    rule: str = "softmax"
    _: KW_ONLY
    beta: float | str = "auto"
    degree: float | str = "auto"
    alpha: float = 1.5
    k: int = 5
    metric: str = "euclidean"
    max_steps: int = 100
    tol: float = 1e-5
    alphabet: str = "auto"
    threshold: float | None = None
    n_jobs: int | None = None
    device: params.Device = None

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
        "rule": params.one_of("softmax", "polynomial", "sparsemax", "entmax", "top_k"),
        "beta": params.AUTO | params.number(above=0),
        "degree": params.AUTO | params.number(above=1),
        # Beyond this, the small weights are high roots of rounding errors.
        "alpha": params.number(above=1, most=4),
        "k": params.integer(1),
        "metric": METRICS,
        "tol": params.number(0),
    }

    patterns_ = Exposed[Array]()
    targets_ = Exposed[Array | None]()

    @fitted_property
    def beta_(self) -> float:
        """The sharpness of every rule but the polynomial."""
        return self._state.completed().beta

    @fitted_property
    def degree_(self) -> float:
        """The degree of the polynomial rule."""
        return self._state.completed().degree

    @overload
    def recall(
        self, cues: ArrayLike, *, clamp: bool = False, return_info: Literal[False] = False
    ) -> Array: ...
    @overload
    def recall(
        self, cues: ArrayLike, *, clamp: bool = False, return_info: Literal[True]
    ) -> tuple[Array, RecallInfo]: ...
    @rowwise
    def recall(self, cues: ArrayLike, *, clamp: bool = False, return_info: bool = False) -> Any:
        """Move each cue to the patterns near it, until it comes to rest.

        Parameters
        ----------
        cues : array of shape (cues, features), or one cue of shape (features,)
            NaN marks an unknown element, and so does 0 if the stored patterns are bipolar.
        clamp : bool
            Hold the known elements, and fill in only the unknown ones.
        return_info : bool

        Returns
        -------
        answers : array with a row for each cue, or the one answer
        info : RecallInfo
            With ``return_info``: each cue's steps, final energy and outcome.
        """
        return self._recall(*self._read_cues(cues), return_info, clamp=clamp)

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
            raise ValueError("metric='dot' does not go with rule='polynomial'. Use 'cosine'.")

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        owners = {"degree": "polynomial", "alpha": "entmax", "k": "top_k"}
        unused = {name: f"rule={rule!r}" for name, rule in owners.items() if rule != self.rule}
        if self.rule == "polynomial":
            unused["beta"] = "another rule than 'polynomial'"
        elif self.rule == "top_k" and self.k == 1:
            unused["beta"] = "k above 1"
        return unused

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

    def _separation(self, state: DenseState) -> Separation:
        if self.rule == "polynomial":
            return Polynomial(state.degree, state.scale)
        if self.rule in ("sparsemax", "entmax"):
            return Entmax(state.beta, float(self.alpha) if self.rule == "entmax" else 2.0)
        if self.rule == "top_k" and self.k < len(state.patterns):
            return TopK(state.beta, int(self.k))
        return Softmax(state.beta)

    def _start_recall(self, cues: Cues, *, clamp: bool = False) -> Recall:
        params.FLAG.check("clamp", clamp)
        state, stopping = self._state.completed(), Stopping(self.max_steps, self.tol)
        return Retrieval(
            state, self._domain, cues, self._separation(state), stopping, self._ops, clamp=clamp
        )

    def _cue_cost(self) -> CueCost:
        return cue_cost(self._state.completed())
