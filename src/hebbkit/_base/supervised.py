"""The training methods of models that learn from targets, and take a weight for each row."""

from typing import Self

from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin

from hebbkit._base.model import Model


class _Supervised(Model):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn from these rows."""
        return self._learn(X, y, partial=False, sample_weight=sample_weight)


class Classifier(ClassifierMixin, _Supervised):  # type: ignore[misc]
    """A model whose `_check_batch` takes the options ``classes`` and ``sample_weight``."""

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows. The first call needs ``classes`` unless y has them all."""
        return self._learn(X, y, partial=True, classes=classes, sample_weight=sample_weight)


class Regressor(RegressorMixin, _Supervised):  # type: ignore[misc]
    """A model whose `_check_batch` takes the option ``sample_weight``."""

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over more rows."""
        return self._learn(X, y, partial=True, sample_weight=sample_weight)
