"""Exact sums over all states of a few -1/+1 units.

Weights and fields are in units of the temperature. Each row of ``fields`` is one network.
"""

import functools
from typing import NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array, read_only
from hebbkit.boltzmann.likelihood import bit_patterns


@functools.cache
def _all_states(n_units: int) -> Array:
    return read_only(states_of(np.arange(1 << n_units), n_units), np.float64)


def states_of(numbers: Array, n_units: int) -> Array:
    """Return the `bit_patterns` with these numbers, as spins."""
    return (2 * bit_patterns(numbers, n_units) - 1).astype(np.int8)


def row_products(rows: Array, matrix: Array) -> Array:
    """Return ``rows @ matrix`` one row at a time, so that no row's bits depend on the batch."""
    products: Array = (np.ascontiguousarray(rows, np.float64)[:, None] @ matrix)[:, 0]
    return products


def negative_energy(states: Array, weights: Array, bias: Array) -> Array:
    """Return ``x W x / 2 + b x`` for each row x."""
    total: Array = ((row_products(states, weights) / 2 + bias) * states).sum(axis=1)
    return total


class Enumeration(NamedTuple):
    """The probability of every state, as a table over the states of two halves of the units.

    That makes a state cost one exponential, where a list would cost a product for each weight.
    """

    #: Shape (rows, states of the high units, states of the low units).
    probabilities: Array
    log_sums: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, weights: Array, fields: Array) -> "Enumeration":
        """Enumerate one network for each row of ``fields``."""
        half = len(weights) // 2
        low, high = _all_states(half), _all_states(len(weights) - half)

        def own_terms(states: Array, units: slice) -> Array:
            pairs = ((states @ weights[units, units]) * states).sum(axis=1) / 2
            terms: Array = pairs + row_products(fields[:, units], states.T)
            return terms

        table = high @ weights[half:, :half] @ low.T + own_terms(low, slice(half))[:, None]
        table += own_terms(high, slice(half, None))[:, :, None]
        peaks = table.max(axis=(1, 2), keepdims=True)
        table -= peaks
        np.exp(table, out=table)
        sums = table.reshape(len(table), -1).sum(axis=1)
        table *= 1 / sums[:, None, None]
        return cls(table, peaks.ravel() + np.log(sums), low, high)

    def means(self) -> Array:
        """Return each unit's mean in each network."""
        low, high = (
            np.einsum("rhl->rl", self.probabilities),
            np.einsum("rhl->rh", self.probabilities),
        )
        return np.hstack([row_products(low, self.low), row_products(high, self.high)])

    def products(self, counts: Array) -> Array:
        """Return the mean products of pairs of units, summed with a count for each network."""
        table = np.einsum("r,rhl->hl", counts, self.probabilities)
        low, high, half = self.low, self.high, self.low.shape[1]
        products = np.empty((half + high.shape[1],) * 2)
        products[:half, :half] = low.T * table.sum(axis=0) @ low
        products[half:, half:] = high.T * table.sum(axis=1) @ high
        products[half:, :half] = high.T @ table @ low
        products[:half, half:] = products[half:, :half].T
        return products
