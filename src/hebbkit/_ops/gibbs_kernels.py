"""Block Gibbs sampling and contrastive divergence in a restricted Boltzmann machine.

Gaussian units have unit variance here, and categorical ones are drawn over the plain draws in their
places. A chain at inverse temperature beta follows ``base * (rbm / base) ** beta``, where the base
has no weights and no hidden biases, and so can be sampled directly.
"""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import random, simd, vector_math
from hebbkit._engine.arrays import Array, padded_rows
from hebbkit._engine.jit import inline, kernel, lean_kernel

# How fast the hidden centers follow the mean activities.
CENTER_RATE = 0.01
# The noise stays above this fraction of a column's scale: a repeated value would drive it to zero.
LEAST_NOISE = 0.1
# From so many rows with this share of units on, BLAS is faster than skipping those that are off.
_LEAST_DENSE_ROWS, _LEAST_DENSITY = 16, 0.18
#: How often each of a training row's unknown categories is drawn, if there are several.
GUESSING_SWEEPS = 2


class RBMParameters(NamedTuple):
    """An RBM, and the visible biases of its base."""

    #: Of shape (features, hidden), so that a visible unit that is off costs nothing.
    weights: Array
    visible_bias: Array
    hidden_bias: Array
    base_bias: Array
    is_gaussian: bool
    #: The categorical units, and where each group of them starts, as in `VisibleLayer`.
    members: Array
    starts: Array

    def astype(self, dtype: type) -> "RBMParameters":
        """Return a copy for kernels, whose weights start on a cache line."""
        weights = padded_rows(self.weights.reshape(1, -1), dtype)[0, : self.weights.size]
        biases: list[Array] = [np.array(bias, dtype) for bias in self[1:4]]
        return RBMParameters._make([weights.reshape(self.weights.shape), *biases, *self[4:]])


class Chains(NamedTuple):
    """One row for each chain. Only ``hidden`` carries over from one sweep to the next."""

    hidden: Array
    visible: Array
    #: The mean of each unit, given the other layer.
    hidden_means: Array
    visible_means: Array
    #: ln(rbm / base) of each chain's state, without the partition functions.
    log_ratio: Array

    @classmethod
    def start(cls, hidden: Array, n_features: int) -> "Chains":
        """Return chains that go on from a copy of these hidden states."""
        hidden = np.array(hidden, np.float32, order="C")
        visible, means = np.zeros((2, len(hidden), n_features), np.float32)
        return cls(hidden, visible, np.zeros_like(hidden), means, np.zeros(len(hidden)))


class CDSettings(NamedTuple):
    """The variant of contrastive divergence."""

    k: int
    is_persistent: bool
    n_temperatures: int
    is_centered: bool
    momentum: float
    weight_decay: float


class CDBuffers(NamedTuple):
    """What learning keeps beside the parameters. ``velocity`` is empty without momentum."""

    visible_center: Array
    hidden_center: Array
    noise: Array
    velocity: Array
    #: How many times the rate each visible unit's weights and bias learn at.
    gains: Array


@inline
def _copy(source: Array, target: Array) -> None:
    for at in range(source.size):
        target[at] = source[at]


@inline
def _list_active(values: Array, active: Array) -> int:
    count = 0
    for at in range(values.size):
        active[np.uint64(count)] = at
        count += simd.item(values, at) != 0
    return count


@inline
def _add_rows(total: Any, factors: Array, active: Array, rows: Array, at: int, width: Any) -> Any:
    count = rows.shape[1] - at
    for row in active:
        total = simd.fma(
            simd.item(factors, row), simd.load_part(rows, (row, at), width, count), total
        )
    return total


@lean_kernel
def affine(rows: Array, weights: Array, bias: Array, out: Array, active: Array) -> None:
    """``out = rows @ weights + bias``, with the same bits for a row alone as in a batch."""
    width = simd.lanes(out, 4)
    for row in range(len(rows)):
        live = active[: _list_active(rows[row], active)]
        for at in range(0, bias.size, width):
            total = simd.load_part(bias, at, width, bias.size - at)
            total = _add_rows(total, rows[row], live, weights, at, width)
            simd.store_part(out, (row, at), total, bias.size - at)


@inline
def _is_dense(rows: Array) -> bool:
    if len(rows) < _LEAST_DENSE_ROWS:
        return False
    n_on = 0
    for row in range(_LEAST_DENSE_ROWS):
        for i in range(rows.shape[1]):
            n_on += rows[row, i] != 0
    return bool(n_on > _LEAST_DENSITY * _LEAST_DENSE_ROWS * rows.shape[1])


@kernel
def _hidden_fields(visible: Array, rbm: RBMParameters, out: Array) -> None:
    """Like `affine`, but with bits that may depend on the other rows."""
    if not _is_dense(visible):
        affine(visible, rbm.weights, rbm.hidden_bias, out, np.empty(visible.shape[1], np.int64))
        return
    np.dot(visible, rbm.weights, out)
    for row in range(len(out)):
        for j in range(out.shape[1]):
            out[row, j] += rbm.hidden_bias[j]


@inline
def _sample_bernoulli(chances: Any, key: Any, at: int) -> Any:
    """Return 1 with each lane's chance and else 0. Two units share 64 random bits."""
    counters = simd.lane_numbers(simd.reinterpret(chances, np.uint64)) + np.uint64(at >> 1)
    words = simd.reinterpret(random.scramble(counters * random.GOLDEN + key), np.uint32)
    draws = (simd.convert(words >> 9, np.float32) + 0.5) * 2.0**-23
    return simd.select(draws < chances, simd.splat(1, chances), 0)


@lean_kernel
def _sample_layer(means: Array, states: Array, beta: float, key: Any) -> float:
    """Turn fields into probabilities in place, draw states, and return states . fields."""
    width = simd.lanes(means, 1)
    total = simd.zeros(means, width)
    for at in range(0, means.size, width):
        field = simd.load_part(means, at, width, means.size - at)
        chances = vector_math.logistic(field * beta)
        bits = _sample_bernoulli(chances, key, at)
        total = simd.fma(bits, field, total)
        simd.store_part(means, at, chances, means.size - at)
        simd.store_part(states, at, bits, means.size - at)
    return float(simd.total(total))


@inline
def _add_noise(means: Array, states: Array, key: Any) -> None:
    for at in range(0, means.size, 2):
        radius = np.sqrt(np.float32(-2) * np.log(np.float32(random.uniform(key, at))))
        angle = np.float32(2 * np.pi * random.uniform(key, at + 1))
        states[at] = means[at] + radius * np.cos(angle)
        if at + 1 < means.size:
            states[at + 1] = means[at + 1] + radius * np.sin(angle)


@inline
def _sample_softmax(fields: Array, chance: float) -> int:
    """Turn fields into probabilities in place, and return the place that a uniform draw picks."""
    chosen, total = 0, np.float32(0)
    for at in range(fields.size):
        chosen = at if fields[at] > fields[chosen] else chosen
    top = fields[chosen]
    for at in range(fields.size):
        fields[at] = np.exp(fields[at] - top)
        total += fields[at]
    for at in range(fields.size):
        fields[at] /= total
        chosen = at if 0 < chance <= fields[at] else chosen
        chance -= fields[at]
    return chosen


@lean_kernel
def _sample_groups(
    rbm: RBMParameters, fields: Array, known: Array, means: Array, states: Array, key: Any
) -> None:
    """Turn on one unit of each group, given the members' fields. A ``known`` 0 rules one out."""
    members, starts = rbm.members, rbm.starts
    for at in range(members.size):
        if known.size and known[members[at]] == 0:
            fields[at] = -np.inf
    for group in range(starts.size - 1):
        first, end = starts[group], starts[group + 1]
        chosen = first + _sample_softmax(fields[first:end], random.uniform(key, group))
        for at in range(first, end):
            means[members[at]], states[members[at]] = fields[at], at == chosen


@kernel
def _sweep(rbm: RBMParameters, chains: Chains, betas: Array, known: Array, key: Any) -> None:
    """Draw the visible layer and then the hidden one. ``known`` is empty, or NaN where free."""
    weights, bias, _, base, is_gaussian, members, _ = rbm
    group_fields = np.empty(members.size, np.float32)
    np.dot(chains.hidden, weights.T, chains.visible_means)
    for row in range(len(betas)):
        means, states = chains.visible_means[row], chains.visible[row]
        beta, log_ratio = np.float32(betas[row]), np.float32(0)
        for i in range(means.size):
            means[i] = base[i] + beta * (means[i] + bias[i] - base[i])
        for at in range(members.size):
            group_fields[at] = means[members[at]]
        if is_gaussian:
            _add_noise(means, states, random.draw(key, 2 * row))
        else:
            _sample_layer(means, states, np.float64(1), random.draw(key, 2 * row))
        if members.size:
            cue = known[row] if len(known) else group_fields[:0]
            _sample_groups(rbm, group_fields, cue, means, states, random.draw(key, ~row))
        for i in range(known.shape[1]):
            if known[row, i] == known[row, i]:
                states[i] = known[row, i]
        for i in range(means.size):
            log_ratio += (bias[i] - base[i]) * states[i]
        chains.log_ratio[row] = log_ratio
    _hidden_fields(chains.visible, rbm, chains.hidden_means)
    for row in range(len(betas)):
        chains.log_ratio[row] += _sample_layer(
            chains.hidden_means[row], chains.hidden[row], betas[row], random.draw(key, 2 * row + 1)
        )


@kernel
def anneal(
    rbm: RBMParameters, chains: Chains, path: Array, known: Array, seed: int, steps: Any, sums: Any
) -> None:
    """Sweep at ``path[step]`` for a range of steps.

    ``sums`` gains the log importance weights, and the visible means of sweeps at beta = 1.
    """
    (log_weights, means), betas = sums, np.empty(len(chains.hidden))
    for step in range(steps[0], steps[1]):
        betas.fill(path[step])
        _sweep(rbm, chains, betas, known, random.draw(seed, step))
        for row in range(len(betas)):
            log_weights[row] += (path[step + 1] - path[step]) * chains.log_ratio[row]
            if path[step] == 1:
                for i in range(means.shape[1]):
                    means[row, i] += chains.visible_means[row, i]


@lean_kernel
def _softplus_sum(fields: Array, more: Array, tails: Array) -> float:
    """Return the sum of ``ln(1 + exp(fields + more))``, with few logarithms."""
    width = simd.lanes(fields, 1)
    sums = simd.zeros(fields, width)
    for at in range(0, fields.size, width):
        count = fields.size - at
        x = simd.load_part(fields, at, width, count) + simd.load_part(more, at, width, count)
        sums += simd.maximum(x, 0)
        simd.store_part(tails, at, vector_math.exp(0 - simd.absolute(x)), count)
    total, product = np.float64(simd.total(sums)), 1.0
    for tail in tails:
        product *= 1.0 + tail
        if product > 1e300:
            total, product = total + np.log(product), 1.0
    return float(total + np.log(product))


@lean_kernel
def _set_unit(rbm: RBMParameters, row: Array, fields: Array, unit: int, value: float) -> None:
    """Change a visible unit, and the hidden fields with it."""
    change, row[unit] = np.float32(value - row[unit]), value
    if change:
        for j in range(fields.size):
            fields[j] += change * rbm.weights[unit, j]


@kernel
def _guess_categories(
    rbm: RBMParameters, visible: Array, fields: Array, center: Array, key: Any
) -> None:
    """Draw a category for each group that has none, given the rest of its row.

    Learning from such draws follows the likelihood of what is known. The hidden layer is summed
    out, since a chain through it would be slow to leave a wrong guess. Its ``fields`` follow.
    """
    members, starts = rbm.members, rbm.starts
    masses, tails = np.empty(members.size, np.float32), np.empty(fields.shape[1], np.float32)
    gaps = np.empty(starts.size, np.int64)
    for row in range(len(visible)):
        units, own, n_gaps = visible[row], fields[row], 0
        for group in range(starts.size - 1):
            total = np.float32(0)
            for at in range(starts[group], starts[group + 1]):
                total += units[members[at]]
            if total == 0:
                gaps[n_gaps], n_gaps = group, n_gaps + 1
                for at in range(starts[group], starts[group + 1]):
                    _set_unit(rbm, units, own, members[at], np.float64(center[members[at]]))
        for turn in range(n_gaps * (GUESSING_SWEEPS if n_gaps > 1 else 1)):
            group = gaps[turn % n_gaps]
            choices = members[starts[group] : starts[group + 1]]
            for unit in choices:
                _set_unit(rbm, units, own, unit, np.float64(0))
            for at, unit in enumerate(choices):
                masses[at] = rbm.visible_bias[unit] + _softplus_sum(own, rbm.weights[unit], tails)
            chance = random.uniform(random.draw(key, row), turn)
            chosen = choices[_sample_softmax(masses[: choices.size], chance)]
            _set_unit(rbm, units, own, chosen, np.float64(1))


@inline
def _swap_temperatures(chains: Chains, betas: Array, n_chains: int, parity: int, key: Any) -> None:
    """Offer every second pair of neighbouring temperatures a Metropolis swap."""
    for cold in range(len(betas) - n_chains):
        hot = cold + n_chains
        gain = (betas[cold] - betas[hot]) * (chains.log_ratio[hot] - chains.log_ratio[cold])
        if cold // n_chains % 2 == parity and np.log(random.uniform(key, cold)) < gain:
            for j in range(chains.hidden.shape[1]):
                state = chains.hidden[cold, j]
                chains.hidden[cold, j], chains.hidden[hot, j] = chains.hidden[hot, j], state


@inline
def _sum_columns(visible: Array, factors: Array, with_squares: bool, sums: Array) -> None:
    """Write each unit's sums of ``factor * v``, ``factor * v**2`` and ``|factor| * v**2``."""
    width = simd.lanes(sums, 2)
    for at in range(0, sums.shape[1], width):
        count = sums.shape[1] - at
        gap = square_gap = mean_square = simd.zeros(sums, width)
        for row in range(len(visible)):
            values, factor = simd.load_part(visible, (row, at), width, count), factors[row]
            gap = simd.fma(values, factor, gap)
            if with_squares:
                square_gap = simd.fma(values * values, factor, square_gap)
                mean_square = simd.fma(values * values, abs(factor), mean_square)
        simd.store_part(sums, (0, at), gap, count)
        simd.store_part(sums, (1, at), square_gap, count)
        simd.store_part(sums, (2, at), mean_square, count)


@lean_kernel
def _update(
    rbm: RBMParameters,
    buffers: CDBuffers,
    settings: CDSettings,
    phases: Any,
    rate: float,
    scratch: Any,
) -> float:
    """Follow the centered gradient, and return the squared gap between the phases' visible means.

    ``visible`` stacks v_pos on v_neg, and ``hidden`` the centered h_pos on h_neg. The rows of
    ``hidden`` are already multiplied by their ``factors``: 1/n for data and -1/n for chains.
    ``products`` is ``visible.T @ hidden``, or empty if that is to be summed here.
    """
    (visible, hidden, factors, products), (hidden_gap, hidden_step, active, sums) = phases, scratch
    weights, velocity, centers = rbm.weights, buffers.velocity, buffers.hidden_center
    width, size, error = simd.lanes(weights, 4), weights.shape[1], 0.0
    _sum_columns(visible, factors, rbm.is_gaussian, sums)
    for i in range(len(weights)):
        values = visible[:, i]
        live = active[:0]
        if not len(products):
            live = active[: _list_active(values, active)]
        center = buffers.visible_center[i] * np.float32(settings.is_centered)
        gap, square_gap, mean_square = sums[0, i], sums[1, i], sums[2, i]
        gain = buffers.gains[i]
        bias_shift = w_dot_gradient = w_dot_center = simd.zeros(weights, width)
        for at in range(0, size, width):
            count = size - at
            gradient = simd.load_part(hidden_gap, at, width, count) * -center
            if len(products):
                gradient += simd.load_part(products, (i, at), width, count)
            gradient = _add_rows(gradient, values, live, hidden, at, width)
            old = simd.load_part(weights, (i, at), width, count)
            hidden_center = simd.load_part(centers, at, width, count)
            if rbm.is_gaussian:
                w_dot_gradient = simd.fma(old, gradient, w_dot_gradient)
                w_dot_center = simd.fma(old, hidden_center, w_dot_center)
            gradient = simd.fma(old, -settings.weight_decay, gradient) * gain
            if len(velocity):
                before = simd.load_part(velocity, (i, at), width, count)
                gradient = simd.fma(before - gradient, settings.momentum, gradient)
                simd.store_part(velocity, (i, at), gradient, count)
            simd.store_part(weights, (i, at), simd.fma(gradient, rate, old), count)
            bias_shift = simd.fma(gradient, hidden_center, bias_shift)
            step = simd.fma(gradient, -center, simd.load_part(hidden_step, at, width, count))
            simd.store_part(hidden_step, at, step, count)
        if rbm.is_gaussian:
            noise_gradient = square_gap - (rbm.visible_bias[i] + simd.total(w_dot_center)) * gap
            # The curvature in ln(noise) grows with the unit's mean square.
            noise_gradient = (noise_gradient - simd.total(w_dot_gradient)) / (1 + mean_square / 2)
            buffers.noise[i] = max(buffers.noise[i] * np.exp(rate * noise_gradient), LEAST_NOISE)
        rbm.visible_bias[i] += rate * (gain * gap - simd.total(bias_shift))
        error += gap * gap
    for j in range(size):
        rbm.hidden_bias[j] += rate * (hidden_gap[j] + hidden_step[j])
    return error


@kernel
def learn(
    rbm: RBMParameters,
    buffers: CDBuffers,
    settings: CDSettings,
    chains: Chains,
    X: Array,
    rates: Array,
    clock: Any,
    totals: Array,
) -> tuple[Array, Array]:
    """Take a step on each mini-batch of X. ``clock`` is (seed, first step, rows in a step).

    Return the last mini-batch's visible units and hidden means.
    """
    (seed, first_step, batch_size), (n_features, n_hidden) = clock, rbm.weights.shape
    n_chains, centers = len(chains.hidden) // settings.n_temperatures, buffers.hidden_center
    most = min(batch_size, len(X)) + n_chains
    visible = np.empty((most, n_features), np.float32)
    hidden, factors = np.empty((most, n_hidden), np.float32), np.empty(most, np.float32)
    gap, hidden_step = np.empty(n_hidden, np.float32), np.empty(n_hidden, np.float32)
    scratch = gap, hidden_step, np.empty(most, np.int64), np.empty((3, n_features), np.float32)
    room, known = np.empty_like(rbm.weights), np.empty((0, 0), np.float32)
    betas, h_pos = np.empty(len(chains.hidden)), hidden[:0]
    for row in range(len(betas)):
        betas[row] = 1 - row // n_chains / settings.n_temperatures
    for step in range(len(rates)):
        key, rows = random.draw(seed, first_step + step), X[step * batch_size :][:batch_size]
        n_rows = len(rows)
        for row in range(n_rows):
            _copy(rows[row], visible[row])
            if rbm.is_gaussian:
                for i in range(n_features):
                    visible[row, i] /= buffers.noise[i]
        _hidden_fields(visible[:n_rows], rbm, hidden[:n_rows])
        if rbm.members.size:
            center = buffers.visible_center
            _guess_categories(rbm, visible[:n_rows], hidden[:n_rows], center, random.draw(key, -1))
        for row in range(n_rows):
            _sample_layer(hidden[row], gap, np.float64(1), key)
        if step == len(rates) - 1:
            h_pos = hidden[:n_rows].copy()
        if not settings.is_persistent:
            for row in range(n_chains):
                for j in range(n_hidden):
                    chance = random.uniform(random.draw(key, 0), row * n_hidden + j)
                    chains.hidden[row, j] = chance < hidden[row % n_rows, j]
        for sweep in range(settings.k):
            _sweep(rbm, chains, betas, known, random.draw(key, 2 * sweep + 1))
            parity = ((first_step + step) * settings.k + sweep) % 2
            _swap_temperatures(chains, betas, n_chains, parity, random.draw(key, 2 * sweep + 2))
        for row in range(n_chains):
            _copy(chains.visible[row], visible[n_rows + row])
            _copy(chains.hidden_means[row], hidden[n_rows + row])
        gap.fill(0)
        hidden_step.fill(0)
        for row in range(n_rows + n_chains):
            factors[row] = 1 / n_rows if row < n_rows else -1 / n_chains
            for j in range(n_hidden):
                hidden[row, j] = factors[row] * (hidden[row, j] - centers[j])
                gap[j] += hidden[row, j]
        both, products = visible[: n_rows + n_chains], room[:0]
        if _is_dense(both):
            products = np.dot(both.T, hidden[: len(both)], room)
        phases = both, hidden, factors, products
        error = _update(rbm, buffers, settings, phases, rates[step], scratch)
        for i in rbm.members:
            buffers.noise[i] = 1
        totals[0] += n_rows / n_features * error
        if settings.is_centered:
            for row in range(n_rows):
                for j in range(n_hidden):
                    centers[j] += np.float32(CENTER_RATE) * hidden[row, j]
    return visible[: len(h_pos)], h_pos
