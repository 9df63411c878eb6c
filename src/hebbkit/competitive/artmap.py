"""Adaptive resonance with a teacher: boxes that each predict a class."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin

from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise
from hebbkit._base.state import Tensor
from hebbkit._base.targets import CLASSIFIER_STATE, encode_labels
from hebbkit._engine.arrays import Array
from hebbkit.competitive._art_base import FuzzyResonator
from hebbkit.competitive._resonance import lay_out


class FuzzyARTMAP(ClassifierMixin, FuzzyResonator):  # type: ignore[misc]
    r"""A classifier made of `FuzzyART` boxes, each tied to one class.

    When the category J that resonates has the wrong class, match tracking raises the vigilance for
    that row and the search goes on (Carpenter, Grossberg, Markuzon, Reynolds and Rosen, 1992):

    .. math:: \rho \leftarrow \frac{|I \wedge w_J|}{|I|} + \epsilon

    Equal rows with different labels get one point-sized category for each label.

    Parameters
    ----------
    vigilance : float from 0 to 1, or "auto"
        The value at which each row's search starts. Lower gives fewer, larger boxes. "auto" allows
        a mean side of the columns' mean standard deviation.
    max_categories : int, optional
        Once there are so many, a row that fits none is not learned. Each class keeps one place.
    alpha, learning_rate, bounds, n_epochs
        As in `FuzzyART`.

    Attributes
    ----------
    category_classes_ : each category's class, as an index into ``classes_``
    weights_, boxes_, counts_, vigilance_, bounds_ : as in `FuzzyART`

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> FuzzyARTMAP().fit(X, ["even", "odd", "odd", "even"]).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    _state: ClassVar[Any] = {
        **CLASSIFIER_STATE,
        "category_classes_": Tensor("int64", "categories", indexes="classes"),
    }

    classes_: Array
    category_classes_: Array

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and pass over the rows; by default until no weight changes."""
        return self._learn(X, y, partial=False)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Go on, with one pass over these rows. Without ``classes``, new labels may appear."""
        return self._learn(X, y, partial=True, classes=classes)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the class of the category of highest choice; in a tie, of the most used one."""
        self._require_fitted()
        winners = self._search(self._check_input(X), is_vigilant=False)
        return np.asarray(self.classes_[self._ready_classes[winners]])

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Batch:
        X = self._check_input(X, reset=reset)
        known = None if reset else self.classes_
        codes = encode_labels(self, X, y, reset=reset, classes=options.get("classes"), grow=True)
        if known is not None and len(known) < len(self.classes_):
            places = self.classes_.searchsorted(known)
            self.category_classes_ = places[self.category_classes_]
            if self.warmup_y_ is not None:
                self.warmup_y_ = places[self.warmup_y_]
        if self.max_categories is not None and self.max_categories < len(self.classes_):
            raise ValueError(
                f"max_categories is {self.max_categories}, but each of the {len(self.classes_)} "
                "classes needs a category."
            )
        return Batch(X, codes)

    def _initialise(self, batch: Batch) -> None:
        super()._initialise(batch)
        self.category_classes_ = np.zeros(0, np.int64)

    def _auto_vigilance(self, rows: Array, shares: Array) -> float:
        return max(0.0, 1 - float(shares.std(axis=0).mean()))

    def _classes(self) -> tuple[Array, int]:
        return self.category_classes_, len(self.classes_)

    def _keep(self, templates: Array, classes: Array) -> None:
        super()._keep(templates, classes)
        self.category_classes_ = classes.copy()

    def _prepare(self) -> None:
        # The search gives a tie to the first, so equal rows get their commonest label.
        order = np.argsort(-self.counts_, kind="stable")
        self._ready_categories = lay_out(self._templates()[order], is_packed=False)
        self._ready_classes = self.category_classes_[order]

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.warmup_X_ is not None:
            codes = np.asarray(self.warmup_y_)
            is_typed = codes.ndim == 1 and codes.dtype == np.int64
            if not is_typed or ((codes < 0) | (codes >= len(self.classes_))).any():
                raise ValueError("warmup_y_ must hold an index into classes_ for each kept row.")
