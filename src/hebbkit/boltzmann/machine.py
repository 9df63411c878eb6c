"""The Boltzmann machine: stochastic units that learn from two correlations."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data import alphabet as alphabets
from hebbkit._schema import params
from hebbkit._data.checks import as_floats, check_matrix, check_rows
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._core.traits import Traits
from hebbkit._core.transformer import Transformer
from hebbkit._engine.arrays import Array, require_memory
from hebbkit.boltzmann._enumeration import harmony
from hebbkit.boltzmann._equilibrium import Equilibrium
from hebbkit.boltzmann._learning import BoltzmannLearner
from hebbkit.boltzmann.likelihood import LogPartition


class BoltzmannMachine(Transformer, BoltzmannLearner):
    r"""A network of -1/+1 units, visible and hidden, that learns a distribution of patterns.

    .. math:: E = -\tfrac12 \sum_{kj} w_{kj} x_k x_j - \sum_k b_k x_k, \qquad
              \Delta w_{kj} = \eta \, (\rho^+_{kj} - \rho^-_{kj})

    A unit picked at random flips with probability ``1 / (1 + exp(dE / T))``. The two correlations
    are taken at equilibrium, with the visible units clamped to the data and running free (Ackley,
    Hinton and Sejnowski, 1985).

    Parameters
    ----------
    n_hidden : int
    mask : symmetric array of booleans of shape (units, units), optional
        Which pairs are connected, with the visible units first. By default, all.
    temperature : float
    algorithm : {"auto", "chains"}
        "auto" enumerates the states where few units are free, and runs chains elsewhere.
    learning_rate : "auto", float, schedule or function of the step
        "auto" centres the units and gives each weight a rate of its own. Any other value follows
        the rule above, with momentum and weight decay.
    momentum : float
        The share of a running mean of the differences that each step keeps.
    weight_decay : float
        Takes ``weight_decay * w / T`` from each difference, which keeps the weights finite.
    n_epochs : "auto" or int
        "auto" gives about 1,000 steps.
    batch_size : int
        The most rows in a step.
    init : "random", or a tuple of the weights and the bias
    threshold, shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_ : symmetric array of shape (units, units), with the visible units first
    bias_ : array of shape (units,)
    clamped_correlations_, free_correlations_ : arrays of shape (units, units)
        What the latest step learned from.
    history_ : the root mean square of their difference, ``history_["error"]``, in each epoch

    Examples
    --------
    >>> xor = [[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]
    >>> machine = BoltzmannMachine(4, random_state=0).fit(xor)
    >>> machine.complete([[0, 1, np.nan], [1, 1, np.nan]])
    array([[0, 1, 1],
           [1, 1, 0]], dtype=int8)
    """

    _traits = Traits(answer="transform", fills_gaps="complete", takes_bits=True)

    def __init__(
        self,
        n_hidden: int = 8,
        *,
        mask: ArrayLike | None = None,
        temperature: float = 1.0,
        algorithm: str = "auto",
        learning_rate: LearningRate = "auto",
        momentum: float = 0.8,
        weight_decay: float = 0.002,
        n_epochs: int | str = "auto",
        batch_size: int = 256,
        init: Any = "random",
        threshold: float | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_hidden = n_hidden
        self.mask = mask
        self.temperature = temperature
        self.algorithm = algorithm
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.weight_decay = weight_decay
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.init = init
        self.threshold = threshold
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_weights(
        cls,
        weights: ArrayLike,
        bias: ArrayLike = 0.0,
        n_hidden: int = 0,
        *,
        alphabet: str = "bipolar",
        **parameters: Any,
    ) -> Self:
        """Return a machine with these weights and biases, whose last ``n_hidden`` units are hidden.

        It takes and gives "bipolar" or "binary" patterns. The weights are those of -1/+1 units.
        """
        params.one_of("bipolar", "binary").check("alphabet", alphabet)
        matrix = as_floats(check_matrix(weights, "weights"), "weights", dtype=np.float64)
        params.integer(0).check("n_hidden", n_hidden)
        if n_hidden >= len(matrix):
            raise ValueError(f"n_hidden={n_hidden} leaves none of the {len(matrix)} units visible.")
        machine = cls(n_hidden, init=(matrix.copy(), np.array(bias)), **parameters)
        blank = np.ones((1, len(matrix) - n_hidden), bool)
        with machine._all_or_nothing():
            machine._begin(machine._start_learning(blank, None, is_fresh=True))
            machine.horizon_, machine.alphabet_ = machine._stream_horizon(), alphabet
            machine._prepare()
        return machine

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn the distribution of the two-valued rows of X."""
        return self._learn(X, None, partial=False)

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Make one more pass, over these rows."""
        return self._learn(X, None, partial=True)

    def sample(self, n: int = 1, *, hidden: bool = False, random_state: Any = None) -> Array:
        """Return ``n`` independent patterns from equilibrium, with the hidden units if ``hidden``.

        With a ``random_state`` here or in the model, the same call gives the same patterns.
        """
        equilibrium = self._equilibrium()
        params.integer(1).check("n", n)
        require_memory(4.0 * n * len(self.bias_), "The samples")
        states = equilibrium.sample(int(n), self._seed_of_call(random_state), self.n_jobs)
        return self._answer(states if hidden else states[:, : self.n_features_in_], self.alphabet_)

    @rowwise
    def complete(self, X: ArrayLike, *, probabilities: bool = False) -> Array:
        """Clamp the known units, and give the unknown ones their most probable joint values.

        NaN is unknown, and so is 0 among bipolar values. With ``probabilities``, return instead the
        probability that each unit is on.
        """
        equilibrium = self._equilibrium()
        values = alphabets.binarise(check_rows(self, X), self.threshold)
        alphabet = alphabets.for_cues(self.alphabet_, values)
        spins = alphabets.to_spins(values, alphabet)
        if probabilities:
            return (1 + equilibrium.visible_means(spins, self.n_jobs)) / 2
        return self._answer(equilibrium.most_probable(spins, self.n_jobs), alphabet)

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Return the mean of each hidden unit, from -1 to 1, with each row clamped."""
        return self._equilibrium().hidden_means(self._known_spins(check_rows(self, X)), self.n_jobs)

    @rowwise
    def energy(self, X: ArrayLike) -> Array:
        """Return E for states of all units.

        For rows of the visible units alone, return the free energy: ``-T ln sum exp(-E / T)`` over
        the hidden states.
        """
        equilibrium = self._equilibrium()
        if self._n_features_out and np.shape(X)[1:] == self.bias_.shape:
            return -harmony(self._known_spins(check_matrix(X, "X")), self.weights_, self.bias_)
        spins = self._known_spins(check_rows(self, X))
        return -float(self.temperature) * equilibrium.log_sums(spins, self.n_jobs)

    def log_partition(self) -> LogPartition:
        """Return ln Z and its standard error: exact up to 22 units, and else by annealing."""
        return self._equilibrium().log_partition(self.n_jobs)

    @rowwise
    def score_samples(self, X: ArrayLike) -> Array:
        """Return each row's log-likelihood in nats."""
        equilibrium = self._equilibrium()
        log_sums = equilibrium.log_sums(self._known_spins(check_rows(self, X)), self.n_jobs)
        return log_sums - self.log_partition().value

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Return the mean log-likelihood in nats."""
        return float(self.score_samples(X).mean())

    @rowwise
    def pseudo_log_likelihood(self, X: ArrayLike) -> Array:
        """Return each row's sum over visible units of ln P(unit | the other visible ones)."""
        equilibrium = self._equilibrium()
        return equilibrium.pseudo_log_likelihood(
            self._known_spins(check_rows(self, X)), self.n_jobs
        )

    @property
    def _n_features_out(self) -> int:
        return len(self.bias_) - self.n_features_in_

    def _prepare(self) -> None:
        self._ready: dict[tuple[float, str], Equilibrium] = {}

    def _equilibrium(self) -> Equilibrium:
        """Return the distribution at the present temperature, which may have changed since fit."""
        self._require_fitted()
        self._check_params()
        key = float(self.temperature), self.algorithm
        if (found := self._ready.get(key)) is None:
            self._ready.clear()
            found = Equilibrium(*self._scaled(), self.seed_, self.algorithm == "auto")
            self._ready[key] = found
        return found

    def _known_spins(self, X: Array) -> Array:
        return self._read(X, self.alphabet_)[0]

    def _answer(self, spins: Array, alphabet: str) -> Array:
        # A thresholded model answers in booleans, which it can be given back unchanged.
        return alphabets.from_spins(spins, alphabet, np.int8 if self.threshold is None else bool)
