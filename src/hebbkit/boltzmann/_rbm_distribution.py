"""The distribution that a restricted machine defines: its likelihood, and draws from it."""

import functools

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._ops import Ops, gibbs, serial_blas
from hebbkit._ops.gibbs_kernels import RBMParameters
from hebbkit._ops.logistic_units import flip_ratios, sigmoid, softplus_sums
from hebbkit._ops.visible_units import VisibleLayer
from hebbkit.boltzmann import _missed_modes, _rbm_cues
from hebbkit.boltzmann._missed_modes import Modes, Runs, entropy
from hebbkit.boltzmann._rbm_jumps import metropolis_jumps
from hebbkit.boltzmann.likelihood import LogPartition, bit_patterns

# Enumeration is chosen up to this many units, and this many terms in all.
_EASY_BITS, _EASY_TERMS = 22, 1 << 30
_MOST_BITS = 30
# Where a unit's weights add up to more, a product of their exponentials could overflow.
_LARGEST_EXPONENT = 600.0
# Smaller gains would get more bits wrong, on the whole, than each one's likeliest value does.
_LEAST_GAIN = np.log(5)
_SCOUTS, _STRONG_UNITS, _SWEEPS_FOR_A_JUMP = 32, 112, 25
_MOST_DESCENT_STEPS, _LEAST_MODE_RUNS = 100, 16


class Distribution:
    """Answers questions about fixed parameters. Rows are float64, in the machine's own units."""

    def __init__(
        self, rbm: RBMParameters, layer: VisibleLayer, chains: Array, strides: Array
    ) -> None:
        self._given, self._layer, self._chains, self._strides = rbm, layer, chains, strides
        self._n_hidden = rbm.weights.shape[1]
        self._enumerates_hidden = not layer.is_discrete or 1 << self._n_hidden <= layer.n_states
        self._n_states = 1 << self._n_hidden if self._enumerates_hidden else layer.n_states
        n_terms = max(rbm.weights.shape) * self._n_states
        self.is_enumerable = self._n_states <= 1 << _EASY_BITS and n_terms <= _EASY_TERMS
        self._partitions: dict[tuple[int, ...], LogPartition] = {}
        self._samples: dict[int, Array] = {}

    @functools.cached_property
    def _rbm(self) -> RBMParameters:
        return self._given.astype(np.float64)

    @functools.cached_property
    def _transposed_weights(self) -> Array:
        return self._rbm.weights.T.copy()

    def _hidden_fields(self, visible: Array) -> Array:
        return gibbs.affine(visible, self._rbm.weights, self._rbm.hidden_bias)

    def _category_chances(self, visible: Array, fields: Array, group: Array) -> Array:
        """Return ln p(category | all other visible units), for each category of a group."""
        weights, zeros = self._rbm.weights[group], np.zeros(self._n_hidden)
        others = fields - gibbs.affine(np.ascontiguousarray(visible[:, group]), weights, zeros)
        sums = softplus_sums((others[:, None] + weights).reshape(-1, self._n_hidden))
        masses = sums.reshape(len(visible), -1) + self._rbm.visible_bias[group]
        return np.asarray(log_softmax(masses, axis=1))

    def _with_categories(self, visible: Array) -> tuple[Array, Array | float]:
        """Give each unknown group its likeliest category. Return the rows, and ln of that chance.

        Groups are settled in turn, with the later ones at their usual shares. So the chance is
        exact for a row that lacks one, and an estimate for a row that lacks more.
        """
        layer = self._layer
        if not layer.has_groups or not (is_unknown := layer.group_sums(visible) == 0).any():
            return visible, 0.0
        visible, log_chances = visible.copy(), np.zeros(len(visible))
        # The base has half the fields of the data's shares.
        usual = layer.means(2 * self._rbm.base_bias[None])[:, layer.members]
        visible[:, layer.members] += layer.spread(is_unknown) * usual
        for group, lacks_it in zip(layer.groups, is_unknown.T, strict=True):
            if (rows := np.flatnonzero(lacks_it)).size:
                own = visible[rows]
                chances = self._category_chances(own, self._hidden_fields(own), group)
                visible[rows[:, None], group] = chances.argmax(axis=1)[:, None] == range(len(group))
                log_chances[rows] += chances.max(axis=1)
        return visible, log_chances

    def hidden_means(self, visible: Array) -> Array:
        """Return the probability that each hidden unit is on."""
        return sigmoid(self._hidden_fields(self._with_categories(visible)[0]))

    def visible_means(self, hidden: Array) -> Array:
        """Return the mean of each visible unit."""
        fields = gibbs.affine(hidden, self._transposed_weights, self._rbm.visible_bias)
        return self._layer.means(fields)

    def free_energy(self, visible: Array) -> Array:
        """Return -ln of the sum of exp(-E) over the hidden states, and any unknown categories."""
        visible, log_chances = self._with_categories(visible)
        own = self._layer.energy(visible, self._rbm.visible_bias)
        return np.asarray(own + log_chances - softplus_sums(self._hidden_fields(visible)))

    def pseudo_log_likelihood(self, visible: Array) -> Array:
        """Return the sum over bits and groups of ln p(its value | all other visible units).

        A Gaussian unit gives ln of its value's chance against one that lies its stride higher, and
        the same for one lower.
        """
        visible, layer = self._with_categories(visible)[0], self._layer
        fields, total = self._hidden_fields(visible), np.zeros(len(visible))
        if layer.n_plain:
            for steps, own in layer.moves(visible, self._rbm.visible_bias, self._strides):
                gains = self._hidden_gains(fields, steps) + own
                total -= softplus_sums(np.ascontiguousarray(gains[:, layer.plain]))
        for group in layer.groups:
            chances = self._category_chances(visible, fields, group)
            total += chances[np.arange(len(visible)), visible[:, group].argmax(axis=1)]
        return total

    def climb(self, visible: Array, is_free: Array) -> Array:
        """Change free bits and categories, the best first, while a row gets far more probable."""
        visible, layer, rows = visible.copy(), self._layer, np.arange(len(visible))
        while rows.size:
            own = visible[rows]
            fields, gains = self._hidden_fields(own), np.zeros(own.shape)
            if not layer.is_gaussian:
                steps, energies = next(layer.moves(own, self._rbm.visible_bias, self._strides))
                gains = self._hidden_gains(fields, steps) + energies
            for group in layer.groups:
                chances = self._category_chances(own, fields, group)
                gains[:, group] = chances - (chances * own[:, group]).sum(axis=1, keepdims=True)
            gains[~is_free[rows]] = 0
            rises = gains.max(axis=1) > _LEAST_GAIN
            rows = rows[rises]
            visible[rows] = layer.changed(own[rises], gains[rises].argmax(axis=1))
        return visible

    def _hidden_gains(self, fields: Array, steps: Array) -> Array:
        """Return what each visible unit's step, alone, adds to ln of the sum over hidden states."""
        strong, exp_weights = self._exp_weights
        gains = np.log(flip_ratios(1.0 * (steps < 0), fields, exp_weights))
        for i in strong:
            moved = softplus_sums(fields + steps[:, i, None] * self._rbm.weights[i])
            gains[:, i] = moved - softplus_sums(fields)
        return np.asarray(gains)

    @functools.cached_property
    def _exp_weights(self) -> tuple[Array, Array]:
        """The units that would overflow; the others' ``exp(w * step)``, for a step up and down."""
        weights = self._rbm.weights * self._strides[:, None]
        strong = np.flatnonzero(np.abs(weights).sum(axis=1) > _LARGEST_EXPONENT)
        weights[strong] = 0
        ups = np.exp(weights)
        return strong, np.stack([ups, 1 / ups], axis=1)

    def _sum_out_visible(self, fields: Array) -> Array:
        return self._layer.log_sums(fields, self._rbm.visible_bias)

    def _states(self, numbers: Array) -> Array:
        """Return the states of the enumerated layer that have these numbers."""
        if self._enumerates_hidden:
            return bit_patterns(numbers, self._n_hidden).astype(np.float64)
        return self._layer.states(numbers)

    def _log_masses(self, numbers: slice) -> Array:
        """Return ln(Z p) for a run of the enumerated layer's states."""
        states = self._states(np.arange(numbers.start, numbers.stop))
        return self._hidden_masses(states) if self._enumerates_hidden else -self.free_energy(states)

    def _hidden_masses(self, states: Array) -> Array:
        """Return ln(Z p) for hidden states."""
        fields = states @ self._transposed_weights
        fields += self._rbm.visible_bias
        return np.asarray(states @ self._rbm.hidden_bias + self._sum_out_visible(fields))

    def exact_log_partition(self, ops: Ops) -> LogPartition:
        """Sum over the states of the discrete layer that has fewer."""
        if self._n_states > 1 << _MOST_BITS:
            raise ValueError(
                f"The 2**{self._n_states.bit_length() - 1} states of the smaller discrete layer "
                "are too many to enumerate. Use method='ais'."
            )
        if () not in self._partitions:
            parts = ops.map_slices(
                lambda run: logsumexp(self._log_masses(run)),
                self._n_states,
                self._given.weights.size,
            )
            self._partitions[()] = LogPartition(float(logsumexp(parts)), 0.0)
        return self._partitions[()]

    def annealed_log_partition(
        self, n_runs: int, n_steps: int, seed: int, ops: Ops
    ) -> LogPartition:
        """Estimate ln Z by annealed importance sampling from the base."""
        betas = np.linspace(0, 1, n_steps + 1)

        def anneal(base: Array, count: int, turn: int) -> Runs:
            rows = gibbs.anneal(
                self._given._replace(base_bias=base), count, betas, seed ^ turn, ops
            )
            return Runs(rows.log_weights + self._base_mass(base), rows.hidden)

        def anneal_from(hidden: Array, turn: int) -> Runs:
            base = hidden @ self._transposed_weights + self._rbm.visible_bias
            return anneal(base, max(n_runs // 8, _LEAST_MODE_RUNS), turn + 1)

        if (key := (n_runs, n_steps, seed)) not in self._partitions:
            with serial_blas:
                runs = anneal(self._rbm.base_bias, n_runs, 0)
                found = _missed_modes.log_partition(runs, self._hints(), self._settle, anneal_from)
            self._partitions[key] = found
        return self._partitions[key]

    def _base_mass(self, fields: Array) -> float:
        """Return ln Z of independent units, of which the visible ones have these fields."""
        return float(self._sum_out_visible(fields[None])[0] + self._n_hidden * np.log(2))

    def _settle(self, hidden: Array) -> Modes:
        """Let the layers' means answer each other until they rest."""
        hidden, rbm = hidden.astype(np.float64), self._rbm
        for _ in range(_MOST_DESCENT_STEPS):
            fields, before = hidden @ self._transposed_weights + rbm.visible_bias, hidden
            hidden = sigmoid(self._layer.means(fields) @ rbm.weights + rbm.hidden_bias)
            if np.abs(hidden - before).max() < 1e-3:
                break
        visible_sums = self._sum_out_visible(hidden @ self._transposed_weights + rbm.visible_bias)
        return Modes(hidden, visible_sums + hidden @ rbm.hidden_bias + entropy(hidden))

    def _hints(self) -> Array:
        """Return hidden states near modes: the chains', and those that drive one visible unit most.

        No chain may be in the mode of a rare group of rows, but its units have strong weights.
        """
        weights = self._rbm.weights
        strong = weights[np.argsort(-np.abs(weights).sum(axis=1))[:_STRONG_UNITS]]
        return np.vstack([self._chains[:_SCOUTS], strong > 0, strong < 0])

    @functools.cached_property
    def _modes(self) -> Modes:
        with serial_blas:
            return _missed_modes.search([self._hints()], self._settle)

    def sample(self, count: int, n_steps: int, seed: int, ops: Ops, *, as_means: bool) -> Array:
        """Draw independent rows: exactly if a layer can be enumerated, else by annealed chains.

        ``as_means`` draws hidden states, and returns the visible means that they give.
        """
        rng = random.generator(seed)
        if not self.is_enumerable:
            states = self._annealed_states(count, n_steps, seed, ops)
        else:
            parts = ops.map_slices(self._log_masses, self._n_states, self._given.weights.size)
            chances = softmax(np.concatenate(parts))
            states = self._states(rng.choice(self._n_states, count, p=chances))
            if not self._enumerates_hidden:
                if not as_means:
                    return states
                states = 1.0 * (rng.random((count, self._n_hidden)) < self.hidden_means(states))
        means = self.visible_means(states)
        return means if as_means else self._layer.draw(means, rng)

    def _annealed_states(self, count: int, n_steps: int, seed: int, ops: Ops) -> Array:
        """Return the hidden states of chains that cool, and then jump between the modes.

        Cooling alone favours broad modes. The jumps aim at what further chains found, at where
        training left its own, and at the modes that mean-field descent finds.
        """
        betas = _cool_then_hold(n_steps)
        chains = gibbs.anneal(self._given, count + _SCOUTS, betas, seed, ops)
        hidden, modes = chains.hidden[:count].astype(np.float64), self._modes

        def jump(at: slice) -> Array:
            rng = random.generator(seed, at.start, 1)
            trained = self._chains[rng.integers(len(self._chains), size=_SCOUTS)]
            # A bound may fall far short of a mode's mass, so light ones get more than their share.
            settled = rng.choice(modes.means, _SCOUTS, p=softmax(modes.bounds / 4))
            starts = np.vstack([chains.hidden[count:], trained, settled])
            fields = self._hidden_fields(self._layer.draw(self.visible_means(starts), rng))
            return metropolis_jumps(hidden[at], fields, self._hidden_masses, rng, n_offers)

        n_offers = n_steps // _SWEEPS_FOR_A_JUMP
        return np.concatenate(ops.map_slices(jump, count, self._given.weights.size))

    def conditional_means(self, cues: Array, n_steps: int, seed: int, ops: Ops) -> Array:
        """Return the mean of each unit that is NaN in a cue, given those that are not."""
        if not len(cues):
            return cues

        def draw() -> Array:
            if seed not in self._samples:
                size = _rbm_cues.N_SAMPLES, _rbm_cues.N_STEPS
                self._samples = {seed: self.sample(*size, seed, ops, as_means=True)}
            return self._samples[seed]

        at_hand = self.visible_means(self._chains[:_SCOUTS].astype(np.float64))
        means = _rbm_cues.from_samples(cues, self._layer, at_hand, draw)
        rare, betas = np.isnan(means[:, 0]), _cool_then_hold(n_steps)

        def run(some: Array) -> gibbs.AnnealedRows:
            count = len(some) * gibbs.CHAINS_FOR_A_CUE
            return gibbs.anneal(self._given, count, betas, seed, ops, some)

        means[rare] = _rbm_cues.from_chains(cues[rare], self._layer, self._landscape, run)
        return means

    @functools.cached_property
    def _landscape(self) -> _rbm_cues.Landscape:
        (means, bounds), base = self._modes, self._rbm.base_bias
        return _rbm_cues.Landscape(
            means,
            self.visible_means(means),
            bounds - self._base_mass(base),
            self._layer.means(base[None].copy()),
        )


def _cool_then_hold(n_steps: int) -> Array:
    return np.minimum(np.arange(1, n_steps + 2) * 2 / n_steps, 1)
