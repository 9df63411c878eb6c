"""A Boltzmann machine's distribution, from a list of all its states."""

import itertools

import numpy as np


def distribution(weights, bias, temperature=1.0):
    """Return the states, with the first unit changing slowest, their probabilities, and ln Z."""
    states = np.array(list(itertools.product([-1, 1], repeat=len(bias))))
    factors = np.exp([(s @ weights @ s / 2 + bias @ s) / temperature for s in states])
    return states, factors / factors.sum(), np.log(factors.sum())


def given(states, chances, row):
    """Return the probabilities of the states that agree with a row, in which 0 is unknown."""
    return chances * (states[:, : len(row)] * row >= 0).all(axis=1)


def correlations(weights, bias, X, temperature=1.0):
    """Return the clamped and the free correlations. A last unit that is always on gives means."""
    states, chances, _ = distribution(weights, bias, temperature)
    clamped = np.mean([(p := given(states, chances, row)) / p.sum() for row in X], axis=0)
    states = np.column_stack([states, np.ones(len(states))])
    return states.T * clamped @ states, states.T * chances @ states
