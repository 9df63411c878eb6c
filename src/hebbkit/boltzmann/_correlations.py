"""The two phases of Boltzmann learning, and the step that their difference makes.

Weights and biases are in units of the temperature. No unit is connected to itself, so the diagonal
of a matrix is spare: it carries the units' means, or the changes of their biases.
"""

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.replicas import Network
from hebbkit.boltzmann._chains import run_clamped
from hebbkit.boltzmann._enumeration import Enumeration
from hebbkit.boltzmann._equilibrium import distinct_rows

#: The most units, and the most hidden units, that are enumerated at every step of learning.
MOST_FREE, MOST_CLAMPED = 18, 9
_MEMORY = 0.99


def of_states(states: Array) -> Array:
    """Return the correlations and means of equally likely states, one in each row."""
    states = states.astype(np.float64)
    return with_diagonal(states.T @ states / len(states), states.mean(axis=0))


def with_diagonal(matrix: Array, diagonal: Array | float) -> Array:
    """Return the symmetric part of a matrix, with another diagonal."""
    symmetric: Array = (matrix + matrix.T) / 2
    np.fill_diagonal(symmetric, diagonal)
    return symmetric


def exact_free(weights: Array, bias: Array) -> Array:
    """Return the correlations and means of the free-running machine."""
    table = Enumeration.of(weights, bias[None])
    return with_diagonal(table.products(np.ones(1)), table.means()[0])


def exact_clamped(weights: Array, bias: Array, visible: Array) -> Array:
    """Return the correlations and means with the visible units clamped to each row in turn."""
    rows, places = distinct_rows(visible)
    shares, split = np.bincount(places) / len(visible), visible.shape[1]
    table = Enumeration.of(weights[split:, split:], rows @ weights[:split, split:] + bias[split:])
    means = np.hstack([rows, table.means()])
    products = means.T * shares @ means
    products[split:, split:] = table.products(shares)
    return with_diagonal(products, shares @ means)


def sampled_clamped(network: Network, visible: Array, seed: int, step: int, least: int) -> Array:
    """Estimate `exact_clamped` from at least ``least`` chains, as many for each row."""
    repeated = np.tile(visible, (-(-least // len(visible)), 1))
    return of_states(run_clamped(network, repeated, seed, step))


def centred(difference: Array, means: Array) -> Array:
    """Return the gradient for units measured from their means (Montavon and Müller, 2012).

    Otherwise every weight of a unit that is mostly off would also act as a bias.
    """
    of_bias = difference.diagonal()
    return with_diagonal(difference - 2 * np.outer(means, of_bias), of_bias)


def uncentred(change: Array, means: Array) -> Array:
    """Turn a change of centred weights and biases into one of the machine's own."""
    return with_diagonal(change, change.diagonal() - with_diagonal(change, 0.0) @ means)


def update_power(power: Array, gradient: Array, step: int) -> Array:
    """Return the running mean of the squared gradient, which is a plain mean at first."""
    updated: Array = power + max(1 - _MEMORY, 1 / (step + 1)) * (gradient**2 - power)
    return updated
