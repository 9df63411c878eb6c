"""The training methods of models that learn from targets, and take a weight for each row."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit import _large
from hebbkit._base import class_weights
from hebbkit._base.model import Model
from hebbkit._base.scores import ClassifierMixin, RegressorMixin


class _Supervised(Model):
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn from these rows."""
        return self._learn(X, y, partial=False, sample_weight=sample_weight)


class Classifier(ClassifierMixin, _Supervised):
    """A model whose `_check_batch` takes the options ``classes`` and ``sample_weight``."""

    _params: ClassVar[Any] = {"class_weight": class_weights.CLASS_WEIGHT}

    class_weight: Any

    def _learn(self, X: Any, y: Any, *, partial: bool, **options: Any) -> Self:
        if self.class_weight is None or (y is None and not isinstance(X, _large.Blocks)):
            return super()._learn(X, y, partial=partial, **options)
        self._check_params()
        if partial and isinstance(self.class_weight, str):
            raise ValueError("class_weight='balanced' needs all rows. Give partial_fit a dict.")
        known = options.get("classes")
        if partial and self.__sklearn_is_fitted__():
            known = self.classes_
        classes = [] if known is None else np.ravel(known).tolist()
        if self._takes_in_blocks(X):
            blocks = _large.as_blocks(X, y, options.pop("sample_weight"))
            X, y = class_weights.weigh_rows(self.class_weight, blocks, classes), None
        else:
            rows = _large.Block(X, y, options["sample_weight"])
            options["sample_weight"] = class_weights.weigh_rows(
                self.class_weight, rows, classes
            ).sample_weight
            if partial and self.__sklearn_is_fitted__() and not options["sample_weight"].any():
                return self
        return super()._learn(X, y, partial=partial, **options)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Make one pass over more rows. The first call needs ``classes`` unless y has them all."""
        return self._learn(X, y, partial=True, classes=classes, sample_weight=sample_weight)


class Regressor(RegressorMixin, _Supervised):
    """A model whose `_check_batch` takes the option ``sample_weight``."""

    def partial_fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Make one pass over more rows."""
        return self._learn(X, y, partial=True, sample_weight=sample_weight)
