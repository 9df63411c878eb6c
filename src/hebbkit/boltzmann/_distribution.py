"""The distribution that a restricted machine defines: its likelihood, and draws from it."""

import functools

import numpy as np
from scipy.special import expit, logsumexp, softmax

from hebbkit._engine import random
from hebbkit._engine.arrays import Array, padded_rows
from hebbkit._engine.driver import slices
from hebbkit._engine.threads import block_rows, map_blocks
from hebbkit.boltzmann import _gibbs
from hebbkit.boltzmann._gibbs import Chains, Machine
from hebbkit.boltzmann.likelihood import LogPartition, bit_patterns

# Enumeration is chosen up to this many units, and this many terms in all.
_EASY_BITS, _EASY_TERMS = 22, 1 << 30
_MOST_BITS = 30
# Where a unit's weights add up to more, a product of their exponentials could overflow.
_LARGEST_EXPONENT = 600.0
_CHAINS_IN_BLOCK = 64
_CHAINS_FOR_A_CUE = 16
_NOTHING_KNOWN = np.empty((0, 0), np.float32)


def in_precision(machine: Machine, dtype: type) -> Machine:
    """Return a copy for kernels, whose weights start on a cache line."""
    weights = padded_rows(machine.weights.reshape(1, -1), dtype)[0, : machine.weights.size]
    biases: list[Array] = [np.array(bias, dtype) for bias in machine[1:4]]
    return Machine._make([weights.reshape(machine.weights.shape), *biases, machine.is_gaussian])


def _affine(rows: Array, weights: Array, bias: Array) -> Array:
    out = np.empty((len(rows), len(bias)))
    _gibbs.fields(rows, weights, bias, out, np.empty(len(weights), np.int64))
    return out


def _softplus_sums(fields: Array) -> Array:
    _gibbs.softplus_sums(fields, sums := np.empty(len(fields)))
    return sums


def _squashed(fields: Array) -> Array:
    _gibbs.squash(fields.reshape(-1))
    return fields


def jump(machine: Machine, hidden: Array, rows: Array, rng: np.random.Generator) -> None:
    """Offer each chain, in place, a hidden state that one of these visible rows evokes.

    Gibbs sweeps cannot cross between sharp modes, whose shares would then go unlearned. This
    Metropolis-Hastings move can, and it leaves the machine's distribution as it is.
    """
    count, evoked = len(hidden), (rows @ machine.weights + machine.hidden_bias).astype(np.float64)
    offers = rng.random(hidden.shape) < expit(evoked[rng.integers(len(rows), size=count)])
    states = np.concatenate([hidden, offers])
    fields = (states @ machine.weights.T + machine.visible_bias).astype(np.float64)
    masses = (fields**2).sum(axis=1) / 2 if machine.is_gaussian else _softplus_sums(fields)
    chances = states @ evoked.T - _softplus_sums(evoked)
    top = chances.max(axis=1)
    offered = top + np.log(np.exp(chances - top[:, None]).sum(axis=1))
    merits = masses + states @ machine.hidden_bias - offered
    is_taken = merits[count:] - merits[:count] > -rng.standard_exponential(count)
    hidden[is_taken] = offers[is_taken]


class Distribution:
    """Answers questions about fixed parameters. Rows are float64, in the machine's own units."""

    def __init__(self, machine: Machine, seed: int) -> None:
        self._given, self._seed = machine, seed
        self._n_features, self._n_hidden = machine.weights.shape
        self._lists_hidden = machine.is_gaussian or self._n_hidden <= self._n_features
        self._n_bits = self._n_hidden if self._lists_hidden else self._n_features
        n_terms = max(machine.weights.shape) << self._n_bits
        self.is_enumerable = self._n_bits <= _EASY_BITS and n_terms <= _EASY_TERMS
        self._partitions: dict[tuple[int, ...], LogPartition] = {}

    @functools.cached_property
    def _machine(self) -> Machine:
        return in_precision(self._given, np.float64)

    @functools.cached_property
    def _downward(self) -> Array:
        return self._machine.weights.T.copy()

    def _hidden_fields(self, visible: Array) -> Array:
        return _affine(visible, self._machine.weights, self._machine.hidden_bias)

    def hidden_means(self, visible: Array) -> Array:
        """Return the probability that each hidden unit is on."""
        return _squashed(self._hidden_fields(visible))

    def visible_means(self, hidden: Array) -> Array:
        """Return the mean of each visible unit."""
        fields = _affine(hidden, self._downward, self._machine.visible_bias)
        return fields if self._machine.is_gaussian else _squashed(fields)

    def free_energy(self, visible: Array) -> Array:
        """Return -ln of the sum of exp(-E) over the hidden states."""
        bias = self._machine.visible_bias
        if self._machine.is_gaussian:
            own = np.square(visible - bias).sum(axis=1) / 2
        else:
            own = -np.einsum("ij,j->i", visible, bias)
        return np.asarray(own - _softplus_sums(self._hidden_fields(visible)))

    def pseudo_log_likelihood(self, visible: Array) -> Array:
        """Return the sum over binary units of ln p(unit | all other visible units)."""
        fields, flips, weights = (
            self._hidden_fields(visible),
            1 - 2 * visible,
            self._machine.weights,
        )
        chances, gains = (_squashed(fields.copy()), _squashed(-fields)), np.empty(visible.shape)
        _gibbs.flip_ratios(visible, *chances, self._growths, gains)
        strong = np.flatnonzero(np.abs(weights).sum(axis=1) > _LARGEST_EXPONENT)
        gains[:, strong] = 1
        np.log(gains, out=gains)
        for i in strong:
            flipped = _softplus_sums(fields + flips[:, i, None] * weights[i])
            gains[:, i] = flipped - _softplus_sums(fields)
        gains += flips * self._machine.visible_bias
        return -_softplus_sums(gains)

    @functools.cached_property
    def _growths(self) -> Array:
        """``exp(w)`` for turning a visible unit on, and ``exp(-w)`` for turning it off."""
        weights = np.clip(self._machine.weights, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
        return np.asarray(np.exp(np.stack([weights, -weights], axis=1)))

    def _sum_out_visible(self, fields: Array) -> Array:
        if not self._machine.is_gaussian:
            return _softplus_sums(fields)
        constant = self._n_features * np.log(2 * np.pi) - (self._machine.visible_bias**2).sum()
        return np.asarray(((fields**2).sum(axis=1) + constant) / 2)

    def _log_masses(self, numbers: slice) -> Array:
        """Return ln(Z p) for a run of the enumerated layer's states."""
        states = bit_patterns(self._n_bits, numbers).astype(np.float64)
        if not self._lists_hidden:
            return -self.free_energy(states)
        fields = states @ self._downward
        fields += self._machine.visible_bias
        return np.asarray(states @ self._machine.hidden_bias + self._sum_out_visible(fields))

    def exact_log_partition(self, n_jobs: int | None) -> LogPartition:
        """Sum over the states of the smaller binary layer."""
        if self._n_bits > _MOST_BITS:
            raise ValueError(
                f"The 2**{self._n_bits} states of the smaller binary layer are too many to "
                "enumerate. Use method='ais'."
            )
        if () not in self._partitions:
            block = block_rows(self._given.weights.size)
            parts = map_blocks(
                lambda run: logsumexp(self._log_masses(run)), 1 << self._n_bits, block, n_jobs
            )
            self._partitions[()] = LogPartition(float(logsumexp(parts)), 0.0)
        return self._partitions[()]

    def annealed_log_partition(self, n_runs: int, n_steps: int, n_jobs: int | None) -> LogPartition:
        """Estimate ln Z by annealed importance sampling from the base."""
        if (n_runs, n_steps) not in self._partitions:
            path = np.linspace(0, 1, n_steps + 1)
            log_weights = self._run(n_runs, path, self._seed, n_jobs)[0]
            base = self._sum_out_visible(self._machine.base_bias[None])[0]
            self._partitions[n_runs, n_steps] = LogPartition.from_importance_weights(
                log_weights + base + self._n_hidden * np.log(2)
            )
        return self._partitions[n_runs, n_steps]

    def _run(
        self, count: int, path: Array, seed: int, n_jobs: int | None, cues: Array | None = None
    ) -> list[Array]:
        """Anneal chains. Return their log weights, last visible states, and summed means."""
        machine = in_precision(self._given, np.float32)

        def run(rows: slice) -> tuple[Array, Array, Array]:
            n_chains = rows.stop - rows.start
            chains = Chains.start(np.zeros((n_chains, self._n_hidden)), self._n_features)
            known = _NOTHING_KNOWN
            if cues is not None:
                known = cues[np.arange(rows.start, rows.stop) // _CHAINS_FOR_A_CUE]
            sums = np.zeros(n_chains), np.zeros((n_chains, known.shape[1]))
            key = random.draw_seed(random.generator(seed, rows.start))
            for steps in slices(len(path) - 1, 2 * n_chains * machine.weights.size):
                _gibbs.anneal(machine, chains, path, known, key, steps, sums)
            return sums[0], chains.visible, sums[1]

        parts = map_blocks(run, count, _CHAINS_IN_BLOCK, n_jobs)
        return [np.concatenate(part) for part in zip(*parts, strict=True)]

    def sample(self, count: int, n_steps: int, seed: int, n_jobs: int | None) -> Array:
        """Draw independent rows: exactly if a layer can be enumerated, else by annealed chains."""
        if not self.is_enumerable:
            return self._run(count, _cool_then_hold(n_steps), seed, n_jobs)[1].astype(np.float64)
        rng, block = random.generator(seed), block_rows(self._given.weights.size)
        masses = np.concatenate(map_blocks(self._log_masses, 1 << self._n_bits, block, n_jobs))
        numbers = rng.choice(len(masses), count, p=softmax(masses))
        states: Array = (numbers[:, None] >> np.arange(self._n_bits) & 1).astype(np.float64)
        if not self._lists_hidden:
            return states
        means = self.visible_means(states)
        if self._machine.is_gaussian:
            return np.asarray(rng.normal(means))
        return (rng.random(means.shape) < means).astype(np.float64)

    def expect(self, cues: Array, n_steps: int, seed: int, n_jobs: int | None) -> Array:
        """Return the mean of each unit that is NaN in a cue, given those that are not."""
        path, means = _cool_then_hold(n_steps), np.empty(cues.shape)
        # The chains of all cues at once could dwarf the cues themselves.
        for first in range(0, len(cues), 256):
            part = cues[first : first + 256].astype(np.float32, order="C")
            sums = self._run(len(part) * _CHAINS_FOR_A_CUE, path, seed, n_jobs, part)[2]
            means[first : first + 256] = sums.reshape(len(part), -1, self._n_features).mean(axis=1)
        return means / int(np.count_nonzero(path[:-1] == 1))


def _cool_then_hold(n_steps: int) -> Array:
    return np.minimum(np.arange(1, n_steps + 2) * 2 / n_steps, 1)
