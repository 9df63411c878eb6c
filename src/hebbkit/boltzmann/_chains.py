"""Equilibrium of networks too large to enumerate, from chains on the spin engine.

Weights and biases are in units of the temperature, so equilibrium is at a temperature of 1.
"""

import numpy as np
from scipy.special import softmax

from hebbkit._engine import random
from hebbkit._engine.arrays import Array
from hebbkit._engine.replicas import GLAUBER, LANES, Network, Replicas

#: A machine keeps this many sets of `LANES` persistent chains.
N_SETS = 8
_PERSISTENT_SWEEPS = 4
_RENEWAL_SWEEPS = 100
_SAMPLE_SWEEPS = 200, 400, 800, 1600, 3200
_LEAST_EFFECTIVE = 0.5
_CLAMPED_TEMPERATURES = np.append(np.geomspace(4, 1, 10), np.ones(6))


def anneal(network: Network, seed: int, stream: int, n_sweeps: int) -> tuple[Replicas, Array]:
    """Cool random states to equilibrium. Return them, and ln of each one's estimate of Z.

    Cooling alone freezes chains into valleys in the wrong proportions. Weighting them by their
    estimates corrects that: it is annealed importance sampling (Neal, 2001).
    """
    chains = Replicas(network, seed, stream)
    # Units may start to freeze at a temperature as high as their largest field. Steps are even in
    # 1 / T above that, and geometric below.
    stiffness = np.log1p(1 / network.scale)
    coolness = np.expm1(np.linspace(0, stiffness, n_sweeps + 1)) / np.expm1(stiffness)
    energies = np.empty((n_sweeps + 1, LANES))
    energies[0] = chains.energies()
    chains.sweep(1 / coolness[1:], GLAUBER, energies[1:])
    return chains, len(network.bias) * np.log(2) - np.diff(coolness) @ energies[:-1]


def count_sweeps(network: Network, seed: int) -> int:
    """Return how long to anneal for the chains' weights to be nearly even.

    One chain drawn from a set with uneven weights would still lean to the valleys that are easy to
    find.
    """
    for n_sweeps in _SAMPLE_SWEEPS:
        trial = [anneal(network, seed ^ 1, run, n_sweeps)[1] for run in range(N_SETS)]
        shares = softmax(np.concatenate(trial))
        if 1 / (shares @ shares) >= _LEAST_EFFECTIVE * len(shares):
            break
    return n_sweeps


def resample(chains: Replicas, log_weights: Array, count: int, seed: int, stream: int) -> Array:
    """Return the states of ``count`` annealed chains, drawn by their weights, one in each row."""
    lanes = random.generator(seed, stream).choice(LANES, count, p=softmax(log_weights))
    return chains.states.T[lanes].astype(np.int8)


def run_free(network: Network, states: Array, seed: int, step: int) -> Array:
    """Advance the persistent chains, whose states have shape (sets, LANES, units).

    Chains seldom cross between deep valleys, and then cannot tell learning that one has grown too
    deep. So at each step, one set in turn gives way to newly annealed chains.
    """
    advanced = states.copy()
    renewed = anneal(network, seed, step, _RENEWAL_SWEEPS)
    advanced[step % len(states)] = resample(*renewed, LANES, seed, step)
    for number, lanes in enumerate(advanced):
        chains = Replicas(network, seed, ~number, lanes.T, n_sweeps=step * _PERSISTENT_SWEEPS)
        chains.sweep(np.ones(_PERSISTENT_SWEEPS), GLAUBER)
        lanes[:] = chains.states.T
    return advanced


def run_clamped(network: Network, visible: Array, seed: int, step: int) -> Array:
    """Return the states of all units, after annealing the hidden ones with each row clamped."""
    n_units, n_visible = len(network.bias), visible.shape[1]
    shape = -(-len(visible) // LANES), LANES, n_units
    states = 2 * random.generator(seed, step).integers(2, size=shape, dtype=np.int8) - 1
    states.reshape(-1, n_units)[: len(visible), :n_visible] = visible
    held = (np.arange(n_units) < n_visible)[:, None]
    for number, lanes in enumerate(states):
        chains = Replicas(network, seed, number, lanes.T, held, step * len(_CLAMPED_TEMPERATURES))
        chains.sweep(_CLAMPED_TEMPERATURES, GLAUBER)
        lanes[:] = chains.states.T
    return states.reshape(-1, n_units)[: len(visible)]
