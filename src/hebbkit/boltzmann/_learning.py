"""How a Boltzmann machine trains."""

from typing import Any

import numpy as np

from hebbkit import schedules
from hebbkit._data import alphabet as alphabets
from hebbkit._schema import params
from hebbkit._data.rows import Rows
from hebbkit._data.checks import as_floats, check_matrix, check_rows, one_or_each
from hebbkit._base.learner import Learner
from hebbkit._schema.record import Tensor
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.replicas import LANES, Network
from hebbkit.boltzmann import _correlations as correlations
from hebbkit.boltzmann._chains import N_SETS, run_free
from hebbkit.boltzmann._correlations import with_diagonal
from hebbkit.boltzmann._start import dividing_weights

_AUTO_STEPS = 1000
_NOISE = 0.1
_RATE = 0.4
# The matrices of the state, and the temporaries of a step.
_MATRICES = 20
_SQUARE = Tensor("float64", "units units")
# The streams of the seed.
_START, _FREE, _CLAMPED = range(3)


class BoltzmannLearner(Learner):
    """The state and the training of `BoltzmannMachine`. A step is a mini-batch."""

    _params = {
        "n_hidden": params.integer(0),
        "mask": params.ARRAY | params.NONE,
        "temperature": params.number(above=0),
        "algorithm": params.one_of("auto", "chains"),
        "momentum": params.number(0, below=1),
        "weight_decay": params.number(0),
        "batch_size": params.integer(1),
        "init": params.one_of("random") | params.arrays("(weights, bias)", 2),
    }
    _state = {
        "alphabet_": alphabets.TWO_VALUED,
        "weights_": Tensor("float64", "units units", in_place=True),
        "bias_": Tensor("float64", "units", in_place=True),
        "mask_": Tensor("bool", "units units"),
        "clamped_correlations_": _SQUARE,
        "free_correlations_": _SQUARE,
        # Running means of the gradient and of its square, with the biases' on the diagonal.
        "velocity_": _SQUARE,
        "power_": _SQUARE,
        # The running mean of each unit while clamped.
        "means_": Tensor("float64", "units"),
        "chains_": Tensor("int8", f"{N_SETS} {LANES} units", optional=True),
    }

    n_hidden: int
    mask: Any
    init: Any
    temperature: float
    algorithm: str
    momentum: float
    weight_decay: float
    batch_size: int
    threshold: float | None
    alphabet_: str
    weights_: Array
    bias_: Array
    chains_: Array | None

    def _read(self, X: Array, alphabet: str) -> tuple[Array, str]:
        """Return rows with no unknown unit as spins, and their alphabet."""
        if X.dtype.kind == "f":
            as_floats(X)
        values = alphabets.binarise(X, self.threshold)
        alphabet = alphabets.require_two_valued(values, alphabet)
        return alphabets.to_spins(values, alphabet), alphabet

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        X = check_rows(self, X, reset=reset)
        if not reset and X.shape[1] + self.n_hidden != len(self.bias_):
            raise ValueError(f"n_hidden changed to {self.n_hidden}. Call fit again.")
        spins, self.alphabet_ = self._read(X, "ones" if reset else self.alphabet_)
        return Rows(spins)

    def _check_mask(self, n_units: int) -> Array:
        is_pair = ~np.eye(n_units, dtype=bool)
        if self.mask is None:
            return is_pair
        mask = check_matrix(self.mask, "mask")
        if mask.shape != is_pair.shape:
            raise ValueError(
                f"mask has shape {mask.shape}, but there are {n_units} units, visible and hidden."
            )
        if not (np.isin(mask, (0, 1)).all() and np.array_equal(mask, mask.T)):
            raise ValueError("mask must be symmetric, and hold only booleans or 0 and 1.")
        return is_pair & mask.astype(bool)

    def _check_consistency(self) -> None:
        if not np.array_equal(self.weights_, self.weights_.T) or self.weights_.diagonal().any():
            raise ValueError("The weights must be symmetric, with a zero diagonal.")
        if self.weights_[~self.mask_].any() or not np.array_equal(self.mask_, self.mask_.T):
            raise ValueError("The mask must be symmetric, and allow every weight that is not zero.")
        if len(self.bias_) < self.n_features_in_:
            raise ValueError("There are fewer units than features.")

    def _initialise(self, batch: Rows) -> None:
        n_visible, batch = self.n_features_in_, batch.in_memory()
        n_units = n_visible + int(self.n_hidden)
        require_memory(_MATRICES * 8 * n_units**2, f"A machine of {n_units:,} units")
        self.mask_ = self._check_mask(n_units)
        means = np.zeros(n_units)
        means[:n_visible] = batch.X.sum(axis=0) / (batch.n_rows + 2)
        rng = random.generator(self.seed_, _START)
        weights = rng.normal(scale=_NOISE / n_units**0.5, size=(n_units, n_units)) * self.mask_
        rows = batch.sample(self._count_warmup_rows(), self.seed_).X
        between = slice(n_visible, None), slice(n_visible)
        dividing = dividing_weights(rows - rows.mean(axis=0), self.mask_[between], rng)
        weights[between] += 2 * dividing / max(1, len(dividing) / 4) ** 0.5
        weights = with_diagonal(weights, 0.0)
        self.weights_ = weights * float(self.temperature)
        self.bias_ = (np.arctanh(means) - weights @ means) * float(self.temperature)
        self.clamped_correlations_, self.free_correlations_ = np.eye(n_units), np.eye(n_units)
        self.velocity_, self.power_ = np.zeros_like(weights), np.zeros_like(weights)
        self.means_, self.chains_ = means, None
        if not isinstance(self.init, str):
            given = as_floats(check_matrix(self.init[0], "init"), "init", dtype=np.float64)
            if given.shape != weights.shape:
                raise ValueError(f"init has weights of shape {given.shape}, not {weights.shape}.")
            self.weights_, self.bias_ = given.copy(), one_or_each(self.init[1], "bias", n_units)
            self._check_consistency()

    def _count_steps(self, batch: Rows) -> int:
        return -(-batch.n_rows // int(self.batch_size))

    def _step_work(self, batch: Rows) -> float:
        return 1e7 + 1e3 * self.weights_.size

    def _auto_epochs(self, batch: Rows) -> int:
        return -(-_AUTO_STEPS // self._count_steps(batch))

    def _stream_horizon(self) -> int:
        return 2 * _AUTO_STEPS

    def _auto_rate(self) -> schedules.Schedule:
        # Each weight moves by about the rate, and a unit's field adds up those moves.
        rate = min(_RATE / max(1, int(self.mask_.sum(axis=1).max())), 0.3)
        # A longer fit takes shorter steps: hidden units would go on to learn rare rows by heart.
        rate *= min(1, self._stream_horizon() / self.horizon_)
        return schedules.cosine(rate, rate / 50)

    def _scaled(self) -> tuple[Array, Array]:
        """Return the weights and biases in units of the temperature."""
        return self.weights_ / float(self.temperature), self.bias_ / float(self.temperature)

    def _advance(self, batch: Rows, start: int, stop: int) -> None:
        n_steps = self._count_steps(batch)
        for at, rate in zip(range(start, stop), self._rates(stop - start), strict=True):
            # Batches are of one size, so that no last row gets a step to itself.
            rows = batch.order[at * batch.n_rows // n_steps : (at + 1) * batch.n_rows // n_steps]
            step = self.n_steps_ + at - start
            clamped, free = self._run_phases(batch.X[rows], step)
            self.clamped_correlations_ = with_diagonal(clamped, 1.0)
            self.free_correlations_ = with_diagonal(free, 1.0)
            if batch.is_stream and self.learning_rate == "auto":
                rate *= (len(rows) / self.batch_size) ** 0.25
            share = min(0.1, len(rows) / 100)
            self.means_ = self.means_ + share * (clamped.diagonal() - self.means_)
            error = self._move(clamped - free, self.means_, rate, step)
            batch.tally[0] += error * len(rows)
            batch.notes["error"] = error

    def _run_phases(self, visible: Array, step: int) -> tuple[Array, Array]:
        """Return the clamped and the free correlations, with the means on their diagonals."""
        weights, bias = self._scaled()
        n_units, may_enumerate = len(bias), self.algorithm == "auto"
        is_small = may_enumerate and n_units <= correlations.MOST_FREE
        has_few_hidden = n_units - visible.shape[1] <= correlations.MOST_CLAMPED * may_enumerate
        if not (is_small and has_few_hidden):
            network = Network.of(weights, bias)
        if has_few_hidden:
            clamped = correlations.exact_clamped(weights, bias, visible)
        else:
            seed = self.seed_ ^ _CLAMPED << 56
            clamped = correlations.sampled_clamped(
                network, visible, seed, step, N_SETS * LANES // 2
            )
        if is_small:
            return clamped, correlations.exact_free(weights, bias)
        seed = self.seed_ ^ _FREE << 56
        if self.chains_ is None:
            shape = N_SETS, LANES, n_units
            self.chains_ = 2 * random.generator(seed).integers(2, size=shape, dtype=np.int8) - 1
        self.chains_ = run_free(network, self.chains_, seed, step)
        return clamped, correlations.of_states(self.chains_.reshape(-1, n_units))

    def _move(self, difference: Array, means: Array, rate: float, step: int) -> float:
        """Change the weights and biases, and return the root mean square of the difference."""
        is_learned = self.mask_ | np.eye(len(means), dtype=bool)
        error = float(np.sqrt(np.square(difference[is_learned]).mean()))
        if is_auto := self.learning_rate == "auto":
            difference = correlations.centred(difference, means)
        gradient = (difference - self.weight_decay / self.temperature * self.weights_) * is_learned
        self.velocity_ = self.momentum * self.velocity_ + (1 - self.momentum) * gradient
        self.power_ = correlations.update_power(self.power_, gradient, step)
        change = rate * self.velocity_
        if is_auto:
            change *= self.temperature / (np.sqrt(self.power_) + 1e-4)
            change = correlations.uncentred(change, means)
        self.weights_ += with_diagonal(change, 0.0)
        self.bias_ += change.diagonal()
        return error
