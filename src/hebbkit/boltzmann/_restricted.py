"""What a fitted restricted machine answers, in the caller's units and alphabet."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import logit

from hebbkit._base import alphabet, params
from hebbkit._core.exposed import fitted_property
from hebbkit._data.checks import as_floats, check_rows, first_place
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import Learner
from hebbkit._schema.record import Tensor
from hebbkit._core.transformer import Transformer
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._engine.threads import block_rows, map_rows
from hebbkit.boltzmann._distribution import Distribution
from hebbkit.boltzmann._gibbs import Machine
from hebbkit.boltzmann.likelihood import LogPartition

KINDS = params.one_of("bernoulli", "gaussian")
#: Scaling to 0..1 may overshoot by rounding.
ROUNDING = 1e-6


class Restricted(Transformer, Learner):
    """The parameters of a restricted Boltzmann machine, and inference from them."""

    _state = {
        "weights_": Tensor("float", "hidden features"),
        "bias_": Tensor("float", "hidden"),
        "visible_bias_": Tensor("float", "features"),
        "visible_centre_": Tensor("float32", "features"),
        "offset_": Tensor("float64", "features"),
        "spread_": Tensor("float64", "features"),
        "noise_": Tensor("float32", "features"),
        "visible_": KINDS,
        "alphabet_": alphabet.ANY_ALPHABET,
        "threshold_": params.number() | params.NONE,
    }

    weights_: Array
    bias_: Array
    visible_bias_: Array
    visible_centre_: Array
    offset_: Array
    spread_: Array
    noise_: Array
    visible_: str
    alphabet_: str
    threshold_: float | None

    @property
    def _n_features_out(self) -> int:
        return len(self.weights_)

    @fitted_property
    def deviation_(self) -> Array:
        """The deviation of each Gaussian unit given the hidden layer, in the data's units."""
        return np.asarray(self.spread_ * self.noise_)

    def _machine(self) -> Machine:
        is_gaussian = self.visible_ == "gaussian"
        # Halfway from uniform to the data's means, annealing misses fewer modes than from those.
        base = self.visible_centre_ if is_gaussian else logit(self.visible_centre_) / 2
        return Machine(self.weights_.T, self.visible_bias_, self.bias_, base, is_gaussian)

    def _prepare(self) -> None:
        self._ready = Distribution(self._machine(), self.seed_)

    def _check_consistency(self) -> None:
        if not self.weights_.size or (self.deviation_ <= 0).any():
            raise ValueError("weights_ must not be empty, and spread_ and noise_ must be above 0.")
        centre = self.visible_centre_
        if self.visible_ == "bernoulli" and ((centre <= 0) | (centre >= 1)).any():
            raise ValueError("visible_centre_ must lie between 0 and 1.")

    def _bernoulli_alphabet(self, X: Array, known: str) -> str:
        """Return the alphabet of rows for binary units; "real" stands for probabilities."""
        found = alphabet.detect(X, known)
        if found != "real":
            return found
        if known == "bipolar":
            return alphabet.require_two_valued(X, known)
        if (is_stray := (X < -ROUNDING) | (X > 1 + ROUNDING)).any():
            index, place = first_place(is_stray)
            raise ValueError(
                f"X contains {X[index]:g} at {place}, but the visible units are Bernoulli: they "
                "take 0 and 1, probabilities, or -1 and 1 throughout. Fit with threshold= to turn "
                "numbers into bits, or with visible='gaussian'."
            )
        return found

    def _read(self, X: Any, *, is_cue: bool = False) -> tuple[Array, str]:
        """Return checked rows, and the alphabet in which to read and answer them."""
        self._require_fitted()
        X = alphabet.binarise(check_rows(self, X), self.threshold_)
        if X.dtype.kind == "f":
            as_floats(X, allow_nan=is_cue)
        if X.dtype == bool and self.visible_ == "bernoulli":
            return X, "binary"
        symbols = alphabet.for_cues(self.alphabet_, X)
        if is_cue and symbols == "bipolar":
            alphabet.to_spins(X, symbols)
        # Scaled test data may overshoot [0, 1], so a model of probabilities takes any number.
        elif symbols != "real":
            self._bernoulli_alphabet(X, symbols)
        return X, symbols

    def _to_units(self, X: Array, symbols: str) -> Array:
        if self.visible_ == "gaussian":
            return np.asarray((X - self.offset_) / self.deviation_)
        return (X + 1.0).astype(np.float64) / 2 if symbols == "bipolar" else X.astype(np.float64)

    def _from_units(self, values: Array, symbols: str) -> Array:
        if self.visible_ == "gaussian":
            return np.asarray(values * self.deviation_ + self.offset_)
        return 2 * values - 1 if symbols == "bipolar" else values

    def _map(self, function: Callable[[Array], Array], X: Array, symbols: str) -> Array:
        block = block_rows(self.weights_.size + 64 * sum(self.weights_.shape))
        return map_rows(lambda rows: function(self._to_units(rows, symbols)), X, block, self.n_jobs)

    @rowwise
    def transform(self, X: Any) -> Array:
        """Return the probability that each hidden unit is on."""
        X, symbols = self._read(X)
        dtype = _float_type(X)
        return self._map(lambda rows: self._ready.hidden_means(rows).astype(dtype), X, symbols)

    @rowwise
    def reconstruct(self, X: Any) -> Array:
        """Return the visible means after one pass up and down, on the scale of the data."""
        X, symbols = self._read(X)
        ready = self._ready
        means = self._map(lambda rows: ready.visible_means(ready.hidden_means(rows)), X, symbols)
        return self._from_units(means, symbols).astype(_float_type(X), copy=False)

    @rowwise
    def free_energy(self, X: Any) -> Array:
        """Return each row's F, for which ``ln p = -F - ln Z``."""
        X, symbols = self._read(X)
        return self._map(self._ready.free_energy, X, symbols)

    def log_partition(
        self, method: str = "auto", *, n_runs: int = 128, n_steps: int = 10_000
    ) -> LogPartition:
        """Return ln Z and its standard error. The result is kept until the model learns again.

        "exact" enumerates the smaller binary layer. "ais" is annealed importance sampling, with
        ``n_runs`` chains over ``n_steps`` temperatures. "auto" is exact where that takes seconds.
        """
        self._require_fitted()
        params.one_of("auto", "exact", "ais").check("method", method)
        params.integer(2).check("n_runs", n_runs)
        params.integer(1).check("n_steps", n_steps)
        if method == "exact" or (method == "auto" and self._ready.is_enumerable):
            value, error = self._ready.exact_log_partition(self.n_jobs)
        else:
            value, error = self._ready.annealed_log_partition(n_runs, n_steps, self.n_jobs)
        return LogPartition(value + float(np.log(self.deviation_).sum()), error)

    @rowwise
    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood in nats; for Gaussian units, its log-density.

        A row of probabilities has no likelihood of its own, and gets ``-F - ln Z`` at its values.
        """
        return -self.free_energy(X) - self.log_partition().value

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean log-likelihood in nats."""
        return float(self.score_samples(X).mean())

    @rowwise
    def pseudo_log_likelihood(self, X: Any) -> Array:
        """Return each row's sum, over all its bits, of ln p(bit | the other bits)."""
        X, symbols = self._read(X)
        if self.visible_ == "gaussian":
            raise ValueError("Pseudo-likelihood needs Bernoulli units. Use score_samples.")
        alphabet.require_two_valued(X, "binary" if symbols == "real" else symbols)
        return self._map(self._ready.pseudo_log_likelihood, X, symbols)

    def sample(self, n_samples: int = 1, *, n_steps: int = 1000, random_state: Any = None) -> Array:
        """Draw independent rows. With a ``random_state`` here or in the model, calls repeat.

        Draws are exact where a layer can be enumerated. Otherwise each ends a chain of ``n_steps``
        sweeps, which cools during the first half.
        """
        self._require_fitted()
        params.integer(1).check("n_samples", n_samples)
        require_memory(32 * n_samples * sum(self.weights_.shape), "The samples")
        params.integer(1).check("n_steps", n_steps)
        seed = self._seed_of_call(random_state)
        values = self._ready.sample(int(n_samples), int(n_steps), seed, self.n_jobs)
        values = self._from_units(values, self.alphabet_)
        return values if self.visible_ == "gaussian" else values.astype(np.int8)

    @rowwise
    def complete(self, X: Any, *, n_steps: int = 200, random_state: Any = None) -> Array:
        """Fill in what is unknown: NaN, and also 0 among bipolar values.

        Chains run for ``n_steps`` sweeps with the known units clamped. An unknown bit gets its
        likelier value, and an unknown number or probability its mean.
        """
        X, symbols = self._read(X, is_cue=True)
        params.integer(1).check("n_steps", n_steps)
        # The noise only serves an estimate, which should not change from call to call.
        seed = self._seed_of_call(self.seed_ if random_state is None else random_state)
        is_unknown = np.isnan(X) | ((X == 0) & (symbols == "bipolar"))
        rows = np.flatnonzero(is_unknown.any(axis=1))
        cues = np.where(is_unknown[rows], np.nan, self._to_units(X[rows], symbols))
        means = self._ready.expect(cues, int(n_steps), seed, self.n_jobs)
        guesses = self._from_units(means if symbols == "real" else 1.0 * (means > 0.5), symbols)
        completed = X.astype(np.int8) if X.dtype.kind == "u" and symbols == "bipolar" else X.copy()
        completed[rows] = np.where(is_unknown[rows], guesses, X[rows])
        return completed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _float_type(X: Array) -> type:
    return np.float32 if X.dtype == np.float32 else np.float64
