"""Regression by the weighted mean of the k nearest stored rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from hebbkit._base.large import rowwise
from hebbkit._base.state import Tensor
from hebbkit._base.targets import REGRESSOR_STATE, check_targets, like_targets
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.neighbors import _votes
from hebbkit.neighbors._base import Neighbors


class KNNRegressor(MultiOutputMixin, RegressorMixin, Neighbors):  # type: ignore[misc]
    r"""Nearest-neighbour regression, of one output or many (Stone, 1977).

    .. math:: f(x) = \sum_{i \in N_k(x)} w_i \, y_i \Big/ \sum_{i \in N_k(x)} w_i

    The parameters are those of `KNNClassifier`. With Gaussian weights and a large k, this is the
    estimator of Nadaraya and Watson. A row that shares no feature with any stored row gets the
    mean of all targets.

    Attributes
    ----------
    rows_ : array of shape (rows, features)
        The memory. Wide rows of whole numbers from 0 to 255 are kept as uint8.
    targets_ : array of shape (rows, outputs)
        float32 if y was, and else float64. Predictions have the same dtype.

    Examples
    --------
    >>> model = KNNRegressor(2, weights="distance").fit([[0], [3], [9]], [0, 30, 90])
    >>> model.predict([[1], [3]]).tolist()
    [10.0, 30.0]
    """

    _state = {**REGRESSOR_STATE, "targets_": Tensor("float", "rows outputs")}
    _answers = "targets_"

    targets_: Array

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Store more rows."""
        return self._learn(X, y, partial=True)

    @rowwise
    def predict(self, X: Any) -> Array:
        """Return each row's outputs. With None, predict each stored row from the others."""
        X = self._check_queries(X)
        n_rows, n_outputs = self._count_queries(X), self.targets_.shape[1]
        require_memory(8.0 * n_rows * n_outputs, "The predictions", "Ask in batches.")
        means = np.zeros((n_rows, n_outputs))
        for rows, weights, indices in self._weighted(X):
            self._average(weights, indices, means[rows])
        return like_targets(self, means.astype(self.targets_.dtype, copy=False))

    def _average(self, weights: Array, indices: Array, zeros: Array) -> Array:
        _votes.average(weights, indices, read_only(self.targets_), self._summary()[0], zeros)
        return zeros

    def _summarise(self) -> Array:
        """Return each output's mean and standard deviation."""
        mean = self.targets_.mean(axis=0, dtype=np.float64)
        # Rounding can leave a constant output with a deviation, and squares can leave the range.
        reach = np.ptp(self.targets_, axis=0)
        scaled = (self.targets_ - mean) / np.where(reach > 0, reach, 1)
        return np.array([mean, scaled.std(axis=0) * reach])

    def _loss(self, rows: slice, weights: Array, indices: Array) -> float:
        truth, deviation = self.targets_[rows], self._summary()[1]
        errors = self._average(weights, indices, np.zeros(truth.shape)) - truth
        errors /= np.where(deviation > 0, deviation, np.inf)
        return float(np.square(errors).sum()) / truth.shape[1]

    def _check_answers(self, X: Array, y: Any, *, reset: bool, **options: Any) -> Array:
        return check_targets(self, X, y, reset=reset, dtype=None).copy()
