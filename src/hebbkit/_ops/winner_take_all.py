"""A layer of clusters, in each of which the unit with the largest input wins.

The units of cluster c are ``bounds[c]`` to ``bounds[c + 1]``.
"""

from typing import Any

import numpy as np

from hebbkit._engine import pairwise, simd
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.jit import inline, lean_kernel
from hebbkit._ops import Totals

#: The sum over the rows of the mean input of their winners.
TOTALS = ("match",)

# The weight of a line that is never active would otherwise decay to zero, through slow subnormals.
_LEAST_WEIGHT = 1e-200


class FixedLayer:
    """Fixed weights, laid out for answers."""

    def __init__(self, weights: Array, bounds: Array) -> None:
        self._tiles, self.bounds = pairwise.lay_out(weights, pairwise.PRODUCTS), bounds

    def winners(self, patterns: Array) -> Array:
        """Return, for each pattern and cluster, the unit with most weight on the active lines."""
        inputs = np.empty((len(patterns), self.bounds[-1]))
        winners = np.empty((len(patterns), self.bounds.size - 1), np.int64)
        pairwise.fill(patterns, self._tiles, pairwise.PRODUCTS, inputs)
        _find_winners(inputs, self.bounds, winners)
        return winners


def learn(
    weights: Array, bounds: Array, patterns: Array, rates: Array, leak: float, totals: Totals
) -> Array:
    """Change the weights for each pattern in turn. Return the answers from before each step."""
    outputs = np.zeros((len(patterns), len(weights)), bool)
    room = np.empty(weights.shape[1]), np.empty((1, len(weights))), outputs, totals.values
    _learn_layer(weights, bounds, read_only(patterns), rates, leak, room)
    return outputs


@inline
def _strongest(inputs: Array, row: int, first: int, stop: int) -> int:
    winner, most = first, 0.0
    for unit in range(first, stop):
        value = simd.item(inputs, (row, unit))
        winner, most = (unit if value > most else winner), max(most, value)
    return winner


@lean_kernel
def _find_winners(inputs: Array, bounds: Array, winners: Array) -> None:
    for row in range(len(inputs)):
        for cluster in range(bounds.size - 1):
            winners[row, cluster] = _strongest(inputs, row, bounds[cluster], bounds[cluster + 1])


@inline
def _sum_inputs(weights: Array, lines: Array, inputs: Array) -> None:
    width, n_lines = simd.lanes(weights, 2), weights.shape[1]
    whole = n_lines - n_lines % width
    for unit in range(len(weights)):
        total = simd.load_part(weights, (unit, whole), width, n_lines - whole)
        total *= simd.load_part(lines, whole, width, n_lines - whole)
        for first in range(0, whole, width):
            part = simd.load(weights, (unit, first), width)
            total = simd.fma(part, simd.load(lines, first, width), total)
        inputs[0, unit] = simd.total(total)


@lean_kernel
def _learn_layer(
    weights: Array, bounds: Array, patterns: Array, rates: Array, leak: float, room: Any
) -> None:
    """Take a step for each pattern, and write the layer's answers from before each step."""
    lines, inputs, outputs, tally = room
    for row in range(len(patterns)):
        n_active = 0.0
        for line in range(lines.size):
            lines[line] = patterns[row, line]
            n_active += lines[line]
        _sum_inputs(weights, lines, inputs)
        for cluster in range(bounds.size - 1):
            first, stop = bounds[cluster], bounds[cluster + 1]
            winner = _strongest(inputs, 0, first, stop)
            outputs[row, winner] = 1
            tally[0] += inputs[0, winner] / (bounds.size - 1)
            for unit in range(first if leak else winner, stop if leak else winner + 1):
                rate = rates[row] if unit == winner else leak * rates[row]
                if rate and n_active:
                    share = rate / n_active
                    for line in range(lines.size):
                        kept = max((1 - rate) * weights[unit, line], _LEAST_WEIGHT)
                        weights[unit, line] = kept + share * lines[line]
