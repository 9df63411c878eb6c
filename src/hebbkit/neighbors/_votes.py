"""Adds up what groups of neighbours say, given the weight of one row of each."""

from typing import NamedTuple

import numpy as np

from hebbkit._engine.arrays import Array
from hebbkit._engine.jit import inline, kernel, lean_kernel
from hebbkit.neighbors._groups import Found, tie_limit

# Sums of votes within this share of each other are equal.
_TIE = 1e-10


class Ballots(NamedTuple):
    """The labels in each group, which are ``labels[starts[group]:starts[group + 1]]``."""

    starts: Array
    labels: Array
    #: The rows of the group that have each.
    counts: Array


class Poll(NamedTuple):
    """All that decides the classes of some queries."""

    found: Found
    weights: Array
    ballots: Ballots
    #: The labels of queries that are stored rows.
    own_labels: Array
    class_weights: Array
    #: Each class's share of all rows, which answers a query that has no neighbours.
    frequencies: Array


def elect(poll: Poll) -> Array:
    """Return the class with the most weight; of equals the nearest, and then the first."""
    winners = np.full(len(poll.weights), poll.frequencies.argmax())
    _elect(poll, np.zeros(len(poll.frequencies)), winners)
    return winners


def share(poll: Poll) -> Array:
    """Return each class's share of the weight."""
    shares = np.zeros((len(poll.weights), len(poll.frequencies)))
    _share(poll, shares)
    return shares


@inline
def _count(poll: Poll, query: int, group: int, entry: int) -> int:
    """Return an entry's rows, without the query if it is one of them."""
    own, ballots = poll.found.own, poll.ballots
    is_own = own.size > 0 and own[query] == group
    return ballots.counts[entry] - (is_own and poll.own_labels[query] == ballots.labels[entry])


@inline
def _add_votes(poll: Poll, query: int, totals: Array) -> float:
    ballots, total = poll.ballots, 0.0
    for place in range(poll.weights.shape[1]):
        group, weight = poll.found.groups[query, place], poll.weights[query, place]
        for entry in range(ballots.starts[group], ballots.starts[group + 1]):
            label = ballots.labels[entry]
            votes = weight * _count(poll, query, group, entry) * poll.class_weights[label]
            totals[label] += votes
            total += votes
    return total


@lean_kernel
def _elect(poll: Poll, totals: Array, winners: Array) -> None:
    found, ballots = poll.found, poll.ballots
    for query in range(len(winners)):
        _add_votes(poll, query, totals)
        most, nearest = 0.0, -1.0
        for place in range(poll.weights.shape[1]):
            group, distance = found.groups[query, place], found.distances[query, place]
            for entry in range(ballots.starts[group], ballots.starts[group + 1]):
                if _count(poll, query, group, entry):
                    label = ballots.labels[entry]
                    is_level = totals[label] >= most * (1 - _TIE) and distance <= nearest
                    if totals[label] > most * (1 + _TIE) or (is_level and label < winners[query]):
                        winners[query], most = label, totals[label]
                        nearest = tie_limit(found, distance)
                    totals[label] = 0.0


@lean_kernel
def _share(poll: Poll, shares: Array) -> None:
    for query in range(len(shares)):
        row = shares[query]
        total = _add_votes(poll, query, row)
        for label in range(row.size):
            row[label] = row[label] / total if total else poll.frequencies[label]


@kernel
def average(found: Found, weights: Array, sums: Array, own_targets: Array, default: Array) -> Array:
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
