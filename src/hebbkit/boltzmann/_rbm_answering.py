"""The methods with which a fitted `RBM` answers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.model import Model
from hebbkit._core.rowwise import rowwise
from hebbkit._core.transformer import Transformer
from hebbkit._data.checks import float_dtype
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._schema import params
from hebbkit._schema.params import RandomState
from hebbkit.boltzmann._rbm_input import require_bits
from hebbkit.boltzmann._rbm_queries import fill_in, map_units, pseudo_log_likelihood, read_queries
from hebbkit.boltzmann._rbm_state import RBMState
from hebbkit.boltzmann.likelihood import LogPartition


class RBMAnswering(Transformer, Model[RBMState]):
    """`RBM` adds the parameters and the learning."""

    @rowwise
    def transform(self, X: ArrayLike) -> Array:
        """Give the probability that each hidden unit is on.

        Returns
        -------
        array of shape (rows, n_hidden)
        """
        X, alphabet = read_queries(self._state, self._domain, X)
        dtype = float_dtype(X.dtype)
        return map_units(lambda p, v: p.hidden_means(v), self._state, X, alphabet, self._ops, dtype)

    @rowwise
    def reconstruct(self, X: ArrayLike) -> Array:
        """Give the visible means after one pass up and down.

        Returns
        -------
        array of shape (rows, features), on the scale of the data
        """
        X, alphabet = read_queries(self._state, self._domain, X)
        means = map_units(
            lambda p, v: p.visible_means(p.hidden_means(v)), self._state, X, alphabet, self._ops
        )
        return self._state.from_units(means, alphabet).astype(float_dtype(X.dtype), copy=False)

    @rowwise
    def free_energy(self, X: ArrayLike) -> Array:
        """Give each row's F, for which ``ln p = -F - ln Z``.

        Returns
        -------
        array of shape (rows,)
        """
        X, alphabet = read_queries(self._state, self._domain, X)
        return map_units(lambda p, v: p.free_energy(v), self._state, X, alphabet, self._ops)

    def log_partition(
        self, method: str = "auto", *, n_runs: int = 128, n_steps: int = 10_000
    ) -> LogPartition:
        """Work out ln Z. The result is kept until the model learns again.

        "exact" enumerates the smaller discrete layer. "ais" is annealed importance sampling, with
        ``n_runs`` chains over ``n_steps`` temperatures. "auto" is exact where that takes seconds.

        The chains can miss a narrow mode, so modes are also sought by mean-field descent, and up to
        16 missed ones get chains of their own. No search is sure to find all. A missed mode makes
        likelihoods look too high, and does not show in the error.

        Returns
        -------
        LogPartition
            Its ``value`` and standard ``error``.
        """
        p = self._state.distribution
        params.one_of("auto", "exact", "ais").check("method", method)
        params.integer(2).check("n_runs", n_runs)
        params.integer(1).check("n_steps", n_steps)
        if method == "exact" or (method == "auto" and p.is_enumerable):
            value, error = p.exact_log_partition(self._ops)
        else:
            value, error = p.annealed_log_partition(n_runs, n_steps, self.seed_, self._ops)
        return LogPartition(value + float(np.log(self._state.deviation).sum()), error)

    @rowwise
    def score_samples(self, X: ArrayLike) -> Array:
        """Give each row's log-likelihood; for Gaussian units, its log-density.

        A row of probabilities has no likelihood of its own, and gets ``-F - ln Z`` at its values.

        Returns
        -------
        array of shape (rows,), in nats
        """
        return -self.free_energy(X) - self.log_partition().value

    def score(self, X: ArrayLike, y: None = None) -> float:
        """Give the mean log-likelihood.

        Returns
        -------
        float, in nats
        """
        return float(self.score_samples(X).mean())

    @rowwise
    def pseudo_log_likelihood(self, X: ArrayLike) -> Array:
        """Give each row's sum, over its bits and categories, of ln p(value | the other values).

        It needs no ln Z, and refuses Gaussian units.

        Returns
        -------
        array of shape (rows,)
        """
        X, alphabet = read_queries(self._state, self._domain, X)
        if not self._state.layer.is_discrete:
            raise ValueError(
                "Pseudo-likelihood needs Bernoulli or categorical units. Use score_samples."
            )
        require_bits(X, "binary" if alphabet == "real" else alphabet)
        return pseudo_log_likelihood(self._state, X, alphabet, self._ops)

    def sample(
        self,
        n_samples: int = 1,
        *,
        n_steps: int = 1000,
        probabilities: bool = False,
        random_state: RandomState = None,
    ) -> Array:
        """Draw rows. With a ``random_state`` here or in the model, calls repeat.

        Draws are exact where a layer can be enumerated. Otherwise each ends a chain of ``n_steps``
        sweeps, which cools during the first half, and is then offered jumps between modes. The
        shares of very sharp modes are approximate.

        Returns
        -------
        array of shape (n_samples, features)
            With ``probabilities``, each unit's chance of being on, or a Gaussian unit's mean, given
            the drawn hidden state.
        """
        state = self._state
        params.integer(1).check("n_samples", n_samples)
        require_memory(32 * n_samples * sum(state.weights.shape), "The samples")
        params.integer(1).check("n_steps", n_steps)
        params.FLAG.check("probabilities", probabilities)
        seed, p = self._seed_of_call(random_state), state.distribution
        values = p.sample(int(n_samples), int(n_steps), seed, self._ops, as_means=probabilities)
        if probabilities:
            return state.from_units(values, "real")
        values = state.from_units(values, self._domain.alphabet)
        return values if state.is_gaussian else values.astype(np.int8)

    @rowwise
    def complete(
        self,
        X: ArrayLike,
        *,
        n_steps: int = 200,
        probabilities: bool = False,
        random_state: RandomState = None,
    ) -> Array:
        """Fill in what is unknown: NaN, 0 among bipolar values, and a categorical group of 0s.

        Chains run for ``n_steps`` sweeps with the known units clamped. Modes that they miss are
        found by mean-field descent, and given their share. A cue that fits at least a 32nd of the
        model's samples is answered from 2,048 of those instead.

        Returns
        -------
        array of shape (rows, features)
            An unknown number or probability has its mean. An unknown bit or category first gets its
            likeliest value. Such values may not go together, so if the row's numbers are all known,
            each is then changed if that makes the row five times as probable. With
            ``probabilities``, each bit and category has its chance of being on.
        """
        X, alphabet = read_queries(self._state, self._domain, X, is_cue=True)
        params.integer(1).check("n_steps", n_steps)
        params.FLAG.check("probabilities", probabilities)
        # The noise only serves an estimate, which should not change from call to call.
        seed = self._seed_of_call(self.seed_ if random_state is None else random_state)
        return fill_in(
            self._state, X, alphabet, int(n_steps), seed, self._ops, as_means=probabilities
        )

    def _acceptable(self, ones: Any) -> Any:
        is_plain = ~self._state.layer.is_member
        return ones if is_plain.all() or ones.shape[1] != len(is_plain) else ones * is_plain
