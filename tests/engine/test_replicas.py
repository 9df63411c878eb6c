import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chisquare

from hebbkit._engine import replicas
from hebbkit._engine.replicas import Network, Replicas


@pytest.mark.parametrize(
    ("rule", "integers"), [(replicas.GLAUBER, False), (replicas.METROPOLIS, True)]
)
def test_a_constant_temperature_samples_the_boltzmann_distribution(rng, rule, integers):
    weights, bias = np.triu(rng.integers(-3, 4, (5, 5)), 1) / 4, rng.integers(-2, 3, 5) / 4
    weights += weights.T
    states = np.array(list(itertools.product([-1, 1], repeat=5)))
    energies = -np.vecdot(states @ weights, states) / 2 - states @ bias
    chains = Replicas(Network.of(weights, bias, allow_integers=integers), seed=0, stream=0)
    assert (chains.states.dtype == np.int16) == integers
    counts = np.zeros(32)
    for _ in range(1500):
        chains.sweep(np.full(20, 1.5), rule)
        codes = [16, 8, 4, 2, 1] @ (chains.states > 0)
        counts += np.bincount(codes, minlength=32)
    assert_allclose(chains.energies(), energies[codes], atol=1e-6)
    expected = np.exp(-energies / 1.5)
    assert chisquare(counts, expected * counts.sum() / expected.sum()).pvalue > 0.001


def test_held_units_stay(rng):
    held = rng.random((6, replicas.LANES)) < 0.5
    chains = Replicas(
        Network.of(np.zeros((6, 6)), np.full(6, -50.0)), 0, 0, np.ones(held.shape), held
    )
    chains.sweep(np.ones(30), replicas.GLAUBER)
    assert ((chains.states > 0) == held).all()
