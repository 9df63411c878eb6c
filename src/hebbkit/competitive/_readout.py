"""A linear readout by ridge regression, and its penalty by leaving out each row in turn."""

from typing import NamedTuple

import numpy as np

from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array

# As shares of the weight of the rows.
_PENALTIES = np.geomspace(10, 1e-11, 25)
# Among many trials on few rows a loose fit may win by luck, so freedom costs a little extra.
_CAUTION = 1.5


def products(hidden: Array, targets: Array, weights: Array) -> Array:
    """Return the weighted sums of products of the columns (hidden, 1, targets)."""
    columns = np.column_stack([hidden, np.ones(len(hidden)), targets]) * np.sqrt(weights)[:, None]
    return columns.T @ columns


class Spectrum(NamedTuple):
    """Centred `products` along the hidden units' principal axes, where solving is dividing."""

    means: Array
    axes: Array
    powers: Array
    #: The targets' product with each axis.
    along: Array

    @classmethod
    def of(cls, sums: Array, n_hidden: int) -> "Spectrum":
        """Return the spectrum of `products` with so many hidden units."""
        means = sums[n_hidden] / sums[n_hidden, n_hidden]
        centred = (sums - np.outer(means, sums[n_hidden]))[:n_hidden]
        powers, axes = np.linalg.eigh(centred[:, :n_hidden])
        return cls(means, axes, np.maximum(powers, 0), axes.T @ centred[:, n_hidden + 1 :])

    def solve(self, penalties: Array) -> tuple[Array, Array]:
        """Return the weights, of shape (outputs, hidden), and the biases. Each has its penalty."""
        weights = (self.along.T / (self.powers + penalties[:, None])) @ self.axes.T
        n_hidden = len(self.powers)
        return weights, self.means[n_hidden + 1 :] - weights @ self.means[:n_hidden]


def choose_penalties(hidden: Array, rows: Rows, has_classes: bool) -> tuple[float, Array]:
    """Return the least leave-one-out cost, and for each output the penalty that gives it.

    Left out, a row's residual is ``1 / (1 - leverage)`` times as large (Allen, 1974). So a fit that
    swings between a few lone rows pays for it.
    """
    weights, targets, total = rows.weights, rows.targets, rows.weights.sum()
    spectrum = Spectrum.of(products(hidden, targets, weights), n_hidden := hidden.shape[1])
    coordinates = (hidden - spectrum.means[:n_hidden]) @ spectrum.axes
    centred = targets - spectrum.means[n_hidden + 1 :]
    gains = 1 / (spectrum.powers[:, None] + total * _PENALTIES)
    leverages = weights[:, None] * (1 / total + np.square(coordinates) @ gains)
    costs = []
    for gain, leverage in zip(gains.T, leverages.T, strict=True):
        residuals = centred - coordinates @ (gain[:, None] * spectrum.along)
        residuals /= np.maximum(1 - leverage, 1e-9)[:, None]
        errors = weights @ np.square(residuals) / total
        if has_classes:
            is_wrong = (targets - residuals).argmax(axis=1) != targets.argmax(axis=1)
            errors[:] = errors.sum() / 4 + weights @ is_wrong / total
        costs.append(np.log(errors + 1e-200) + _CAUTION * (weights @ leverage) / total)
    return float(np.min(costs, axis=0).sum()), total * _PENALTIES[np.argmin(costs, axis=0)]
