"""Weighs neighbours, which come nearest first, and adds up what they say."""

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import kernel

UNIFORM, DISTANCE, GAUSSIAN = range(3)
WEIGHTINGS = {"uniform": UNIFORM, "distance": DISTANCE, "gaussian": GAUSSIAN}


@kernel
def weigh(distances: Array, k: int, weighting: int, bandwidth: float) -> Array:
    """Return the weights of the first k neighbours, relative to that of the nearest.

    The nearest thus weighs 1 however near or far it is. An infinitely far one weighs 0.
    """
    weights = np.empty((len(distances), k))
    for row in range(len(distances)):
        least = distances[row, 0]
        for place in range(k):
            distance = distances[row, place]
            if distance == np.inf:
                weight = 0.0
            elif weighting == UNIFORM or distance == least:
                weight = 1.0
            elif weighting == DISTANCE:
                weight = least / distance
            else:
                gap, span = (distance - least) / bandwidth, (distance + least) / bandwidth
                weight = np.exp(-0.5 * gap * span)
            weights[row, place] = weight
    return weights


@kernel
def elect(weights: Array, indices: Array, labels: Array, n_classes: int, default: int) -> Array:
    """Return the class with the most weight; of equals, the one with the nearest member."""
    winners, totals = np.empty(len(weights), np.int64), np.zeros(n_classes)
    for row in range(len(weights)):
        for place in range(weights.shape[1]):
            totals[labels[indices[row, place]]] += weights[row, place]
        winner, most = default, 0.0
        for place in range(weights.shape[1]):
            label = labels[indices[row, place]]
            if totals[label] > most:
                winner, most = label, totals[label]
            totals[label] = 0.0
        winners[row] = winner
    return winners


@kernel
def share(weights: Array, indices: Array, labels: Array, default: Array, shares: Array) -> None:
    """Add to zeros each class's share of the weight."""
    for row in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            shares[row, labels[indices[row, place]]] += weights[row, place]
            total += weights[row, place]
        for label in range(shares.shape[1]):
            shares[row, label] = shares[row, label] / total if total else default[label]


@kernel
def average(weights: Array, indices: Array, targets: Array, default: Array, means: Array) -> None:
    """Add to zeros the weighted mean of the neighbours' targets."""
    for row in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            weight, index = weights[row, place], indices[row, place]
            total += weight
            for output in range(means.shape[1]):
                means[row, output] += weight * targets[index, output]
        for output in range(means.shape[1]):
            means[row, output] = means[row, output] / total if total else default[output]
