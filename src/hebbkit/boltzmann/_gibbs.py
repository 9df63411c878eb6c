"""Block Gibbs sampling and learning in a restricted machine, compiled.

Weights are feature-major, so a visible unit that is off costs nothing. Gaussian units have unit
variance here. A chain at inverse temperature beta follows ``base * (machine / base) ** beta``,
where the base has no weights and no hidden biases, and so can be sampled directly.
"""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine import random, simd, vector_math
from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, kernel, lean_kernel

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
# A product of this many numbers up to 2 fits in a float64.
_MOST_FACTORS = 512
# How fast the hidden centres follow the mean activities.
_CENTRE_RATE = 0.01
# Below this share of a column's spread, the noise stays: a repeated value would drive it to zero.
_LEAST_NOISE = 0.1


class Machine(NamedTuple):
    """The parameters, with weights of shape (features, hidden), and the base's visible biases."""

    weights: Array
    visible_bias: Array
    hidden_bias: Array
    base_bias: Array
    is_gaussian: bool


class Chains(NamedTuple):
    """One row for each chain. Only ``hidden`` carries over from one sweep to the next."""

    hidden: Array
    visible: Array
    #: The mean of each unit, given the other layer.
    hidden_means: Array
    visible_means: Array
    #: ln(machine / base) of each chain's state, without the partition functions.
    harmony: Array

    @classmethod
    def start(cls, hidden: Array, n_features: int) -> "Chains":
        """Return chains that go on from a copy of these hidden states."""
        hidden = np.array(hidden, np.float32, order="C")
        visible, means = np.zeros((2, len(hidden), n_features), np.float32)
        return cls(hidden, visible, np.zeros_like(hidden), means, np.zeros(len(hidden)))


class Training(NamedTuple):
    """What learning keeps beside the machine. ``velocity`` is empty without momentum."""

    visible_centre: Array
    hidden_centre: Array
    noise: Array
    velocity: Array
    momentum: float
    weight_decay: float
    is_centred: bool
    is_persistent: bool
    n_sweeps: int
    n_temperatures: int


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
def fields(rows: Array, weights: Array, bias: Array, out: Array, active: Array) -> None:
    """``out = rows @ weights + bias``, with the same bits for a row alone as in a batch."""
    width = simd.lanes(out, 4)
    for row in range(len(rows)):
        live = active[: _list_active(rows[row], active)]
        for at in range(0, bias.size, width):
            total = simd.load_part(bias, at, width, bias.size - at)
            total = _add_rows(total, rows[row], live, weights, at, width)
            simd.store_part(out, (row, at), total, bias.size - at)


@inline
def _lane_product(values: Any, width: int) -> float:
    product = 1.0
    for lane in range(width):
        product *= simd.total(simd.select(simd.lane_numbers(values) == lane, values, 0))
    return product


@lean_kernel
def softplus_sums(values: Array, out: Array) -> None:
    """Sum ``ln(1 + exp(x))`` along each row, taking one logarithm for many terms."""
    width, size = simd.lanes(values, 1), values.shape[1]
    for row in range(len(values)):
        out[row] = 0
        for first in range(0, size, _MOST_FACTORS):
            sums = simd.zeros(values, width)
            products = sums + 1
            for at in range(first, min(size, first + _MOST_FACTORS), width):
                x = simd.load_part(values, (row, at), width, size - at)
                sums += simd.maximum(x, 0)
                tail = vector_math.exp(0 - simd.absolute(x))
                products *= 1 + simd.select(simd.lane_numbers(x) < size - at, tail, 0)
            out[row] += simd.total(sums) + np.log(_lane_product(products, width))


@lean_kernel
def squash(values: Array) -> None:
    """Replace each of a vector's values x with ``1 / (1 + exp(-x))``."""
    width = simd.lanes(values, 1)
    for at in range(0, values.size, width):
        field = simd.load_part(values, at, width, values.size - at)
        simd.store_part(values, at, vector_math.logistic(field), values.size - at)


@lean_kernel
def flip_ratios(visible: Array, on: Array, off: Array, growths: Array, out: Array) -> None:
    """Find the factor by which flipping each visible unit changes the sum over hidden states.

    It is the product of ``off + on * growths[unit, its bit]``, from the hidden units' chances.
    """
    width, size = simd.lanes(on, 1), on.shape[1]
    for row in range(len(visible)):
        for i in range(visible.shape[1]):
            bit, products = int(visible[row, i] > 0), simd.zeros(on, width) + 1
            for at in range(0, size, width):
                growth = simd.load_part(growths, (i, bit, at), width, size - at)
                chance = simd.load_part(on, (row, at), width, size - at)
                factor = simd.fma(chance, growth, simd.load_part(off, (row, at), width, size - at))
                products *= simd.select(simd.lane_numbers(factor) < size - at, factor, 1)
            out[row, i] = _lane_product(products, width)


@inline
def _coins(chances: Any, key: Any, at: int) -> Any:
    """Return 1 with each lane's chance and else 0. Two units share 64 random bits."""
    counters = simd.lane_numbers(simd.reinterpret(chances, np.uint64)) + np.uint64(at >> 1)
    words = simd.reinterpret(random.scramble(counters * _STRIDE + key), np.uint32)
    draws = (simd.convert(words >> 9, np.float32) + 0.5) * 2.0**-23
    return simd.select(draws < chances, simd.splat(1, chances), 0)


@lean_kernel
def _fire(means: Array, states: Array, beta: float, key: Any) -> float:
    """Turn fields into probabilities in place, draw states, and return states . fields."""
    width = simd.lanes(means, 1)
    harmony = simd.zeros(means, width)
    for at in range(0, means.size, width):
        field = simd.load_part(means, at, width, means.size - at)
        chances = vector_math.logistic(field * beta)
        coins = _coins(chances, key, at)
        harmony = simd.fma(coins, field, harmony)
        simd.store_part(means, at, chances, means.size - at)
        simd.store_part(states, at, coins, means.size - at)
    return float(simd.total(harmony))


@inline
def _add_noise(means: Array, states: Array, key: Any) -> None:
    for at in range(0, means.size, 2):
        radius = np.sqrt(np.float32(-2) * np.log(np.float32(random.uniform(key, at))))
        angle = np.float32(2 * np.pi * random.uniform(key, at + 1))
        states[at] = means[at] + radius * np.cos(angle)
        if at + 1 < means.size:
            states[at + 1] = means[at + 1] + radius * np.sin(angle)


@kernel
def _sweep(machine: Machine, chains: Chains, betas: Array, known: Array, key: Any) -> None:
    """Draw the visible layer and then the hidden one. ``known`` is empty, or NaN where free."""
    weights, bias, hidden_bias, base, is_gaussian = machine
    np.dot(chains.hidden, weights.T, chains.visible_means)
    for row in range(len(betas)):
        means, states = chains.visible_means[row], chains.visible[row]
        beta, harmony = np.float32(betas[row]), np.float32(0)
        for i in range(means.size):
            means[i] = base[i] + beta * (means[i] + bias[i] - base[i])
        if is_gaussian:
            _add_noise(means, states, random.draw(key, 2 * row))
        else:
            _fire(means, states, np.float64(1), random.draw(key, 2 * row))
        for i in range(known.shape[1]):
            if known[row, i] == known[row, i]:
                states[i] = known[row, i]
        for i in range(means.size):
            harmony += (bias[i] - base[i]) * states[i]
        chains.harmony[row] = harmony
    fields(chains.visible, weights, hidden_bias, chains.hidden_means, np.empty(bias.size, np.int64))
    for row in range(len(betas)):
        chains.harmony[row] += _fire(
            chains.hidden_means[row], chains.hidden[row], betas[row], random.draw(key, 2 * row + 1)
        )


@kernel
def anneal(
    machine: Machine, chains: Chains, path: Array, known: Array, seed: int, steps: Any, sums: Any
) -> None:
    """Sweep at ``path[step]`` for a range of steps.

    ``sums`` gains the log importance weights, and the visible means of sweeps at beta = 1.
    """
    (log_weights, means), betas = sums, np.empty(len(chains.hidden))
    for step in range(steps[0], steps[1]):
        betas.fill(path[step])
        _sweep(machine, chains, betas, known, random.draw(seed, step))
        for row in range(len(betas)):
            log_weights[row] += (path[step + 1] - path[step]) * chains.harmony[row]
            for i in range(means.shape[1] if path[step] == 1 else 0):
                means[row, i] += chains.visible_means[row, i]


@inline
def _exchange(chains: Chains, betas: Array, n_chains: int, parity: int, key: Any) -> None:
    """Offer every second pair of neighbouring temperatures a Metropolis swap."""
    for cold in range(len(betas) - n_chains):
        hot = cold + n_chains
        gain = (betas[cold] - betas[hot]) * (chains.harmony[hot] - chains.harmony[cold])
        if cold // n_chains % 2 == parity and np.log(random.uniform(key, cold)) < gain:
            for j in range(chains.hidden.shape[1]):
                state = chains.hidden[cold, j]
                chains.hidden[cold, j], chains.hidden[hot, j] = chains.hidden[hot, j], state


@lean_kernel
def _update(machine: Machine, training: Training, phases: Any, rate: float, scratch: Any) -> float:
    """Follow the centred gradient, and return the squared gap between the phases' visible means.

    The phases' rows are stacked. A row's share is 1/n for data and -1/n for chains, and ``hidden``
    holds its centred hidden means times that share.
    """
    (visible, hidden, shares), (hidden_gap, hidden_step, active) = phases, scratch
    weights, velocity, centres = machine.weights, training.velocity, training.hidden_centre
    width, size, error = simd.lanes(weights, 4), weights.shape[1], 0.0
    for i in range(len(weights)):
        values = visible[:, i]
        live = active[: _list_active(values, active)]
        centre = training.visible_centre[i] * np.float32(training.is_centred)
        gap: Any = np.float32(0)
        square_gap = power = gap
        for row in live:
            share, value = simd.item(shares, row), simd.item(values, row)
            gap += share * value
            if machine.is_gaussian:
                square_gap += share * value * value
                power += abs(share) * value * value
        shift = pull = drive = simd.zeros(weights, width)
        for at in range(0, size, width):
            count = size - at
            slope = simd.load_part(hidden_gap, at, width, count) * -centre
            slope = _add_rows(slope, values, live, hidden, at, width)
            old = simd.load_part(weights, (i, at), width, count)
            hidden_centre = simd.load_part(centres, at, width, count)
            if machine.is_gaussian:
                pull, drive = simd.fma(old, slope, pull), simd.fma(old, hidden_centre, drive)
            slope = simd.fma(old, -training.weight_decay, slope)
            if len(velocity):
                before = simd.load_part(velocity, (i, at), width, count)
                slope = simd.fma(before - slope, training.momentum, slope)
                simd.store_part(velocity, (i, at), slope, count)
            simd.store_part(weights, (i, at), simd.fma(slope, rate, old), count)
            shift = simd.fma(slope, hidden_centre, shift)
            step = simd.fma(slope, -centre, simd.load_part(hidden_step, at, width, count))
            simd.store_part(hidden_step, at, step, count)
        if machine.is_gaussian:
            excess = square_gap - (machine.visible_bias[i] + simd.total(drive)) * gap
            # The curvature in ln(noise) grows with the unit's mean square.
            excess = (excess - simd.total(pull)) / (1 + power / 2)
            training.noise[i] = max(training.noise[i] * np.exp(rate * excess), _LEAST_NOISE)
        machine.visible_bias[i] += rate * (gap - simd.total(shift))
        error += gap * gap
    for j in range(size):
        machine.hidden_bias[j] += rate * (hidden_gap[j] + hidden_step[j])
    return error


@kernel
def learn(
    machine: Machine,
    training: Training,
    chains: Chains,
    X: Array,
    rates: Array,
    clock: Any,
    tally: Array,
) -> None:
    """Take a step on each mini-batch of X. ``clock`` is (seed, first step, rows in a step)."""
    (seed, first_step, batch_size), (n_features, n_hidden) = clock, machine.weights.shape
    n_chains, centres = len(chains.hidden) // training.n_temperatures, training.hidden_centre
    most = min(batch_size, len(X)) + n_chains
    visible = np.empty((most, n_features), np.float32)
    hidden, shares = np.empty((most, n_hidden), np.float32), np.empty(most, np.float32)
    gap, hidden_step = np.empty(n_hidden, np.float32), np.empty(n_hidden, np.float32)
    active, known = np.empty(max(most, n_features), np.int64), np.empty((0, 0), np.float32)
    betas = np.empty(len(chains.hidden))
    for row in range(len(betas)):
        betas[row] = 1 - row // n_chains / training.n_temperatures
    for step in range(len(rates)):
        key, rows = random.draw(seed, first_step + step), X[step * batch_size :][:batch_size]
        n_rows = len(rows)
        for row in range(n_rows):
            _copy(rows[row], visible[row])
            for i in range(n_features if machine.is_gaussian else 0):
                visible[row, i] /= training.noise[i]
        fields(visible[:n_rows], machine.weights, machine.hidden_bias, hidden, active)
        for row in range(n_rows):
            _fire(hidden[row], gap, np.float64(1), key)
        for row in range(0 if training.is_persistent else n_chains):
            for j in range(n_hidden):
                chance = random.uniform(random.draw(key, 0), row * n_hidden + j)
                chains.hidden[row, j] = chance < hidden[row % n_rows, j]
        for sweep in range(training.n_sweeps):
            _sweep(machine, chains, betas, known, random.draw(key, 2 * sweep + 1))
            parity = ((first_step + step) * training.n_sweeps + sweep) % 2
            _exchange(chains, betas, n_chains, parity, random.draw(key, 2 * sweep + 2))
        for row in range(n_chains):
            _copy(chains.visible[row], visible[n_rows + row])
            _copy(chains.hidden_means[row], hidden[n_rows + row])
        gap.fill(0)
        hidden_step.fill(0)
        for row in range(n_rows + n_chains):
            shares[row] = 1 / n_rows if row < n_rows else -1 / n_chains
            for j in range(n_hidden):
                hidden[row, j] = shares[row] * (hidden[row, j] - centres[j])
                gap[j] += hidden[row, j]
        phases = visible[: n_rows + n_chains], hidden, shares
        tally[0] += (
            n_rows
            / n_features
            * _update(machine, training, phases, rates[step], (gap, hidden_step, active))
        )
        for row in range(n_rows if training.is_centred else 0):
            for j in range(n_hidden):
                centres[j] += np.float32(_CENTRE_RATE) * hidden[row, j]
