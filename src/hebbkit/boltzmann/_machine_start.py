"""Where a Boltzmann machine starts."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._data.checks import as_floats, check_matrix, one_or_each
from hebbkit._data.rows import Rows
from hebbkit._engine import random
from hebbkit._engine.arrays import Array, require_memory
from hebbkit._train.warmup import WARMUP_ROWS
from hebbkit.boltzmann._correlations import with_diagonal

_NOISE = 0.1
_CANDIDATES = 128
# The matrices of the state, and the temporaries of a step.
_MATRICES = 20


def connections(mask: ArrayLike | None, n_units: int) -> Array:
    """Return which pairs of units have a weight, given the user's mask."""
    require_memory(_MATRICES * 8 * n_units**2, f"A machine of {n_units:,} units")
    is_pair = ~np.eye(n_units, dtype=bool)
    if mask is None:
        return is_pair
    given = check_matrix(mask, "mask")
    if given.shape != is_pair.shape:
        raise ValueError(
            f"mask has shape {given.shape}, but there are {n_units} units, visible and hidden."
        )
    if not (np.isin(given, (0, 1)).all() and np.array_equal(given, given.T)):
        raise ValueError("mask must be symmetric, and hold only booleans or 0 and 1.")
    return is_pair & given.astype(bool)


def check_weights(weights: Array, mask: Array) -> None:
    """Raise a ValueError unless these are a machine's weights, and the mask allows them."""
    if not np.array_equal(weights, weights.T) or weights.diagonal().any():
        raise ValueError("The weights must be symmetric, with a zero diagonal.")
    if weights[~mask].any() or not np.array_equal(mask, mask.T):
        raise ValueError("The mask must be symmetric, and allow every weight that is not zero.")


def given_weights(init: Sequence[ArrayLike], mask: Array) -> tuple[Array, Array]:
    """Return checked copies of a user's weights and biases."""
    weights = as_floats(check_matrix(init[0], "init"), "init", dtype=np.float64)
    if weights.shape != mask.shape:
        raise ValueError(f"init has weights of shape {weights.shape}, not {mask.shape}.")
    check_weights(weights, mask)
    return weights.copy(), one_or_each(init[1], "bias", len(mask))


def random_weights(
    rows: Rows, means: Array, mask: Array, temperature: float, seed: int
) -> tuple[Array, Array]:
    """Return weights, and the biases under which the units have about these means."""
    rng = random.generator(seed, 0)
    weights = rng.normal(scale=_NOISE / len(mask) ** 0.5, size=mask.shape) * mask
    sample = rows.sample(WARMUP_ROWS, seed).X
    between = slice(rows.n_features, None), slice(rows.n_features)
    dividing = _dividing_weights(sample - sample.mean(axis=0), mask[between], rng)
    weights[between] += 2 * dividing / max(1, len(dividing) / 4) ** 0.5
    weights = with_diagonal(weights, 0.0)
    return weights * temperature, (np.arctanh(means) - weights @ means) * temperature


def _dividing_weights(rows: Array, mask: Array, rng: np.random.Generator) -> Array:
    """Return weights from the visible units, shaped like ``mask``: (hidden, visible).

    From small random weights, hidden units tend to learn one feature twice, and stay there. So each
    takes, of many random directions in the centered ``rows``, the one that most evenly divides the
    rows that earlier units cannot tell apart. Its field has a deviation of 1.
    """
    weights, cells = np.zeros(mask.shape), np.zeros(len(rows), np.int64)
    for unit, is_connected in enumerate(mask):
        candidates = rng.normal(size=(_CANDIDATES, len(rows))) @ rows * is_connected
        fields = rows @ candidates.T
        members = np.arange(cells.max() + 1)[:, None] == cells
        best = np.square(members @ np.sign(fields)).sum(axis=0).argmin()
        if (spread := np.sqrt(np.square(fields[:, best]).mean())) > 1e-6:
            weights[unit] = candidates[best] / spread
        cells = np.unique(2 * cells + (fields[:, best] > 0), return_inverse=True)[1]
    return weights
