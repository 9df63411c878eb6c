"""The delta rule of Widrow and Hoff, for numbers and for classes."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import MultiOutputMixin
from sklearn.utils.metaestimators import available_if

from hebbkit._schema import params
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._core.supervised import Regressor
from hebbkit._base.targets import REGRESSOR_STATE, check_targets, like_targets
from hebbkit._engine.arrays import Array, read_only
from hebbkit.error_correction._delta import FUNCTIONS, DeltaUnits
from hebbkit.error_correction._linear import LinearClassifier

#: The output of a unit that is off. One that is on gives 1.
_OFF = {"linear": -1.0, "logistic": 0.0, "tanh": -1.0, "softmax": 0.0}
_UNITS = params.one_of("linear", "logistic", "tanh")


class DeltaRegressor(MultiOutputMixin, Regressor, DeltaUnits):  # type: ignore[misc]
    r"""Units that learn in proportion to their error (Widrow and Hoff, 1960).

    .. math:: e = d - f(w \cdot x + b), \qquad \Delta w = \eta \, e \, x

    There is one unit for each column of the targets d, and the bias is a weight on the input 1.
    Linear units descend the cost e^2 / 2 to least squares. For logistic and tanh units the same
    rule descends the cross-entropy.

    Parameters
    ----------
    activation
        The function f: "linear", "logistic" (targets from 0 to 1) or "tanh" (from -1 to 1).
    learning_rate
        "auto" learns on decorrelated inputs, at a falling rate within the stability bound. A number
        or schedule applies the rule to raw inputs, and raises if it diverges.
    weight_decay
        Adds this times each weight to its gradient, but not to the bias. With the automatic rate,
        "auto" is the strength that the data supports best, and else it is 0. In ``fit``, each
        linear unit gets its own.
    batch_size
        The rows whose mean change makes one step, or "full" for all of them.
    n_epochs
        The most passes that ``fit`` makes. "auto" is 10 to 1,000, fewer for more rows.
    tol
        ``fit`` stops once an epoch moves no weight by more than this share of its unit's largest.
    init
        "zeros", or weights of shape (units, inputs), optionally with the bias as a last column.

    Examples
    --------
    >>> model = DeltaRegressor(learning_rate=0.1).partial_fit([[1, 2]], [3])
    >>> model.weights_, model.bias_
    (array([[0.3, 0.6]]), array([0.3]))
    """

    _params: ClassVar[Any] = {"activation": _UNITS}
    _state: ClassVar[Any] = REGRESSOR_STATE

    n_outputs_: int

    def __init__(
        self,
        activation: str = "linear",
        *,
        learning_rate: LearningRate = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = 1,
        n_epochs: int | str = "auto",
        tol: float | None = 1e-10,
        init: Any = "zeros",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.activation = activation
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.tol = tol
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the units' outputs."""
        return like_targets(self, self._answer(X, self._outputs))

    def _outputs(self, X: Array) -> Array:
        outputs: Array = FUNCTIONS[self.activation_](self._nets(X).T.astype(X.dtype, order="C"))
        return outputs

    def _count_units(self) -> int:
        return self.n_outputs_

    def _check_targets(self, X: Array, y: Any, *, reset: bool, classes: Any) -> Array:
        Y, least = check_targets(self, X, y, reset=reset), _OFF[self.activation]
        if self.activation != "linear" and (Y.min() < least or Y.max() > 1):
            raise ValueError(
                f"y runs from {Y.min():g} to {Y.max():g}, but a {self.activation} unit gives only "
                f"{least:g} to 1. Rescale y, or use activation='linear'."
            )
        return Y


class DeltaClassifier(DeltaUnits, LinearClassifier):
    """The delta rule with one unit for each class, or a single unit for two.

    A unit's target is 1 for its class, and else 0 (logistic and softmax) or -1 (linear and tanh).
    Logistic and softmax units learn logistic regression, and a linear unit is the ADALINE (Widrow
    and Hoff, 1960). The rule and the other parameters are those of `DeltaRegressor`.

    Parameters
    ----------
    activation : {"auto", "softmax", "logistic", "linear", "tanh"}
        "auto" is "softmax" with the automatic rate, and else "logistic".
        For two classes they are the same.
    class_weight : None, "balanced" or dict
        Multiplies ``sample_weight``.

    Examples
    --------
    >>> model = DeltaClassifier(random_state=0).fit([[1], [2], [8], [9]], list("aabb"))
    >>> model.predict([[0], [7]]).tolist(), model.predict_proba([[0]]).round().tolist()
    (['a', 'b'], [[1.0, 0.0]])
    """

    _params: ClassVar[Any] = {"activation": params.one_of("auto", "softmax") | _UNITS}

    def __init__(
        self,
        activation: str = "auto",
        *,
        learning_rate: LearningRate = "auto",
        weight_decay: float | str = "auto",
        batch_size: int | str = 1,
        n_epochs: int | str = "auto",
        tol: float | None = 1e-10,
        init: Any = "zeros",
        class_weight: Any = None,
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.activation = activation
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.tol = tol
        self.init = init
        self.class_weight = class_weight
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @available_if(lambda self: getattr(self, "activation_", self.activation) != "linear")  # type: ignore[untyped-decorator]
    @rowwise
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return the outputs as shares that add up to 1. Linear units have no such reading."""
        return self._answer(X, self._shares)

    def _shares(self, X: Array) -> Array:
        # (1 + tanh(net)) / 2 is the logistic function of twice the net input.
        nets = self._nets(X) * (2 if self.activation_ == "tanh" else 1)
        if len(nets) == 1:
            nets = (nets * [[-1], [1]])[: len(self.classes_)]
        if self.activation_ == "softmax":
            return np.asarray(softmax(nets, axis=0).T, X.dtype, order="C")
        # Scaling all outputs by exp(-shift) keeps the largest from underflowing.
        shift = np.minimum(nets.max(axis=0), 0)
        with np.errstate(over="ignore", under="ignore"):
            outputs = 1 / (np.exp(shift) + np.exp(shift - nets))
            outputs /= outputs.sum(axis=0)
            return outputs.T.astype(X.dtype, order="C")

    def _chosen_activation(self) -> str:
        if self.activation == "auto" and not isinstance(self.learning_rate, str):
            return "logistic"
        if self.activation in ("auto", "softmax"):
            return "softmax" if self._count_units() > 1 else "logistic"
        return self.activation

    def _check_targets(self, X: Array, y: Any, *, reset: bool, classes: Any) -> Array:
        codes = super()._check_targets(X, y, reset=reset, classes=classes)
        n_units, off = self._count_units(), _OFF[self._chosen_activation()]
        if n_units == 1:
            return read_only(np.where(codes[:, None] == 1, 1.0, off))
        Y = np.full((len(codes), n_units), off)
        Y.put(np.arange(0, Y.size, n_units) + codes, 1.0)
        return read_only(Y)
