"""The restricted Boltzmann machine: Boltzmann learning between two layers."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from hebbkit import schedules
from hebbkit._base import alphabet, params, wild
from hebbkit._base.batch import Batch
from hebbkit._base.inputs import as_floats, check_matrix, check_rows, one_or_each
from hebbkit._base.learner import LearningRate
from hebbkit._base.model import DivergenceError
from hebbkit._base.scaling import ColumnScale
from hebbkit._base.state import Tensor
from hebbkit._base.traits import Traits
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.boltzmann import _gibbs
from hebbkit.boltzmann._distribution import in_precision, jump
from hebbkit.boltzmann._restricted import KINDS, ROUNDING, Restricted

_LEAST_EPOCHS, _LEAST_STEPS = 10, 5000
_LEAST_CHAINS = 10
_STEPS_BETWEEN_JUMPS = 20
_MOST_JUMPS = 32
_ROWS_FOR_MEANS = 10_000
_RAREST = 1e-5
# Numbers from 0 to 1 are probabilities if they have this share of the variance that bits would.
_LEAST_CONTRAST = 0.4
# No data asks for a weight this large: its unit would be certain a thousand times over.
_RUNAWAY = 1e4


class RBM(Restricted):
    r"""A layer of binary hidden units that learns the distribution of the visible ones.

    .. math:: E = -h^T W v - b^T h - a^T v, \qquad
        \Delta W = \eta \, (\langle h v^T \rangle_{data} - \langle h v^T \rangle_{model})

    Bernoulli units v are 0 or 1, whatever symbols the data uses. A Gaussian unit is
    ``v = (x - offset_) / deviation_``, with :math:`(v - a)^2 / 2` in place of :math:`-a v`, and
    its deviation is learned too.

    Parameters
    ----------
    n_hidden : int
    visible : {"auto", "bernoulli", "gaussian"}
        "auto" is Bernoulli for two-valued data and for numbers that lie mostly near 0 and 1, as
        pixels do, and else Gaussian.
    algorithm : {"pcd", "cd", "tempering"}
        Where the model's correlations come from: chains that persist (Tieleman, 2008), chains that
        start at the data (Hinton, 2002), or persistent chains that swap states with hotter ones
        (Desjardins et al., 2010). Every 20 steps, persistent chains are also offered a Metropolis
        jump to states that the data evokes, so that separate modes get their right shares.
    k : int
        Gibbs sweeps in a step.
    n_temperatures : int
        For "tempering".
    learning_rate : "auto", float, schedule or function of the step
    n_epochs : "auto" or int
        "auto" is 10, or as many more as make 5,000 steps.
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
        Values above it are on, and the others off.
    shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : W, of shape (hidden, features)
    bias_, visible_bias_ : b and a
    visible_ : "bernoulli" or "gaussian"
    history_ : ``history_["mean_gap"]`` is the mean squared difference between a visible unit's
        mean in a mini-batch and in the chains, in each epoch

    Examples
    --------
    >>> model = RBM(2, random_state=0).fit([[1, 1, 0, 0], [0, 0, 1, 1]])
    >>> model.complete([[1, np.nan, np.nan, 0]])
    array([[1., 1., 0., 0.]])
    """

    _traits = Traits(answer="transform", fills_gaps="complete")
    _params = {
        "n_hidden": params.integer(1),
        "visible": params.AUTO | KINDS,
        "algorithm": params.one_of("pcd", "cd", "tempering"),
        "k": params.integer(1),
        "n_temperatures": params.integer(2),
        "batch_size": params.integer(1),
        "center": params.FLAG,
        "momentum": params.number(0, below=1),
        "weight_decay": params.number(0),
        "init": params.one_of("random") | params.arrays("(weights, bias, visible_bias)", 3),
    }
    _state = {
        "hidden_centre_": Tensor("float32", "hidden"),
        "chains_": Tensor("bool", "temperatures chains hidden"),
        "velocity_": Tensor("float32", "hidden features", optional=True),
    }
    _history_columns = ("mean_gap",)

    hidden_centre_: Array
    chains_: Array
    velocity_: Array | None

    def __init__(
        self,
        n_hidden: int = 64,
        *,
        visible: str = "auto",
        algorithm: str = "pcd",
        k: int = 1,
        n_temperatures: int = 8,
        learning_rate: LearningRate = "auto",
        n_epochs: int | str = "auto",
        batch_size: int = 32,
        center: bool = True,
        momentum: float = 0.0,
        weight_decay: float = 0.0,
        init: Any = "random",
        threshold: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_hidden = n_hidden
        self.visible = visible
        self.algorithm = algorithm
        self.k = k
        self.n_temperatures = n_temperatures
        self.learning_rate = learning_rate
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.center = center
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.init = init
        self.threshold = threshold
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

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
        """Return a fitted model with these parameters. Gaussian units have deviation 1.

        >>> RBM.from_parameters(np.zeros((3, 2))).score_samples([[0, 1]]) / np.log(2)
        array([-2.])
        """
        KINDS.check("visible", visible)
        W = check_matrix(weights, "weights")
        init = tuple(np.array(part) for part in (W, bias, visible_bias))
        model = cls(len(W), visible=visible, init=init, **settings)
        with model._all_or_nothing():
            model._begin(model._start_learning(np.zeros((1, W.shape[1])), None, is_fresh=True))
            model.horizon_ = model._stream_horizon()
            model._prepare()
        return model

    def _adopt(self, weights: Any, bias: Any, visible_bias: Any) -> None:
        W = as_floats(check_matrix(weights, "weights"), "weights", dtype=np.float64)
        if W.shape != self.weights_.shape:
            raise ValueError(f"init has weights of shape {W.shape}, not {self.weights_.shape}.")
        self.weights_ = W.copy()
        self.bias_ = one_or_each(bias, "bias", len(W))
        self.visible_bias_ = one_or_each(visible_bias, "visible_bias", W.shape[1])
        self.offset_[:], self.spread_[:], self.noise_[:] = 0, 1, 1
        if self.visible_ == "bernoulli":
            means = expit(self.visible_bias_ + W.sum(axis=0) / 2)
            self.visible_centre_ = np.clip(means, 0.01, 0.99).astype(np.float32)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the distribution of X's rows."""
        return self._learn(X, None, partial=False)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Make one more pass, over these rows."""
        return self._learn(X, None, partial=True)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        if reset:
            self.threshold_ = None if self.threshold is None else float(self.threshold)
        self._require_unchanged("threshold")
        X = alphabet.binarise(check_rows(self, X, reset=reset), self.threshold_)
        if X.dtype.kind == "f":
            as_floats(X)
        if not reset and self.warmup_X_ is None:
            if self.n_hidden != len(self.weights_) or self.visible not in ("auto", self.visible_):
                raise ValueError("n_hidden or visible has changed. Call fit again.")
            if self.visible_ == "bernoulli":
                self.alphabet_ = self._bernoulli_alphabet(X, self.alphabet_)
        return Batch(read_only(X))

    def _tolerance(self) -> wild.Tolerance | None:
        is_measured = isinstance(self.init, str) and self.threshold is None
        return wild.OF_DENSITIES if is_measured and self.visible != "bernoulli" else None

    def _outdating_share(self) -> float | None:
        return 0.0 if self.visible_ == "gaussian" and self.learning_rate == "auto" else None

    def _unused_params(self, *, partial: bool) -> dict[str, str]:
        return {} if self.algorithm == "tempering" else {"n_temperatures": "algorithm='tempering'"}

    def _initialise(self, batch: Batch) -> None:
        n_hidden, n_features = int(self.n_hidden), self.n_features_in_
        require_memory(24 * n_hidden * n_features, "The weights", "Lower n_hidden.")
        columns = self._measure(batch)
        self._choose_units(self._tame(batch.in_memory()).with_weight().X, columns)
        self.offset_, self.spread_ = np.zeros(n_features), np.ones(n_features)
        self.noise_ = np.ones(n_features, np.float32)
        if self.visible_ == "gaussian":
            self.offset_, self.spread_ = columns.mean, columns.scale
            self.visible_centre_, self.visible_bias_ = np.zeros((2, n_features), np.float32)
        else:
            rows = self._standardise(
                self._tame(batch.sample(_ROWS_FOR_MEANS, self.seed_)).with_weight().X
            )
            means = (rows.sum(axis=0, dtype=np.float64) + 0.5) / (len(rows) + 1)
            self.visible_centre_ = np.clip(means, _RAREST, 1 - _RAREST).astype(np.float32)
            self.visible_bias_ = logit(self.visible_centre_)
        rng = random.generator(self.seed_)
        size = np.float32(0.3 / np.sqrt(max(n_features, n_hidden)))
        self.weights_ = size * rng.standard_normal((n_hidden, n_features), np.float32)
        if self.visible_ == "gaussian":
            # Small weights sit on a plateau, where one Gaussian fits: let a few units start large.
            sizes = 2 / np.sqrt(n_features) / np.arange(1, n_hidden + 1)
            self.weights_ += np.sign(self.weights_) * sizes[:, None]
            self.noise_ *= 0.7
        self.bias_ = -(self.weights_ * self.visible_centre_).sum(axis=1)
        self.hidden_centre_ = np.full(n_hidden, 0.5, np.float32)
        n_chains = max(min(int(self.batch_size), max(batch.n_rows, 256)), _LEAST_CHAINS)
        self.chains_ = rng.random((1, n_chains, n_hidden)) < 0.5
        self.velocity_ = None
        if not isinstance(self.init, str):
            self._adopt(*self.init)

    def _choose_units(self, X: Array, columns: ColumnScale) -> None:
        found, self.visible_ = alphabet.detect(X), self.visible
        if self.visible == "auto":
            is_bernoulli = found != "real" or _are_probabilities(columns)
            self.visible_ = "bernoulli" if is_bernoulli else "gaussian"
        self.alphabet_ = "real" if self.visible_ == "gaussian" else found
        if self.visible == "bernoulli":
            self._bernoulli_alphabet(X, found)

    def _standardise(self, rows: Array) -> Array:
        if self.visible_ == "gaussian":
            rows = (rows - self.offset_) / self.spread_
        return read_only(rows > 0 if self.alphabet_ == "bipolar" else rows, np.float32)

    def _count_steps(self, batch: Batch) -> int:
        return -(-batch.n_rows // int(self.batch_size))

    def _step_work(self, batch: Batch) -> float:
        return 5.0 * self.weights_.size * self.chains_.shape[1] * self.k

    def _auto_epochs(self, batch: Batch) -> int:
        return max(_LEAST_EPOCHS, -(-_LEAST_STEPS // self._count_steps(batch)))

    def _first_rate(self) -> float:
        # Hidden units that move together add up in the visible fields.
        if self.visible_ == "gaussian":
            return min(0.05, 1 / len(self.weights_))
        rate = min(0.3, 8 / math.sqrt(self.weights_.size), 8 / len(self.weights_))
        # A long run can afford small steps, which leave fewer stray modes.
        return rate * math.sqrt(min(1, _LEAST_STEPS / self.horizon_))

    def _auto_rate(self) -> schedules.Schedule:
        return schedules.linear(self._first_rate(), self._first_rate() / 1000)

    def _step_rates(self, batch: Batch, count: int, n_rows: int) -> Array:
        rates, size = self._rates(count), int(self.batch_size)
        if batch.is_stream and self.learning_rate == "auto":
            # A stream has no last step at which to come to rest.
            rates = np.maximum(rates, self._first_rate() / 10)
        # The rows of a short mini-batch weigh no more than others.
        full = size if batch.is_stream else min(size, batch.n_rows)
        rates[-1] *= (n_rows - (count - 1) * size) / full
        return rates

    def _advance(self, batch: Batch, start: int, stop: int) -> None:
        size, machine = int(self.batch_size), in_precision(self._machine(), np.float32)
        order = batch.order[start * size : stop * size]
        training = self._training()
        shape = training.n_temperatures, *self.chains_.shape[1:]
        hidden = np.resize(self.chains_, shape).reshape(-1, shape[2])
        chains = _gibbs.Chains.start(hidden, self.n_features_in_)
        rates = self._step_rates(batch, stop - start, len(order))
        step = self.n_steps_
        while len(order):
            count = _STEPS_BETWEEN_JUMPS - step % _STEPS_BETWEEN_JUMPS
            chosen = order[: count * size]
            rows = self._standardise(batch.X.take(chosen, axis=0))
            if batch.sample_weight is not None:
                # A wild row is drawn in to the mean, where it teaches next to nothing.
                trust, centre = batch.sample_weight[chosen, None], self.visible_centre_
                rows = read_only(
                    np.where(trust < 1, centre + trust * (rows - centre), rows), np.float32
                )
            if step and count == _STEPS_BETWEEN_JUMPS and training.is_persistent:
                offers = rows[: min(size, _MOST_JUMPS)] / training.noise
                with np.errstate(all="ignore"):  # Divergence is reported after the slice.
                    rng = random.generator(self.seed_, step)
                    first = rng.integers(-(-shape[1] // _MOST_JUMPS)) * _MOST_JUMPS
                    jump(machine, chains.hidden[: shape[1]][first:][:_MOST_JUMPS], offers, rng)
            clock = self.seed_, step, size
            _gibbs.learn(machine, training, chains, rows, rates[:count], clock, batch.tally)
            step, order, rates = step + count, order[count * size :], rates[count:]
        self.weights_ = machine.weights.T.copy()
        self.visible_bias_, self.bias_ = machine.visible_bias, machine.hidden_bias
        self.hidden_centre_, self.noise_ = training.hidden_centre, training.noise
        self.velocity_ = training.velocity.T.copy() if self.momentum else None
        self.chains_ = chains.hidden.reshape(shape) > 0

    def _training(self) -> _gibbs.Training:
        velocity = np.zeros(self.weights_.T.shape if self.momentum else (0, 0), np.float32)
        if self.momentum and self.velocity_ is not None:
            velocity[:] = self.velocity_.T
        return _gibbs.Training(
            self.visible_centre_.copy(),
            self.hidden_centre_ * np.float32(self.center),
            self.noise_.copy(),
            velocity,
            float(self.momentum),
            float(self.weight_decay),
            bool(self.center),
            self.algorithm != "cd",
            int(self.k),
            int(self.n_temperatures) if self.algorithm == "tempering" else 1,
        )

    def _check_slice(self) -> None:
        parameters = self.weights_, self.bias_, self.visible_bias_, self.noise_
        if not all(np.vdot(array, array) < array.size * _RUNAWAY**2 for array in parameters):
            raise DivergenceError(
                f"Training diverged within {self.n_steps_:,} steps. " + self._explain_divergence()
            )

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if not self.chains_.size:
            raise ValueError("chains_ must not be empty.")


def _are_probabilities(columns: ColumnScale) -> bool:
    """Say whether the numbers lie in 0..1 and near its ends. Bernoulli units would blur others."""
    if columns.low.min() < -ROUNDING or columns.high.max() > 1 + ROUNDING:
        return False
    of_bits = columns.mean @ (1 - columns.mean)
    return bool(np.square(columns.deviation).sum() >= _LEAST_CONTRAST * of_bits)
