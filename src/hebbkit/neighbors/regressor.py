"""Regression by the weighted mean of the k nearest stored rows."""

from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin

from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise
from hebbkit._base.scaling import measure_columns
from hebbkit._base.scores import RegressorMixin
from hebbkit._base.state import Tensor
from hebbkit._base.targets import REGRESSOR_STATE, check_targets, like_targets
from hebbkit._engine.arrays import Array, read_only, require_memory
from hebbkit.neighbors import _votes
from hebbkit.neighbors._base import Neighbors
from hebbkit.neighbors._groups import Found, Groups


class KNNRegressor(MultiOutputMixin, RegressorMixin, Neighbors):  # type: ignore[misc]
    r"""Nearest-neighbour regression, of one output or many (Stone, 1977).

    .. math:: f(x) = \sum_{i \in N_k(x)} w_i \, y_i \Big/ \sum_{i \in N_k(x)} w_i

    The parameters are those of `KNNClassifier`, but for ``class_weight``.
    With Gaussian weights and a large k, this is the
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
        means = np.empty((n_rows, n_outputs), self.targets_.dtype)
        for rows, found, weights in self._weighted(X):
            means[rows] = self._average(rows, found, weights)
        return like_targets(self, means)

    def _average(self, rows: Array, found: Found, weights: Array) -> Array:
        sums, mean = self._tallied()
        return _votes.average(found, weights, sums, self.targets_[rows[: len(found.own)]], mean)

    def _tally(self, groups: Groups) -> tuple[Array, Array]:
        """Return each group's sums, and each output's mean."""
        sums = self.targets_
        if groups.are_merged:
            sums = np.column_stack([np.bincount(groups.of_rows, output) for output in sums.T])
        return read_only(sums), self.targets_.mean(axis=0, dtype=np.float64)

    def _deviation(self) -> Array:
        if "deviation" not in self._ready:
            # Squares could leave the range of floats.
            size = np.maximum(np.abs(self.targets_).max(axis=0), np.finfo(self.targets_.dtype).tiny)
            self._ready["deviation"] = measure_columns(Batch(self.targets_ / size)).deviation * size
        return self._ready["deviation"]

    def _loss(self, rows: Array, found: Found, weights: Array) -> float:
        truth, deviation = self.targets_[rows], self._deviation()
        errors = self._average(rows, found, weights) - truth
        errors /= np.where(deviation > 0, deviation, np.inf)
        return float(np.square(errors).sum()) / truth.shape[1]

    def _check_answers(self, X: Array, y: Any, *, reset: bool, **options: Any) -> Array:
        return check_targets(self, X, y, reset=reset, dtype=None).copy()
