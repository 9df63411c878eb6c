"""What both kinds of Boltzmann machine need to turn energies into probabilities."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hebbkit._engine.arrays import Array


class LogPartition(NamedTuple):
    """ln Z in nats, and the standard error of that estimate: 0 where it is exact."""

    value: float
    error: float

    @classmethod
    def from_importance_weights(cls, log_weights: Array) -> "LogPartition":
        """Average the runs of annealed importance sampling, each an estimate of Z (Neal, 2001)."""
        value = float(logsumexp(log_weights) - np.log(len(log_weights)))
        spread = float(np.exp(log_weights - value).std(ddof=1))
        return cls(value, spread / len(log_weights) ** 0.5)


def bit_patterns(numbers: Array, n_bits: int) -> Array:
    """Return the patterns of 0 and 1 that have these numbers. Unit i is bit i."""
    return numbers[..., None] >> np.arange(n_bits) & 1
