"""Layered networks that learn by backpropagation."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MultiOutputMixin

from hebbkit._base import params, targets, wild
from hebbkit._data.rows import Rows
from hebbkit._core.rowwise import rowwise
from hebbkit._base.learner import LearningRate
from hebbkit._ops.scaling import measure_targets
from hebbkit._schema.record import Tensor
from hebbkit._core.supervised import Classifier, Regressor
from hebbkit._engine.arrays import Array
from hebbkit.error_correction._backprop_base import Backprop
from hebbkit.error_correction._stream_scale import EVIDENCE_SIZE, follow_columns, no_evidence

_LOSS = params.one_of("cross_entropy", "squared_error")
_OUTPUT = params.one_of("linear", "logistic")


class BackpropClassifier(Classifier, Backprop):
    r"""Layers of units that pass their errors back to learn classes.

    .. math:: \Delta w_{ji} = -\eta \, \delta_j \, y_i, \qquad
              \delta_i = f'(v_i) \sum_j w_{ji} \, \delta_j

    A unit has the field v and the value y = f(v), and its delta is the loss's slope along v
    (Rumelhart, Hinton and Williams, 1986). A step follows the mean over a mini-batch.

    Parameters
    ----------
    hidden : int or tuple of int
        The size of each hidden layer. ``()`` gives a linear model.
    activation : {"relu", "tanh", "logistic"}
        The hidden units' f.
    loss : {"cross_entropy", "squared_error"}
        On softmax outputs, or on logistic outputs. Two classes share one logistic output.
    class_weight : None, "balanced" or dict
        Multiplies ``sample_weight``.
    optimizer : {"adam", "momentum", "sgd"}
    learning_rate : "auto", float, schedule or function of the step
    momentum : float
        The share of the gradient's running average that a step keeps, also in Adam.
    batch_size : "auto", "full" or int
    n_epochs : "auto" or int
    weight_decay : "auto" or float
        Adds this times each weight to its gradient. "auto" takes the strength that does best on
        held-out rows in trial fits, unless ``n_epochs`` is 15 or less.
    dropout : float
        The share of hidden units that are silenced for each row in training.
    early_stopping, validation_fraction, patience
        ``fit`` holds out that fraction of the rows, stops once their loss has not fallen for
        ``patience`` epochs, and keeps the best weights.
    standardize : "auto" or bool
        Learn on centred and scaled data. "auto" does so unless ``init`` gives weights.
    init : "random" or a list with a (weights, bias) pair for each layer
    shuffle, random_state, n_jobs, verbose
        As in all models.

    Attributes
    ----------
    weights_, bias_ : lists with one array a layer; weights have the shape (units, inputs)
    history_ : the mean loss in each epoch, as "error"; with early stopping, "validation_error"

    Examples
    --------
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> BackpropClassifier(random_state=0).fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    _params = {"loss": _LOSS}
    _state = {**targets.CLASSIFIER_STATE, "loss_": _LOSS}

    classes_: Array

    def __init__(
        self,
        hidden: Any = (100,),
        *,
        activation: str = "relu",
        loss: str = "cross_entropy",
        class_weight: Any = None,
        optimizer: str = "adam",
        learning_rate: LearningRate = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        n_epochs: int | str = "auto",
        weight_decay: float | str = "auto",
        dropout: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 10,
        standardize: bool | str = "auto",
        init: Any = "random",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.loss = loss
        self.class_weight = class_weight
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.standardize = standardize
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rowwise
    def predict_proba(self, X: ArrayLike) -> Array:
        """Return each class's probability, in the order of ``classes_``."""
        return self._answer(X, self._probabilities)

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return each row's most probable class."""
        return self._answer(X, lambda out: self.classes_[self._probabilities(out).argmax(axis=1)])

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if not reset:
            self._require_unchanged("loss")
        X = self._training_rows(X, reset=reset)
        codes = targets.encode_labels(self, X, y, reset=reset, classes=options.get("classes"))
        return Rows(X, codes, targets.check_sample_weight(X, options.get("sample_weight")))

    def _tolerance(self) -> wild.Tolerance | None:
        return wild.OF_CLASSIFIERS if self._standardizes() else None

    def _probabilities(self, outputs: Array) -> Array:
        if len(self.classes_) == 1:
            return np.ones_like(outputs)
        if len(self.classes_) == 2:
            return np.hstack([1 - outputs, outputs])
        if self.loss_ == "squared_error":
            outputs += np.finfo(outputs.dtype).tiny
            outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    def _count_outputs(self) -> int:
        return 1 if len(self.classes_) == 2 else len(self.classes_)

    def _output_units(self) -> tuple[str, bool]:
        is_squared = self.loss_ == "squared_error"
        return "logistic" if is_squared or len(self.classes_) < 3 else "softmax", is_squared

    def _start_outputs(self, batch: Rows) -> None:
        self.loss_ = self.loss

    def _check_consistency(self) -> None:
        super()._check_consistency()
        y = self.warmup_y_
        if y is not None and not (y.ndim == 1 and np.isin(y, range(len(self.classes_))).all()):
            raise ValueError("warmup_y_ points outside the classes.")


class BackpropRegressor(MultiOutputMixin, Regressor, Backprop):  # type: ignore[misc]
    r"""Layers of units that pass their errors back to learn one or several numbers.

    .. math:: E = \tfrac{1}{2} \sum_k (d_k - y_k)^2, \qquad
              \Delta w = -\eta \, \partial E / \partial w

    d is the target and y the output (Rumelhart, Hinton and Williams, 1986).

    Parameters
    ----------
    output : {"linear", "logistic"}
        The output units. Linear ones learn standardised targets, in which ``history_`` is then
        measured. Logistic ones need targets from 0 to 1.

    The other parameters and the attributes are those of `BackpropClassifier`.

    Examples
    --------
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> model = BackpropRegressor(random_state=0).fit(x, 1000 * x[:, 0] ** 2)
    >>> model.predict([[2.0]]).round(-2)
    array([4000.])
    """

    _params = {"output": _OUTPUT}
    _state = {
        **targets.REGRESSOR_STATE,
        "output_": _OUTPUT,
        "target_offset_": Tensor("float64", "outputs"),
        "target_scale_": Tensor("float64", "outputs"),
        "target_evidence_": Tensor("float64", f"{EVIDENCE_SIZE} outputs"),
    }

    n_outputs_: int

    def __init__(
        self,
        hidden: Any = (100,),
        *,
        activation: str = "relu",
        output: str = "linear",
        optimizer: str = "adam",
        learning_rate: LearningRate = "auto",
        momentum: float = 0.9,
        batch_size: int | str = "auto",
        n_epochs: int | str = "auto",
        weight_decay: float | str = "auto",
        dropout: float = 0.0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        patience: int = 10,
        standardize: bool | str = "auto",
        init: Any = "random",
        shuffle: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.output = output
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.batch_size = batch_size
        self.n_epochs = n_epochs
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.patience = patience
        self.standardize = standardize
        self.init = init
        self.shuffle = shuffle
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @rowwise
    def predict(self, X: ArrayLike) -> Array:
        """Return the outputs, in the units of the targets."""
        return targets.like_targets(self, self._answer(X, self._in_target_units))

    def _in_target_units(self, outputs: Array) -> Array:
        return (outputs * self.target_scale_ + self.target_offset_).astype(outputs.dtype)

    def _check_batch(self, X: Any, y: Any, *, reset: bool, **options: Any) -> Rows:
        if not reset:
            self._require_unchanged("output")
        X = self._training_rows(X, reset=reset)
        Y = targets.check_targets(self, X, y, reset=reset)
        if self.output == "logistic" and (Y.min() < 0 or Y.max() > 1):
            raise ValueError("output='logistic' needs y from 0 to 1. Use output='linear'.")
        return Rows(X, Y, targets.check_sample_weight(X, options.get("sample_weight")))

    def _count_outputs(self) -> int:
        return self.n_outputs_

    def _output_units(self) -> tuple[str, bool]:
        return self.output_, True

    def _start_outputs(self, batch: Rows) -> None:
        self.output_ = self.output
        offset, scale = super()._target_units()
        if self.output == "linear" and self._standardizes():
            columns = measure_targets(self._tame(batch), self.n_jobs)
            offset, scale = (
                columns.mean,
                np.where(columns.is_constant, columns.scale, columns.deviation),
            )
        self.target_offset_, self.target_scale_ = offset, scale
        self.target_evidence_ = no_evidence(self.n_outputs_)

    def _follow_columns(self, batch: Rows, evidence: Array) -> None:
        super()._follow_columns(batch, evidence)
        revision, self.target_evidence_ = follow_columns(
            batch.targets_as_rows(), self.target_offset_, self.target_scale_, self.target_evidence_
        )
        if revision is not None:
            self.target_offset_, self.target_scale_, _ = revision
            self.moments_ = np.zeros_like(self.moments_)

    def _constant_outputs(self, batch: Rows) -> Array:
        columns = measure_targets(self._tame(batch), self.n_jobs)
        return columns.is_constant & (columns.mean == self.target_offset_)

    def _tolerance(self) -> wild.Tolerance | None:
        return wild.OF_REGRESSORS if self._standardizes() else None

    def _target_units(self) -> tuple[Array, Array]:
        return self.target_offset_, self.target_scale_

    def _check_consistency(self) -> None:
        super()._check_consistency()
        if self.warmup_y_ is not None and self.warmup_y_.shape[1:] != (self.n_outputs_,):
            raise ValueError("warmup_y_ does not have one column for each output.")
