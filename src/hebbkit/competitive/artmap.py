"""Adaptive resonance with a teacher: boxes that each predict a class."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Self

import numpy as np
from numpy.typing import ArrayLike

from hebbkit._core.exposed import Exposed
from hebbkit._core.rowwise import rowwise
from hebbkit._core.scores import ClassifierMixin
from hebbkit._core.traits import ModelTraits
from hebbkit._data import class_weights
from hebbkit._data.checks import as_floats_or_bytes
from hebbkit._data.class_weights import ClassWeight
from hebbkit._data.domain import Data, Domain
from hebbkit._data.rows import Rows
from hebbkit._engine.arrays import Array
from hebbkit._ops import resonance, wild
from hebbkit._schema.params import LearningRate, RandomState
from hebbkit._schema.record import Tensor
from hebbkit._train.loop import Run
from hebbkit._train.state import derived
from hebbkit.competitive._categories import BOX_PARAMS, Boxes, box_tolerance, start_boxes
from hebbkit.competitive._margins import class_margins
from hebbkit.competitive.art import Resonator, search


class ClassBoxes(Boxes):
    """Boxes with a class each. They learn by `art.online_steps`, with match tracking."""

    category_classes: Annotated[Array, Tensor("int64", "categories", indexes="classes")]

    def network(self) -> resonance.CodedNetwork:
        return super().network()._replace(classes=self.category_classes)

    def keep(self, network: resonance.CodedNetwork) -> None:
        super().keep(network)
        self.category_classes = network.classes

    @derived
    def by_use(self) -> Array:
        """The search gives a tie to the first, so equal rows get their commonest label."""
        return np.argsort(-self.counts, kind="stable")

    @derived
    def laid_out(self) -> resonance.Tiles:
        return resonance.lay_out(self.network().templates[self.by_use], is_packed=False)

    @derived
    def laid_out_classes(self) -> Array:
        """The classes of the categories that are `laid_out`."""
        return self.category_classes[self.by_use]


def _set_vigilance(state: Boxes, rows: Array) -> None:
    state.vigilance = max(0.0, 1 - float(state.scaled(rows).std(axis=0).mean()))


@dataclass(eq=False, repr=False)
class FuzzyARTMAP(ClassifierMixin, Resonator[ClassBoxes]):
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

    References
    ----------
    Carpenter, Grossberg, Markuzon, Reynolds and Rosen (1992). Fuzzy ARTMAP: a neural network
    architecture for incremental supervised learning of analog multidimensional maps. *IEEE Trans.
    Neural Networks* 3, 698-713.

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> FuzzyARTMAP().fit(X, ["even", "odd", "odd", "even"]).predict([[0.9, 0.1]]).tolist()
    ['odd']
    """

    vigilance: float | str = "auto"
    _: KW_ONLY
    alpha: float = 1e-3
    learning_rate: LearningRate = 1.0
    bounds: ArrayLike | None = None
    max_categories: int | None = None
    n_epochs: int | str = "auto"
    class_weight: ClassWeight = None
    shuffle: bool = False
    random_state: RandomState = None
    n_jobs: int | None = None
    verbose: bool = False

    _state_type = ClassBoxes
    _traits = ModelTraits(weights="boxes")
    _params = BOX_PARAMS

    classes_ = Exposed[Array]("domain")
    category_classes_ = Exposed[Array]()
    boxes_ = Exposed[Array]()
    bounds_ = Exposed[Array]()

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and pass over the rows; by default until no weight changes."""
        return self._learn(Data(X, y), partial=False)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Go on, with one pass over these rows. Without ``classes``, new labels may appear."""
        return self._learn(Data(X, y, classes=classes), partial=True)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Give the class of the category of highest choice; in a tie, of the most used one.

        Returns
        -------
        array of shape (rows,)
        """
        return self._domain.classes[self._winners(as_floats_or_bytes(self._domain.read_rows(X)))]

    @rowwise
    def decision_function(self, X: ArrayLike) -> Array:
        """Give each class's margin from -1 to 1, which is positive for the predicted one.

        Returns
        -------
        array of shape (rows, classes), or (rows,) for the second of two classes
            ``(sK - sJ) / (sK + sJ)``, for the shortfalls ``1 - T`` of the class's best category
            and of the best of all others.
        """
        X = as_floats_or_bytes(self._domain.read_rows(X))
        margins = class_margins(self._shortfalls(X), self._winners(X), power=1)
        return margins[:, 1] if margins.shape[1] == 2 else margins

    def _winners(self, X: Array) -> Array:
        if self.class_weight is not None:
            return self._shortfalls(X).argmin(axis=1)
        state = self._state
        categories = search(state, X, self._choice(state), self._ops, is_vigilant=False)
        return state.laid_out_classes[categories]

    def _shortfalls(self, X: Array) -> Array:
        self._check_params()
        state, labels = self._state, self._domain.classes.tolist()
        totals = np.bincount(state.category_classes, state.counts, len(labels))
        weights, choice = (
            class_weights.resolve(self.class_weight, labels, totals),
            self._choice(state),
        )

        def measure(block: Array) -> Array:
            least = resonance.shortfalls(
                state.laid_out, state.laid_out_classes, len(labels), state.code(block), choice
            )
            with np.errstate(divide="ignore"):
                return least / weights

        return resonance.map_searches(measure, X, state.laid_out, self._ops)

    def _read(self, data: Data, domain: Domain, state: ClassBoxes | None) -> Rows:
        X = as_floats_or_bytes(domain.read_rows(data.X))
        codes = domain.read_labels(X, data.y, data.classes, grow=True)
        if self.max_categories is not None and self.max_categories < len(domain.classes):
            raise ValueError(
                f"max_categories is {self.max_categories}, but each of the {len(domain.classes)} "
                "classes needs a category."
            )
        return Rows(X, codes)

    def _start(self, rows: Rows, run: Run) -> ClassBoxes:
        boxes = start_boxes(rows, run, self.bounds, self.vigilance, _set_vigilance)
        return ClassBoxes(**vars(boxes), category_classes=np.zeros(0, np.int64))

    def _train(self, state: ClassBoxes, rows: Rows, run: Run) -> None:
        self._resonate(state, rows, run, self.learning_rate)

    def _choice(self, state: ClassBoxes) -> resonance.Choice:
        return state.choice(self.alpha)

    def _tolerance(self) -> wild.Tolerance | None:
        return box_tolerance(self.bounds, self.vigilance)
