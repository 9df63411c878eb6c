"""Adaptive resonance with a teacher: boxes that each predict a class."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._base import class_weights
from hebbkit._base.batch import Batch
from hebbkit._base.large import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._base.scores import ClassifierMixin
from hebbkit._base.state import Tensor
from hebbkit._base.targets import CLASSIFIER_STATE, encode_labels
from hebbkit._engine.arrays import Array, read_only
from hebbkit._engine.threads import block_rows, map_rows
from hebbkit.competitive._art_base import FuzzyResonator
from hebbkit.competitive._margins import class_margins
from hebbkit.competitive._resonance import lay_out, least_shortfalls, room_for_overlaps


class FuzzyARTMAP(ClassifierMixin, FuzzyResonator):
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
    class_weight : None, "balanced" or dict
        Divides a class's shortfall, ``1 - T``, in answers. Training does not use it.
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

    _params: ClassVar[Any] = {"class_weight": class_weights.CLASS_WEIGHT}
    _state: ClassVar[Any] = {
        **CLASSIFIER_STATE,
        "category_classes_": Tensor("int64", "categories", indexes="classes"),
    }

    classes_: Array
    category_classes_: Array

    def __init__(
        self,
        vigilance: float | str = "auto",
        *,
        alpha: float = 1e-3,
        learning_rate: LearningRate = 1.0,
        bounds: Any = None,
        max_categories: int | None = None,
        n_epochs: int | str = "auto",
        class_weight: Any = None,
        shuffle: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(
            vigilance,
            alpha=alpha,
            learning_rate=learning_rate,
            bounds=bounds,
            max_categories=max_categories,
            n_epochs=n_epochs,
            shuffle=shuffle,
            random_state=random_state,
            n_jobs=n_jobs,
            verbose=verbose,
        )
        self.class_weight = class_weight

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
        return np.asarray(self.classes_[self._winners(self._check_input(X))])

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Return each class's margin from -1 to 1, which is positive for the predicted one.

        It is ``(sK - sJ) / (sK + sJ)``, for the shortfalls ``1 - T`` of the class's best category
        and of the best of all others. With two classes, only the second's is returned.
        """
        self._require_fitted()
        rows = self._check_input(X)
        margins = class_margins(self._shortfalls(rows), self._winners(rows), power=1)
        return margins[:, 1] if margins.shape[1] == 2 else margins

    def _winners(self, X: Array) -> Array:
        if self.class_weight is None:
            return self._ready_classes[self._search(X, is_vigilant=False)]
        return self._shortfalls(X).argmin(axis=1)

    def _shortfalls(self, X: Array) -> Array:
        self._check_params()
        categories, alpha, weights = (
            self._ready_categories,
            self._rule().alpha,
            self._class_weights(),
        )

        def measure(block: Array) -> Array:
            least, rows = np.full((len(block), len(weights)), np.inf), read_only(self._code(block))
            least_shortfalls(
                categories, self._ready_classes, rows, alpha, room_for_overlaps(categories), least
            )
            with np.errstate(divide="ignore"):
                return least / weights

        return map_rows(measure, X, block_rows(categories.tiles.size / 4, least=4), self.n_jobs)

    def _class_weights(self) -> Array:
        totals = np.bincount(self.category_classes_, self.counts_, len(self.classes_))
        return class_weights.resolve(self.class_weight, self.classes_.tolist(), totals)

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
