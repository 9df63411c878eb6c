"""The training methods of models that learn from targets, and take a weight for each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self

from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from hebbkit._core.exposed import Exposed
from hebbkit._core.scores import ClassifierMixin, RegressorMixin
from hebbkit._data.class_weights import ClassWeight
from hebbkit._data.domain import Data
from hebbkit._engine.arrays import Array


class Classifier(ClassifierMixin):
    """A mixin for a `Model` whose ``class_weight`` multiplies the weights of the rows."""

    _learn: Callable[..., Any]
    class_weight: ClassWeight
    classes_ = Exposed[Array]("domain")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn from these rows."""
        return self._learn(Data(X, y, sample_weight), partial=False)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows. The first call needs ``classes`` unless y has them all."""
        return self._learn(Data(X, y, sample_weight, classes), partial=True)

    def _row_class_weight(self) -> ClassWeight:
        return self.class_weight


class Regressor(MultiOutputMixin, RegressorMixin):  # type: ignore[misc]
    """A mixin for a `Model` that predicts one number or several."""

    _learn: Callable[..., Any]
    n_outputs_ = Exposed[int]("domain")

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn from these rows."""
        return self._learn(Data(X, y, sample_weight), partial=False)

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over more rows."""
        return self._learn(Data(X, y, sample_weight), partial=True)
