"""Adds up what groups of neighbours say, given the weight of one row of each."""

from typing import Any, NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, kernel

# Sums of votes, or distances, within this share of each other are equal.
_TIE = 1e-10


class Ballots(NamedTuple):
    """The labels in each group, which are ``labels[starts[group]:starts[group + 1]]``."""

    starts: Array
    labels: Array
    #: The rows of the group that have each.
    counts: Array


@inline
def _count(
    found: Any, own_labels: Array, query: int, group: int, ballots: Ballots, entry: int
) -> int:
    """Return an entry's rows, without the query if it is one of them."""
    is_own = found.own.size > 0 and found.own[query] == group
    return ballots.counts[entry] - (is_own and own_labels[query] == ballots.labels[entry])


@inline
def _add_votes(
    found: Any,
    weights: Array,
    ballots: Ballots,
    own_labels: Array,
    class_weights: Array,
    query: int,
    totals: Array,
) -> float:
    total = 0.0
    for place in range(weights.shape[1]):
        group = found.groups[query, place]
        for entry in range(ballots.starts[group], ballots.starts[group + 1]):
            label = ballots.labels[entry]
            count = _count(found, own_labels, query, group, ballots, entry)
            totals[label] += weights[query, place] * count * class_weights[label]
            total += weights[query, place] * count * class_weights[label]
    return total


@kernel
def elect(
    found: Any,
    weights: Array,
    ballots: Ballots,
    own_labels: Array,
    class_weights: Array,
    default: int,
) -> Array:
    """Return the class with the most weight; of equals the nearest, and then the first."""
    winners, totals = np.empty(len(weights), np.int64), np.zeros(class_weights.size)
    for query in range(len(weights)):
        _add_votes(found, weights, ballots, own_labels, class_weights, query, totals)
        winner, most, nearest = default, 0.0, -1.0
        for place in range(weights.shape[1]):
            group, distance = found.groups[query, place], found.distances[query, place]
            for entry in range(ballots.starts[group], ballots.starts[group + 1]):
                if _count(found, own_labels, query, group, ballots, entry):
                    label = ballots.labels[entry]
                    is_level = totals[label] >= most * (1 - _TIE) and distance <= nearest
                    if totals[label] > most * (1 + _TIE) or (is_level and label < winner):
                        winner, most, nearest = (
                            label,
                            totals[label],
                            distance * (1 + _TIE) + found.slack,
                        )
                    totals[label] = 0.0
        winners[query] = winner
    return winners


@kernel
def share(
    found: Any,
    weights: Array,
    ballots: Ballots,
    own_labels: Array,
    class_weights: Array,
    default: Array,
) -> Array:
    """Return each class's share of the weight."""
    shares = np.zeros((len(weights), class_weights.size))
    for query in range(len(weights)):
        total = _add_votes(found, weights, ballots, own_labels, class_weights, query, shares[query])
        for label in range(shares.shape[1]):
            shares[query, label] = shares[query, label] / total if total else default[label]
    return shares


@kernel
def average(found: Any, weights: Array, sums: Array, own_targets: Array, default: Array) -> Array:
    """Return the weighted mean of the neighbours' targets, from their ``sums`` in each group."""
    means = np.zeros((len(weights), sums.shape[1]))
    for query in range(len(weights)):
        total = 0.0
        for place in range(weights.shape[1]):
            weight, group = weights[query, place], found.groups[query, place]
            is_own = found.own.size > 0 and found.own[query] == group
            total += weight * (found.sizes[group] - is_own)
            for output in range(means.shape[1]):
                own = own_targets[query, output] if is_own else 0.0
                means[query, output] += weight * (sums[group, output] - own)
        for output in range(means.shape[1]):
            means[query, output] = means[query, output] / total if total else default[output]
    return means
