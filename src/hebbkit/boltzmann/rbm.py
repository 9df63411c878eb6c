"""The restricted Boltzmann machine: Boltzmann learning between two layers."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed
from hebbkit._core.sparse import TakesSparse
from hebbkit._core.traits import ModelTraits
from hebbkit._data.checks import check_matrix, check_sample_weight
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops import Totals, bands, gibbs, wild
from hebbkit._ops.gibbs_kernels import CDSettings
from hebbkit._ops.visible_units import VisibleLayer
from hebbkit._schema import params
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._train.loop import Run
from hebbkit._train.state import Fitted
from hebbkit._train.steps import Update
from hebbkit._train.visits import Visits
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.boltzmann import _history, _rbm_input, _rbm_start
from hebbkit.boltzmann._rbm_answering import RBMAnswering
from hebbkit.boltzmann._rbm_groups import CATEGORICAL, Categorical, group_numbers
from hebbkit.boltzmann._rbm_pace import LEAST_STEPS
from hebbkit.boltzmann._rbm_queries import pseudo_log_likelihood
from hebbkit.boltzmann._rbm_rule import RBMRule, contrastive_divergence
from hebbkit.boltzmann._rbm_start import RBMDesign
from hebbkit.boltzmann._rbm_state import KINDS, RBMState

_LEAST_EPOCHS, _STREAM_STEPS = 10, 10_000
_LEAST_CHAINS = 10
# The history measures one row for so many that are learned.
_GAUGE_COST = 128


@dataclass(eq=False, repr=False)
class RBM(TakesSparse, RBMAnswering):
    r"""A layer of binary hidden units that learns the distribution of the visible ones.

    .. math:: E = -h^T W v - b^T h - a^T v, \qquad
        \Delta W = \eta \, (\langle h v^T \rangle_{data} - \langle h v^T \rangle_{model})

    Bernoulli units v are 0 or 1, also for data of -1 and 1. A Gaussian unit is
    ``v = (x - offset_) / deviation_``, with :math:`(v - a)^2 / 2` in place of :math:`-a v`, and
    its deviation is learned too. In a categorical group, just one unit is 1.

    Parameters
    ----------
    n_hidden : int
    visible : {"auto", "bernoulli", "gaussian"}
        "auto" is Bernoulli for bits (0 and 1, or -1 and 1) and for numbers that lie mostly near 0
        and 1, as pixels do, and else Gaussian. For other pairs of values, give a ``threshold``.
    categorical : list of groups of column numbers, optional
        One-hot columns, such as ``[range(0, 3), range(3, 7)]``. Each group is one softmax unit,
        beside the other columns' kind. A group of 0s is an unknown category.
    algorithm : {"pcd", "cd", "tempering"}
        Where the model's correlations come from: chains that persist (Tieleman, 2008), chains that
        start at the data (Hinton, 2002), or persistent chains that swap states with hotter ones
        (Desjardins et al., 2010). Every few steps, persistent chains are also offered a Metropolis
        jump to states that the data evokes, which lets them cross between separate modes.
    k : int
        Gibbs sweeps in a step.
    n_temperatures : int
        For "tempering".
    learning_rate : "auto", float, schedule or function of the step
        "auto" falls to almost 0 in `fit`, whose last steps settle the modes' shares. In a stream
        it falls to a tenth, and further while the chains swing between modes. The machine is then a
        running mean over up to 1,000 steps, so that it can be used at any time. A rare bit or
        category learns at up to 16 times the automatic rate.
    n_epochs : "auto" or int
        "auto" is 10, or as many more as make 7,500 steps.
    batch_size : int
        The rows in a step, and the number of chains, of which there are at least 10.
    center : bool
        Correlate each unit's difference from its mean (Montavon and Müller, 2012).
    momentum : float
        The weights follow a running mean of the gradient, which keeps this share at each step.
    weight_decay : float
        The L2 penalty on the weights.
    init : "random", or a tuple of the weights, the bias and the visible bias
        Given ones apply to the data as it is: Gaussian units then start with deviation 1.
    threshold : float, optional
        Values above it are on, and the others off. Categorical columns stay as they are.
    shuffle, random_state, n_jobs, device, verbose
        As in all models.

    Attributes
    ----------
    weights_ : W, of shape (hidden, features)
    bias_, visible_bias_ : b and a
    visible_ : "bernoulli" or "gaussian"
    offset_, deviation_ : arrays of shape (features,), which relate Gaussian units to the data
    history_ : a row for each epoch
        "pseudo_log_likelihood" is that of a few fixed rows, or a counterpart for Gaussian units,
        and is measured in about 25 of the epochs. "mean_gap" is the mean squared difference between
        a visible unit's mean in a mini-batch and in the chains.

    Notes
    -----
    Numbers from 0 to 1 count as probabilities if they have at least 0.4 of the variance that bits
    with the same means would have. Answers are then probabilities, and samples are bits. A stream
    decides from its first 256 rows, and raises if later rows do not suit Bernoulli units. Training
    runs in float32.

    A categorical group holds one 1 among 0s, or only 0s. Anything else is an error. Training draws
    an unknown category anew at each visit, given the rest of its row. `free_energy` and
    `score_samples` sum it out: exactly if the row lacks one, and by an estimate if it lacks more.
    `complete` fills it in, and there a 0 beside a NaN rules its category out. The other answers
    read it as the likeliest one. `TableModel` codes a gap, a rare word and a new word as 0s.

    A row with a ``sample_weight`` of 3 comes three times in a pass, and one with 0.5 in half of the
    passes. Very small or large weights are first rescaled, so that a pass makes one visit for each
    row, and at least 256. That is done if they average under 1, or if they average over 4 and add
    up to over 10,000. A stream keeps the scale that it began with.

    The "pseudo_log_likelihood" of ``history_`` is that of 16 to 256 rows. The first and the last
    epoch are measured, and an unmeasured one repeats the latest value. A Gaussian unit's value is
    compared with one a column's scale higher, and with one as much lower. "mean_gap" is mostly
    sampling noise.

    A trace's "clamped" and "free" are the mean products of a hidden unit's probability and a
    visible unit, in the rows and in the chains. With ``center=False`` and a given rate, a full
    mini-batch changes the weights by ``learning_rate * (clamped - free)``.

    References
    ----------
    Hinton (2002). Training products of experts by minimizing contrastive divergence. *Neural
    Computation* 14, 1771-1800.

    Tieleman (2008). Training restricted Boltzmann machines using approximations to the likelihood
    gradient. *Proceedings of the 25th International Conference on Machine Learning*, 1064-1071.

    Montavon and Müller (2012). Deep Boltzmann machines and the centering trick. *Lecture Notes in
    Computer Science* 7700, 621-637.

    Examples
    --------
    >>> model = RBM(2, random_state=0).fit([[1, 1, 0, 0], [0, 0, 1, 1]])
    >>> model.complete([[1, np.nan, np.nan, 0]])
    array([[1., 1., 0., 0.]])
    """

    n_hidden: int = 64
    _: KW_ONLY
    visible: str = "auto"
    categorical: Categorical = None
    algorithm: str = "pcd"
    k: int = 1
    n_temperatures: int = 8
    learning_rate: LearningRate = "auto"
    n_epochs: int | str = "auto"
    batch_size: int = 32
    center: bool = True
    momentum: float = 0.0
    weight_decay: float = 0.0
    init: str | Sequence[ArrayLike] = "random"
    threshold: float | None = None
    shuffle: bool = True
    random_state: RandomState = None
    n_jobs: int | None = None
    device: params.Device = None
    verbose: bool = False

    _state_type = RBMState
    _traits = ModelTraits(answer="transform", fills_gaps="complete", learning_curve=_history.COLUMN)
    _params = {
        "n_hidden": params.integer(1),
        "visible": params.AUTO | KINDS,
        "categorical": CATEGORICAL,
        "algorithm": params.one_of("pcd", "cd", "tempering"),
        "k": params.integer(1),
        "n_temperatures": params.integer(2),
        "batch_size": params.integer(1),
        "center": params.FLAG,
        "momentum": params.number(0, below=1),
        "weight_decay": params.number(0),
        "init": params.one_of("random") | params.arrays("(weights, bias, visible_bias)", 3),
    }
    _fixed_params = ("n_hidden", "threshold")
    _scores = ("mean_gap", _history.COLUMN)

    weights_ = Exposed[Array]()
    bias_ = Exposed[Array]()
    visible_bias_ = Exposed[Array]()
    visible_ = Exposed[str]()
    offset_ = Exposed[Array]()
    deviation_ = Exposed[Array]()
    alphabet_ = Exposed[str]("domain")

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        bias: ArrayLike = 0.0,
        visible_bias: ArrayLike = 0.0,
        *,
        visible: str = "bernoulli",
        **settings: Any,
    ) -> Self:
        """Make a fitted model with these parameters. Gaussian units have deviation 1.

        Returns
        -------
        RBM

        Examples
        --------
        >>> RBM.from_parameters(np.zeros((3, 2))).score_samples([[0, 1]]) / np.log(2)
        array([-2.])
        """
        KINDS.check("visible", visible)
        W = check_matrix(weights, "weights")
        init = tuple(np.array(part) for part in (W, bias, visible_bias))
        model = cls(len(W), visible=visible, init=init, **settings)
        domain, progress, _ = model._begin(partial=False)
        domain.n_features_in = W.shape[1]
        domain.alphabet = "real" if visible == "gaussian" else "binary"
        design = model._design(visible, W.shape[1], n_rows=0)
        state = _rbm_start.from_parameters(design, init, progress.seed)
        return model._adopt(Fitted(domain, progress, state))

    def fit(self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the distribution of X's rows. A row's weight acts as that many repeats."""
        return self._learn(Data(X, None, sample_weight), partial=False)

    def partial_fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one more pass, over these rows."""
        return self._learn(Data(X, None, sample_weight), partial=True)

    @property
    def _n_features_out(self) -> int:
        return self._state.n_hidden

    @property
    def _threshold(self) -> float | None:
        return None if self.threshold is None else float(self.threshold)

    def _tolerance(self) -> wild.Tolerance | None:
        is_measured = isinstance(self.init, str) and self.threshold is None
        return wild.OF_DENSITIES if is_measured and self.visible != "bernoulli" else None

    def _restart(self, state: RBMState) -> bands.Restart | None:
        return (
            bands.Restart(0.0)
            if state.visible == "gaussian" and self.learning_rate == "auto"
            else None
        )

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return {} if self.algorithm == "tempering" else {"n_temperatures": "algorithm='tempering'"}

    def _read(self, data: Data, domain: Domain, state: RBMState | None) -> Rows:
        if state is not None and self.visible != "auto":
            params.require_same("visible", self.visible, state.visible)
        X = _rbm_input.read_finite(domain, data.X)
        groups = group_numbers(self.categorical, X.shape[1])
        if state is not None and not np.array_equal(groups, state.groups):  # type: ignore[arg-type]
            raise ValueError("categorical changed since training began. Call fit again.")
        X = _rbm_input.cut(X, self._threshold, VisibleLayer.of(groups, X.shape[1], False))
        return Rows(X, None, check_sample_weight(X, data.sample_weight))

    def _design(self, visible: str, n_features: int, n_rows: int) -> RBMDesign:
        n_chains = max(min(int(self.batch_size), max(n_rows, WARMUP_ROWS)), _LEAST_CHAINS)
        groups = group_numbers(self.categorical, n_features)
        return RBMDesign(int(self.n_hidden), n_features, n_chains, visible, self._threshold, groups)

    def _start(self, rows: Rows, run: Run) -> RBMState:
        columns, tame, visits = run.measure(rows), run.tame(rows.in_memory()), Visits.of(run.given)
        design = self._design(self.visible, rows.n_features, visits.length)
        visible, run.domain.alphabet = _rbm_start.choose_units(
            design, tame.with_weight().X, columns
        )
        design = design._replace(visible=visible)
        if isinstance(self.init, str):
            state = _rbm_start.from_rows(design, tame, columns, run)
        else:
            state = _rbm_start.from_parameters(design, self.init, run.progress.seed)
        state.unit_weight = visits.unit
        return state

    def _train(self, state: RBMState, rows: Rows, run: Run) -> None:
        # The given weights say how often a row comes, and the fence how far it is trusted then.
        discount, given, fence = None, run.given, run.progress.fence
        if rows is not given and fence is not None:
            power = wild.OF_DENSITIES.power_of(run.progress.spoiled)
            discount = functools.partial(wild.discount, fence, power)
        # Not in `_read`: during a stream's warm-up, such rows choose the kind of unit anew.
        domain = run.domain
        if not state.is_gaussian and rows.is_large:
            given = given.mapped(functools.partial(_rbm_input.require_bernoulli, domain.alphabet))
        elif not state.is_gaussian and not run.is_fresh:
            domain.alphabet = _rbm_input.bernoulli_alphabet(rows.with_weight().X, domain.alphabet)
        settings = CDSettings(
            k=int(self.k),
            is_persistent=self.algorithm != "cd",
            n_temperatures=int(self.n_temperatures) if self.algorithm == "tempering" else 1,
            is_centered=bool(self.center),
            momentum=float(self.momentum),
            weight_decay=float(self.weight_decay),
        )
        n_visits = 0 if run.is_stream else Visits.of(given).length
        rule = RBMRule(
            settings,
            self.learning_rate,
            run.is_stream,
            n_visits,
            domain.alphabet,
            run.progress.seed,
            run.ops,
            discount,
        )
        apply = functools.partial(contrastive_divergence, rule=rule)
        work = 5.0 * state.weights.size * state.chains.shape[1] * settings.k
        update = Update(
            apply,
            work,
            int(self.batch_size),
            gibbs.TOTALS,
            takes_sparse=True,
            unit_weight=state.unit_weight,
        )
        if run.is_stream:
            run.stream(state, given, update, horizon=_STREAM_STEPS, warmup_rows=WARMUP_ROWS)
            return
        n_epochs = max(_LEAST_EPOCHS, -(-LEAST_STEPS // update.count_steps(n_visits)))
        measure = functools.partial(pseudo_log_likelihood, alphabet=domain.alphabet, ops=run.ops)
        gauge = _history.Gauge(
            measure, rows, run, auto_epochs=n_epochs, n_affordable=n_visits / _GAUGE_COST
        )

        def summarise(state: RBMState, totals: Totals) -> dict[str, float]:
            return {"mean_gap": totals["mean_gap"] / n_visits, **gauge.after_epoch(state)}

        run.epochs(
            state, given, update, auto_epochs=n_epochs, summarise=summarise, n_visits=n_visits
        )
